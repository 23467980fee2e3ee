"""`doctor`, `doctor --unplug` and `bundle` on a made-up machine."""

import os
import re
import socket
import struct
import tarfile
from pathlib import Path

import pytest

from doctor_inputs import alarms, finding, outline
from made_up_machine import AMD, CORRECTED, DRIVE, GPU, ROOT_PORT, SWITCH, XID_79, MadeUpMachine
from support import Gpudiag

PATIENT = ["--timeout", "60s"]


@pytest.fixture
def machine(tmp_path: Path) -> MadeUpMachine:
    made = MadeUpMachine(tmp_path)
    (tmp_path / "proc").mkdir()
    made.env["GPUDIAG_PROCFS"] = str(tmp_path / "proc")
    return made


def add_process(machine: MadeUpMachine, pid: int, name: str, file: str, table: str = "fd") -> None:
    folder = machine.folder / "proc" / str(pid)
    for part in ("fd", "map_files"):
        (folder / part).mkdir(parents=True)
    (folder / "comm").write_text(name + "\n")
    (folder / table / "3").symlink_to(file)


def add_device_file(machine: MadeUpMachine, address: str, folder: str, name: str) -> None:
    machine.write(address, f"{folder}/dev", "226:0")
    machine.write(address, f"{folder}/uevent", f"MAJOR=226\nDEVNAME={name}")


def make_external(machine: MadeUpMachine) -> None:
    for address in (SWITCH, GPU):
        machine.write(address, "removable", "removable")


def test_a_healthy_machine(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    answer = gpudiag.json("doctor", *PATIENT, env=machine.env)
    assert (answer["verdict"], answer["findings"]) == ("No fault found in the host, the link or the GPU.", [])
    (path,) = gpudiag.json("topology", *PATIENT, env=machine.env)["paths"]
    assert (path["bottleneck"], path["hops"][0]["shared_with"]) == (0, [DRIVE])


@pytest.mark.parametrize("nvml, expected", [
    ({"generation": 1, "pstate": 8, "gpu_percent": 0, "clock_reasons": 1}, []),
    ({"generation": 1, "pstate": 0, "gpu_percent": 98}, ["link.speed-degraded"]),
    ({"clock_reasons": 0x88}, ["gpu.hw-slowdown"]),
    ({"code": 15}, ["gpu.fell-off-bus"]),
    ({"open_code": 15}, ["gpu.fell-off-bus"]),
    ({"open_code": 8}, ["gpu.power-cable"]),
    ({"init_code": 18}, ["driver.mismatch"]),
], ids=["idle", "busy and slow", "power brake", "lost", "lost before opening", "unpowered", "mismatch"])
def test_what_nvml_adds(gpudiag: Gpudiag, machine: MadeUpMachine, nvml: dict[str, int], expected: list[str]) -> None:
    machine.nvml(**nvml)
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=len(expected))) == expected


@pytest.mark.parametrize("nvml", [{"code": 16}, {"open_code": 999}, {"init_code": 15}],
                         ids=["reset", "unknown", "lost"])
def test_a_gpu_that_nvml_cannot_read_is_a_fault(gpudiag: Gpudiag, machine: MadeUpMachine, nvml: dict[str, int]) -> None:
    machine.nvml(**nvml)
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)) == ["gpu.readings-failed"]


def test_a_link_that_cannot_be_read_is_a_gap(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = MadeUpMachine(tmp_path, AMD, "amdgpu")
    for file in list(machine.sysfs.glob("devices/**/*_link_*")):
        file.unlink()
    answer = gpudiag.json("doctor", *PATIENT, env=machine.env)
    assert answer["verdict"] == "No fault found, but not everything could be checked."
    assert "the link's speed and width" in finding(answer, "input.incomplete")["summary"]


def test_without_the_log_a_missing_gpu_may_have_a_cause(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    machine.unplug()
    assert gpudiag.json("doctor", env=machine.env)["verdict"].endswith("and no fault that would hide one.")
    (machine.folder / "kmsg").unlink()
    assert gpudiag.json("doctor", env=machine.env)["verdict"].endswith("but not everything could be checked.")


def test_a_hung_driver_and_a_closed_log_are_gaps(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    machine.nvml(hang=1)
    (machine.folder / "kmsg").unlink()
    machine.set_width(4)
    answer = gpudiag.json("doctor", env=machine.env, status=1)
    assert alarms(answer) == ["link.width-degraded"]
    summary = finding(answer, "input.incomplete")["summary"]
    assert "did not answer within" in summary and "cannot read the kernel log" in summary


def test_the_kernels_counters_serve_without_a_log(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    machine.write(ROOT_PORT, "aer_dev_correctable", "TOTAL_ERR_COR 900000000")
    machine.write(DRIVE, "aer_dev_fatal", "TOTAL_ERR_FATAL 1")
    answer = gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)
    assert outline(answer) == [("aer.correctable-storm", "warning", GPU, None),
                               ("aer.uncorrectable", "info", DRIVE, None)]


def test_a_capture_is_read(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path) -> None:
    record = f"echo '3,1,1,-;{XID_79}' >>{machine.folder}/kmsg"
    gpudiag("record", "-o", tmp_path / "capture", "--", "sh", "-c", f"sleep 1; {record}; sleep 1", env=machine.env)
    answer = gpudiag.json("doctor", tmp_path / "capture", status=1)
    assert outline(answer)[0] == ("gpu.fell-off-bus", "error", GPU, None)


SECRETS = {
    "Linux version 6.8.0 (alice@buildbox.example) #1": ["alice", "buildbox"],
    "Command line: root=UUID=0070778e-2a99-4ee5-bcb4-237c4ce6a094 ip=dhcp:myhost pci=realloc": ["0070778e", "myhost"],
    "NVRM: GPU at PCI:0000:03:00: GPU-29203dfd-9f3e-f25f-5eac-820ce033cdfe": ["29203dfd"],
    "NVRM: GPU Board Serial Number: 1652520046918": ["1652520046918"],
    "NVRM: GPU 0000:03:00.0: GPU serial number is 0324418093311.": ["0324418093311"],
    "thunderbolt 0000:00:0d.2: 0: uid: 0xd7ef2d10808761ea": ["d7ef2d"],
    "igc 0000:05:00.0 enx3c7c3f1eab12: MAC: 3c:7c:3f:1e:ab:12": ["3c7c3f", "3c:7c"],
    "mlx5_core 0000:06:00.0: peer 192.0.2.14:4791 and 2001:db8::7 gone": ["192.0.2", "2001:db8"],
    "input: Ingrid's Keyboard as /devices/pci0000:00/0000:00:14.0/usb1/1-10/bluetooth/hci0/input25": ["Ingrid"],
    "thunderbolt 0-3: new host found, vendor=0x8086 device=0x1": [],
    "thunderbolt 0-3: Intel Corp. ottos-laptop": ["otto"],
    "nfs: server storage9 not responding": ["storage9"],
    "{1}[Hardware Error]:   serial number: 0x12345678, 0x9abcdef0": ["12345678", "9abcdef0"],
    "{1}[Hardware Error]:    lower_dw: 0x5ca1ab1e, upper_dw: 0x0ddba115": ["5ca1ab1e", "0ddba115"],
    "{1}[Hardware Error]:  fru_text: Riser QX7 7734": ["QX7", "7734"],
    "{1}[Hardware Error]:   00000010: 32315a51 00003433 00000000 00000000  QZ1234..........": ["32315a51", "QZ12"],
    "mce: [Hardware Error]: TSC 0 ADDR 1000 MISC 86 PPIN 2b4f8c11d03e7a65 ": ["2b4f8c11"],
    "thunderbolt 0000:00:0d.2: 1: changed while suspended (uid 0x8086aa11bb22 -> 0x8086cc33dd44)": ["aa11", "cc33"],
    "nvme 0000:04:00.0: subnqn nqn.1994-11.com.example:nvme:M.2:S5GXNF0R123456A": ["S5GXNF"],
    "igb 0000:07:00.0: MAC: 54e1ad112233": ["54e1ad"],
    "iwlwifi 0000:00:14.3: Scan for Chez Ottilie failed": ["Ottilie"],
    "mpt3sas 0000:08:00.0: add: handle(0x0009), sas_addr(0x5000c500a1b2c3d4)": ["5000c500"],
    f"nvidia 0000:03:00.0: peer {socket.gethostname()}.corp-east.example.": ["corp", "east"],
    "usb 1-2: SerialNumber: AB12CD34": ["AB12CD34"],
    "audit: type=1400 name=\"/srv/private/nvidia\"": ["private"],
    "NVRM: Xid (PCI:0000:03:00): 13, pid=5, name=marguerite-job, /home/bob/x": ["marguerite", "bob"],
    f"nvidia 0000:03:00.0: built on {socket.gethostname()}": [f"on {socket.gethostname()}"],
}


@pytest.mark.parametrize("user", ["marguerite", "fallen"])
def test_a_bundle_keeps_the_findings(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path, user: str) -> None:
    machine.log(*SECRETS, *[CORRECTED] * 12, f"NVRM: GPU {GPU}: GPU has fallen off the bus.")
    machine.set_width(8)
    gpudiag("bundle", "-o", tmp_path / "bundle", env={**machine.env, "SUDO_USER": user})
    live = gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)
    replayed = gpudiag.json("doctor", tmp_path / "bundle", status=1)
    assert len(alarms(live)) >= 3 and outline(replayed) == outline(live) and replayed["verdict"] == live["verdict"]
    lines = [[[cited["line"] for cited in f["evidence"]] for f in answer["findings"]] for answer in (live, replayed)]
    assert lines[0] == lines[1]


def test_a_bundle_loses_the_secrets(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path) -> None:
    machine.log(*SECRETS, "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.95.05  VBIOS 96.00.74.00.01")
    config = bytearray(4096)
    config[:4], config[0x100:0x10c] = struct.pack("<HH", 0x10de, 0x2684), struct.pack("<I", 0x10003) + b"SERIAL99"
    # The data register of the vital product data, and the vendor's own space.
    config[6], config[0x34], config[0x40:0x48] = 0x10, 0x40, b"\x03\0\0\0VPD7"
    config[0xcc:0xd4], config[0x800:0x808] = b"VENDOR01", b"VENDOR02"
    (machine.path_of(GPU) / "config").write_bytes(config)
    for name, text in {"0-1/unique_id": "c4148780-00a9-7ce8-ffff-ffffffffffff", "0-3/maxhopid": "15",
                       "0-3/device_name": "neighbour", "1-1/device_name": "neighbour on an older kernel",
                       "0-1/authorized": "1", "0-1/device_name": "Core X"}.items():
        machine.replace(machine.sysfs / "bus/thunderbolt/devices" / name, text)
    summary = gpudiag.json("bundle", "-o", tmp_path / "bundle", env={**machine.env, "SUDO_USER": "marguerite"})
    assert summary["removed"]["unrelated_log_lines"] == 10
    with tarfile.open(tmp_path / "bundle") as archive:
        assert {(entry.uid, entry.uname, entry.mtime) for entry in archive} == {(0, "", 0)}
        content = b"\n".join(file.read() for entry in archive if (file := archive.extractfile(entry))).decode("latin-1")
    secrets = [secret for found in SECRETS.values() for secret in found] + [
        "SERIAL99", "VPD7", "VENDOR0", "c4148780", "neighbour"]
    assert [secret for secret in secrets if secret in content and secret != "on localhost"] == []
    assert all(kept in content for kept in ["pci=realloc", "580.95.05", "96.00.74.00.01", "PCI:0000:03:00", "Core X",
                                            " /devices/pci0000:00/0000:00:14.0", "iwlwifi 0000:00:14.3: [MESSAGE]",
                                            "ADDR 1000 MISC 86 PPIN [SERIAL]"])


# In each message, what is between < and > must become the mask, and the rest must stay.
MASKED = {
    'Kernel panic - not syncing: VFS: Unable to mount root fs on "<PARTUUID=9c8b7a65-02>" or unknown-block(8,2)':
        "SERIAL",
    'Kernel panic - not syncing: VFS: Unable to mount root fs on "</dev/disk/by-id/nvme-X_S64DNX0R>" or 0': "SERIAL",
    "pci 0000:04:00.0: holds PARTUUID=<9c8b7a65-02> and UUID=<A1B2-C3D4>": "UUID",
    "NVRM: fabric clusterUuid <3c8b7a65111122223333444455556666>": "UUID",
    "NVRM: GPU UUID: GPU-<29203dfd-9f3e-f25f-5eac-820ce033cdfe>": "UUID",
    "nvidia-modeset: GPU:0:   GUID:        {<0A1B2C3D-1111-2222-3333-444455556666>}": "SERIAL",
    "NVRM: board_serial=<1652923004411>; chassisSerialNumber: <1821325191234>": "SERIAL",
    "nvidia-modeset: GPU:0: Serial Number String         : <CN ABCDEFG>": "SERIAL",
    "nvidia-modeset: GPU:0: 32-bit Serial Number         : <0x4c393837>": "SERIAL",
    "nvidia-modeset: Found HDCP Bksv= <1a 2b cc 4d 5e>": "SERIAL",
    "amdgpu 0000:03:00.0: serial: <PCBQWERTY>, S/N <PF/ABC.DEF1>.": "SERIAL",
    "amdgpu 0000:03:00.0: amdgpu: XGMI: Add node 0, hive <0x8a1b2c3d4e5f6071>.": "SERIAL",
    "amdgpu 0000:03:00.0: amdgpu: XGMI: node <0x1b2c3d4e5f60718a>, can not match hive <0x8a1b2c3d> in the": "SERIAL",
    "amdgpu 0000:03:00.0: amdgpu: XGMI: Set topology failure on device <1b2c3d4e>, hive <8a1b2c3d>, ret -22": "SERIAL",
    "DMI: Dell Inc. XPS 15/0ABCD, BIOS 1.2 Service Tag <7XK2LM3>": "SERIAL",
    "DMI: Dell Inc. XPS 15/0ABCD, BIOS 1.2 Service Tag <BXKCLMD>": "SERIAL",
    "thunderbolt 0000:00:0d.2: 1: DROM UID <0x3d9a1b2c3d4e00 does not match 0x4d9a1b2c3d4e11>": "SERIAL",
    "pci 0000:04:00.0: hostnqn: <nqn.1994-11.com.example:nvme:M.2:S5GXNF0R123456A>": "SERIAL",
    "pci 0000:04:00.0: namespace eui.<002538b231b633a2>": "SERIAL",
    "pci 0000:05:00.0: permanent address <3c7c.3f1e.ab73>": "MAC",
    "[drm] EDID block 0: [00] BAD  <00 ff ff ff ff ff ff 00 10 ac b5 41 4c 39 38 37>": "BYTES",
    "[drm] raw product id: <10 ac b5 41 4c 39 38 37 1e 20>": "SERIAL",
    "[drm] manufacturer name: DEL, product code: 16821, serial number: <926431564>, week/year of": "SERIAL",
    "[drm] product_id = 41B5, serial_number = <ABCDEFAB>, manufacture_week = 30": "SERIAL",
    "thunderbolt 0000:00:0d.2: 1: DROM UID CRC8 mismatch (expected: 0xa, got: 0xb)": "",
    "thunderbolt 0000:00:0d.2: 1: uid read failed": "",
    "DMI: Example Mini/Board, BIOS ABCDE123.0042.2025.0301.1200 03/01/2025": "",
    "thunderbolt 0-1: failed to request UUID, retrying": "",
    "pci 0000:00:16.3: serial port is disabled after a failure on device 0000:03:00.0": "",
    "[drm] DPCD: 12 14 c4 81 01 01 01 81 02 02 06 00 00 00 84": "",
}


def test_a_bundle_masks_each_identifier_and_nothing_else(gpudiag: Gpudiag, machine: MadeUpMachine,
                                                         tmp_path: Path) -> None:
    machine.log(*(re.sub("[<>]", "", message) for message in MASKED))
    gpudiag("bundle", "-o", tmp_path / "bundle", env=machine.env)
    with tarfile.open(tmp_path / "bundle") as archive:
        content = b"\n".join(file.read() for entry in archive if (file := archive.extractfile(entry))).decode("latin-1")
    expected = [re.sub("<.*?>", f"[{mask}]", message) for message, mask in MASKED.items()]
    assert [message for message in expected if f"{message}\n" not in content] == []


def test_a_bundle_can_hold_the_boot_before(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path) -> None:
    (tmp_path / "journalctl").write_text(f"#!/bin/sh\necho '[  9.000001] kernel: {XID_79}'\n")
    (tmp_path / "journalctl").chmod(0o755)
    gpudiag("bundle", "--previous-boot", "-o", tmp_path / "bundle", env={**machine.env, "PATH": str(tmp_path)})
    assert finding(gpudiag.json("doctor", tmp_path / "bundle", status=1), "gpu.fell-off-bus")["boots_ago"] == 1


def test_a_free_external_gpu_is_safe_to_unplug(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    add_process(machine, 7, "other", "/dev/dri/card1")
    assert gpudiag.json("doctor", "--unplug", env=machine.env, status=1)["devices"][0]["verdict"] == "internal"
    make_external(machine)
    (check,) = gpudiag.json("doctor", "--unplug", env=machine.env)["devices"]
    assert (check["verdict"], check["top"]) == ("safe", SWITCH) and DRIVE in check["leaving"]


def test_unplug_names_whatever_holds_the_enclosure(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    make_external(machine)
    add_device_file(machine, GPU, "drm/card0", "dri/card0")
    add_device_file(machine, DRIVE, "nvme/nvme0/nvme0n1/nvme0n1p1", "nvme0n1p1")
    machine.write(GPU, "drm/card0/card0-DP-1/edid", "")
    machine.write(GPU, "drm/card0/card0-DP-1/enabled", "enabled")
    machine.replace(machine.folder / "proc/self/mounts", "/dev/nvme0n1p1 /data ext4 rw 0 0\n/dev/sda1 / ext4 rw 0 0")
    add_process(machine, 20, "python\x1b", "/dev/nvidia0")
    add_process(machine, 3, "Xorg", "/dev/dri/card0", "map_files")
    add_process(machine, 9, "idle", "/dev/nvidiactl")
    (check,) = gpudiag.json("doctor", "--unplug", env=machine.env, status=1)["devices"]
    assert (check["verdict"], [process["pid"] for process in check["processes"]]) == ("in-use", [3, 20])
    assert check["other_uses"] == ["a display is on at card0-DP-1", "/dev/nvme0n1p1 is mounted on /data"]
    assert "python\\x1b" in gpudiag("doctor", "--unplug", env=machine.env, status=1).stdout


def test_unplug_does_not_guess_about_hidden_processes(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    make_external(machine)
    (machine.folder / "proc/5").mkdir()
    (check,) = gpudiag.json("doctor", "--unplug", env=machine.env, status=1)["devices"]
    assert check["verdict"] == "unknown" and ("sudo" in check["blind_spots"][0]) == (os.geteuid() != 0)


def test_unplug_knows_that_proc_can_hide_other_users(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    make_external(machine)
    machine.replace(machine.folder / "proc/self/mounts", "proc /proc proc rw,relatime,hidepid=invisible 0 0")
    assert gpudiag.json("doctor", "--unplug", env=machine.env, status=1)["devices"][0]["verdict"] == "unknown"
    add_process(machine, 1, "init", "/dev/null")
    assert gpudiag.json("doctor", "--unplug", env=machine.env)["devices"][0]["verdict"] == "safe"


@pytest.mark.parametrize("last_words, status", [("Started a session.", 1), ("Journal stopped", 0)])
def test_the_boot_before_is_read_if_it_broke_off(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path,
                                                 last_words: str, status: int) -> None:
    (tmp_path / "var/log/journal").mkdir(parents=True)
    (tmp_path / "journalctl").write_text(
        f"#!/bin/sh\nif [ $1 = -k ]; then echo '[  9.000001] kernel: {XID_79}'; else echo {last_words}; fi\n")
    (tmp_path / "journalctl").chmod(0o755)
    answer = gpudiag.json("doctor", *PATIENT, env={**machine.env, "PATH": str(tmp_path)}, status=status)
    assert [(f["id"], f["boots_ago"]) for f in answer["findings"]] == [("gpu.fell-off-bus", 1)] * status


def test_a_recent_crash_in_pstore_is_read_in_order(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    folder = machine.sysfs / "fs/pstore"
    folder.mkdir(parents=True)
    (folder / "dmesg-efi-1").write_text("Panic#1 Part1\n<4>[   90.000002]  nv_close+0x10/0x20 [nvidia]\n")
    (folder / "dmesg-efi-2").write_text("Panic#1 Part2\n<0>[   90.000001] Kernel panic - not syncing: Fatal\n")
    crash = finding(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1), "driver.error")
    assert (crash["boots_ago"], crash["severity"], crash["evidence"][0]["source"]) == (1, "error", "pstore")
    for part in folder.iterdir():
        os.utime(part, (0, 0))
    assert not gpudiag.json("doctor", *PATIENT, env=machine.env)["findings"]


def test_a_bundle_takes_the_core_dumps_of_gpus(gpudiag: Gpudiag, machine: MadeUpMachine, tmp_path: Path) -> None:
    for number, address in enumerate((GPU, DRIVE)):
        folder = machine.sysfs / f"class/devcoredump/devcd{number}"
        folder.mkdir(parents=True)
        (folder / "failing_device").symlink_to(machine.path_of(address))
        (folder / "data").write_text(f"{XID_79}\n")
    gpudiag("bundle", "-o", tmp_path / "bundle", env=machine.env)
    with tarfile.open(tmp_path / "bundle") as archive:
        assert [name for name in archive.getnames() if "devcd" in name] == [
            f"gpudiag-bundle/devcoredump/devcd0-{GPU}.txt"]
    assert not alarms(gpudiag.json("doctor", tmp_path / "bundle"))
