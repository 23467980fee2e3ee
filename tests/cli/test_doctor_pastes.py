"""What people paste besides lspci and dmesg, and those two as a mail program or a cluster's shell leaves them."""

import tarfile
import textwrap
from pathlib import Path
from typing import Optional

import pytest

from doctor_inputs import BRIDGED, GPU, NVIDIA, READY, aer, alarms, diagnose, finding, log, lost, outline, slot
from made_up_machine import XID_79, MadeUpMachine
from pasted_tools import (DEAD, FABRIC_FAILED, KERNEL, KEY_REJECTED, NO_SWITCH, ROCM_DEAD, ROCM_WELL, SMI_FAILED, WELL,
                          amd_json, amd_metric, dcgm, dkms_build, inxi, lshw, matrix, qemu, rocm_json, rocm_table,
                          smi_table, smi_xml, void_dkms, xml_ecc)
from support import Gpudiag

SECOND = "0000:02:00.0"
SYSFS = f"/sys/bus/pci/devices/{GPU}"
RING = f"amdgpu {GPU}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=40211, emitted seq=40213"
UNAME = f"$ uname -r\n{KERNEL}\n"
LINK = "pcie.link.gen.current, pcie.link.gen.max, pstate, utilization.gpu [%]"
HOT = "GPU 0 Thermal violations totaling 13.3 seconds started at 9.7 seconds into the test"
VERBOSE = f"01:00.0 {NVIDIA}\n\tDeviceName: Onboard\n\tSubsystem: Acme Device 1\n"
BOUND = "00:02.0 VGA compatible controller: Intel Corporation UHD\n\tKernel driver in use: i915\n"
NO_NAME = "GPU[0]\t\t: get_name, Error when calling libdrm\nGPU[0]\t\t: Card Series: \t\tN/A\n"
NO_AUTH = "amdgpu_device_initialize: amdgpu_get_auth (1) failed (-1)\n"

# The input, its first alarm, that alarm's device, and words of its summary.
FAULTS = {
    "key": (SMI_FAILED + KEY_REJECTED, "driver.load-failed", None, "Secure Boot"),
    "renamed module": (f"modprobe: FATAL: Module nvidia-current not found in directory /lib/modules/{KERNEL}\n",
                       "driver.load-failed", None, "nvidia-current is not installed"),
    "insmod": ("insmod: ERROR: could not insert module ./amdgpu.ko: Invalid module format\n",
               "driver.load-failed", None, "amdgpu does not fit"),
    "at boot": ("Mar  1 08:00:01 box systemd-modules-load[4]: Failed to insert module 'nvidia': No such device\n",
                "driver.load-failed", None, "found no GPU"),
    "uvm alone": (slot() + KEY_REJECTED.replace("nvidia", "nvidia_uvm"), "driver.load-failed", GPU, "nvidia_uvm"),
    "build": (UNAME + dkms_build("nvidia"), "driver.load-failed", None, "could not build"),
    "headers": (f"Loading new amdgpu-6.8.5 DKMS files...\nError! Your kernel headers for kernel {KERNEL} cannot be "
                "found at /lib/modules\n", "driver.load-failed", None, "headers"),
    "Void": (void_dkms("FAILED!"), "driver.load-failed", None, "could not build the module nvidia."),
    "Void installs": (void_dkms("done.") + void_dkms("FAILED!", step="Installing"), "driver.load-failed", None, "DKMS"),
    "Void's hook": ("Building DKMS module: amdgpu-6.8.5... FAILED!\n", "driver.load-failed", None, "module amdgpu."),
    "pacman": (f"==> WARNING: `dkms install --no-depmod nvidia/560.1 -k {KERNEL}' exited 10\n", "driver.load-failed",
               None, "could not build"),
    "DKMS's summary": (f"Autoinstall on {KERNEL} failed for module(s) zfs(10) nvidia(10).\n", "driver.load-failed",
                       None, "module nvidia."),
    "a report's summary": ("NVIDIA GPU Details     | Failed: No devices were found\n", "gpu.readings-failed", None,
                           "finds no GPU"),
    "libdrm": (NO_AUTH + NO_NAME, "gpu.readings-failed", None, "libdrm cannot open"),
    "rocminfo": ("Unable to open /dev/kfd read-write: Permission denied\n", "gpu.readings-failed", None, "rocminfo"),
    "a failed query": ("GPU[1]\t\t: get_temp_metric_edge, Error when calling libdrm\n", "gpu.readings-failed", None,
                       "cannot read GPU 1"),
    "XML link": (smi_xml(generation=1), "link.speed-degraded", GPU, "2.5"),
    "XML on one line": (smi_xml(generation=1).replace("\n", ""), "link.speed-degraded", GPU, "2.5"),
    "XML of two": (smi_xml() + smi_xml(xml_ecc(3, 9), bus=2), "gpu.memory-error", SECOND, "3 uncorrectable"),
    "XML heat": (smi_xml("<clocks_throttle_reason_hw_thermal_slowdown>Active</clocks_throttle_reason_hw_thermal_"
                         "slowdown>"), "gpu.hw-slowdown", GPU, "too hot"),
    "XML lost": (smi_xml("<fan_speed>GPU is lost</fan_speed>"), "gpu.fell-off-bus", GPU, ""),
    "rocm-smi JSON": (rocm_json(0, 90000), "link.errors", SECOND, "90,000"),
    "JSON cut short": (rocm_json(90000, 0, indent=4)[:150], "link.errors", GPU, "90,000"),
    "amd-smi JSON": (amd_json(errors=5), "gpu.memory-error", GPU, "5 uncorrectable"),
    "a spoiled address": (log("nouveau 0000:xx:00.0: disp: outp 03:0006:0f81: training failed"), "driver.error", None,
                          "nouveau"),
    "only added": ("nvidia/560.35.03: added\n", "driver.load-failed", None, "not installed"),
    "old kernel": (UNAME + "nvidia, 470.1, 5.4.0-1-generic, x86_64: installed\n", "driver.load-failed", None,
                   "not installed"),
    "no driver": (SMI_FAILED, "driver.not-bound", None, "nvidia-smi finds no driver"),
    "no amdgpu": ("ERROR:root:Driver not initialized (amdgpu not found in modules)\n", "driver.not-bound", None, "AMD"),
    "ERR!": (smi_table(WELL, DEAD), "gpu.readings-failed", SECOND, "cannot read"),
    "pdsh table": (textwrap.indent(smi_table(WELL, DEAD), "node07: "), "gpu.readings-failed", SECOND, "cannot read"),
    "table's ECC": (smi_table(WELL, ecc="2"), "gpu.memory-error", GPU, "2 uncorrectable"),
    "no devices": ("No devices were found\n", "gpu.readings-failed", None, "finds no GPU"),
    "recovery": (f"GPU {GPU}\n    GPU Recovery Action : Reset\n", "gpu.readings-failed", GPU, "needs a reset"),
    "csv reset": ("index, pstate\n0, P0\n1, [GPU requires reset]\n", "gpu.readings-failed", None, "GPU 1 needs"),
    "csv row alone": ("0, 32607, [N/A], [GPU requires reset]\n", "gpu.readings-failed", None, "needs a reset"),
    "a message after csv": (f"index, pstate\n0, P0\nNVRM: Xid (PCI:{GPU[:-2]}): 79, GPU has fallen off the bus.\n",
                            "gpu.fell-off-bus", GPU, "Xid 79"),
    "csv mask": (f"pci.bus_id, clocks_throttle_reasons.active\n{GPU}, 0x0000000000000004\n"
                 f"{SECOND}, 0x0000000000000088\n", "gpu.hw-slowdown", SECOND, "power brake"),
    "csv unnamed": (f"{LINK}\n4, 4, P0, 99 %\n1, 4, P0, 98 %\n4, 4, P0, 97 %\n", "link.speed-degraded", None, "2.5"),
    "csv by index": (smi_table(WELL, WELL) + "index, remapped_rows.failure\n0, 0\n1, 1\n", "gpu.memory-error", SECOND,
                     "replacing"),
    "csv noheader": ("$ nvidia-smi --query-gpu=pci.bus_id,ecc.errors.uncorrected.volatile.total --format=csv,noheader\n"
                     f"{GPU}, 0\n{SECOND}, 4\n", "gpu.memory-error", SECOND, "4 uncorrectable"),
    "spreadsheet": (f'"pci.bus_id";"clocks_event_reasons.hw_thermal_slowdown"\n"{GPU}";"Active"\n;\n',
                    "gpu.hw-slowdown", GPU, "too hot"),
    "quoted comma": (f'name,pci.bus_id,clocks_event_reasons.hw_thermal_slowdown\n"A100, left",{GPU},Active\n',
                     "gpu.hw-slowdown", GPU, "too hot"),
    "stray comma": ("name, pstate\nA100, left, [GPU requires reset]\n", "gpu.readings-failed", None, "needs a reset"),
    "few links": (matrix([18, 18, 18, 16, 18, 18, 18, 18]), "fabric.failed", None, "GPU 3 has fewer"),
    "no links": (matrix([12] * 7 + [0]), "fabric.failed", None, "GPU 7 has fewer"),
    "fabric": (FABRIC_FAILED, "fabric.failed", None, "has failed"),
    "fabric waits": (f"GPU {GPU}\n    Fabric\n        State : In Progress\n", "fabric.failed", GPU, "not ready"),
    "guest without switches": (NO_SWITCH + "Error 802: system not yet initialized\n",
                               "fabric.failed", None, "not ready"),
    "rocm-smi": (rocm_table(ROCM_WELL, ROCM_DEAD), "gpu.readings-failed", None, "cannot read GPU 1"),
    "rocm-smi replays": (f"GPU[0]\t\t: PCI Bus: {GPU}\nGPU[0]\t\t: PCIe Replay Count: 90000\n", "link.errors", GPU,
                         "90,000"),
    "amd-smi": (f"GPU: 0\n    BDF: {GPU}\nGPU: 1\n    BDF: {SECOND}\n" + amd_metric(0, 5), "gpu.memory-error", SECOND,
                "5 uncorrectable"),
    "dcgm 3": (dcgm(("PCIe", "Pass - GPUs: 0, 2"), ("", "Fail - GPU: 1"),
                    ("Warning", "GPU 1 Found a bandwidth of 1.5 GB/s, which is less than is required")),
               "gpu.test-failed", None,
               "'PCIe' failed on GPU 1. It says: GPU 1 Found a bandwidth of 1.5 GB/s, which is less"),
    "dcgm 4": (dcgm(("memory", "Fail"), ("", "GPU0: Fail"), ("Warning: GPU0", HOT)), "gpu.hw-slowdown", None, "GPU 0"),
    "dcgm error": (dcgm(("Error", "GPU 3 has uncorrectable memory errors and row remappings are pending")),
                   "gpu.memory-error", None, "GPU 3"),
    "group": (qemu("group 14 is not viable"), "vfio.failed", GPU, "same IOMMU group"),
    "busy BAR": (f"kvm: vfio_region_write({GPU}:region1+0x1a8, 0x0,8) failed: Device or resource busy\n",
                 "bar.in-use", GPU, "holds it"),
    "no ROM": (f"qemu-system-x86_64: vfio-pci: Cannot read device rom at {GPU}\n", "gpu.no-vbios", GPU, "ROM"),
    "after a reset": (f"error: internal error: Unknown PCI header type '127' for device '{GPU}'\n", "gpu.reset-failed",
                      GPU, "does not answer"),
    "memlock": ("qemu-system-x86_64: VFIO_MAP_DMA failed: Cannot allocate memory\n", "vfio.failed", None, "lock"),
    "lshw": (lshw("display UNCLAIMED"), "driver.not-bound", GPU, "No driver"),
    "lshw in French": (lshw("display:1 NON-RÉCLAMÉ").replace("vendor", "fabricant"),
                       "driver.not-bound", GPU, "No driver"),
    "inxi": (inxi("N/A"), "driver.not-bound", GPU, "No driver"),
    "brief inxi": (inxi("N/A", ""), "driver.not-bound", None, "inxi finds no driver"),
    "inxi excerpt": ("Device-2: AMD Navi 10 [Radeon RX 5700] driver: N/A\n", "driver.not-bound", None, "inxi"),
    "the only GPU": (lshw("display UNCLAIMED", vendor="Intel Corporation").replace("01:00", "00:02"),
                     "driver.not-bound", "0000:00:02.0", "No driver"),
    "bound, but out of reach": (slot() + SMI_FAILED, "gpu.readings-failed", GPU, "although"),
    "container": ("nvidia-container-cli: detection error: nvml error: unknown error\n", "gpu.readings-failed", None,
                  "container runtime"),
    "old DKMS": (f"Error! Bad return status for module build on kernel: {KERNEL} (x86_64)\n"
                 "Consult the make.log in the build directory\n/var/lib/dkms/nvidia/390.1/build/ for more.\n",
                 "driver.load-failed", None, "could not build"),
    "any error of QEMU": (qemu("failed to find romfile"), "vfio.failed", GPU, "could not set"),
    "tail": (slot() + f"==> {SYSFS}/aer_dev_fatal <==\nDLP 0\nSDES 2\nTOTAL_ERR_FATAL 2\n\n",
             "aer.uncorrectable", GPU, ""),
    "cat": (slot() + f"$ cat {SYSFS}/{{gpu_busy_percent,pcie_replay_count}}\n3\n70000\n", "link.errors", GPU, "70,000"),
    "relative grep": (slot() + f"./{GPU}/aer_dev_nonfatal:TOTAL_ERR_NONFATAL 1\n", "aer.uncorrectable", GPU, ""),
    "drm card": ("/sys/class/drm/card1/device/pcie_replay_count: 70000\n", "link.errors", None, "70,000"),
    "status lines": ("\tUESta:\tDLP- SDES+ TLP- CmpltTO-\n", "aer.uncorrectable", None, "The device of these lines"),
    "all ones": ("\t!!! Unknown header type 7f\n", "gpu.fell-off-bus", None, "does not answer"),
    "modules only": (f"$ lspci -k | grep -A3 VGA\n{VERBOSE}\tKernel modules: nouveau\n", "driver.not-bound", GPU, ""),
}

HEALTHY = {
    "loads now": KEY_REJECTED + smi_table(WELL),
    "works later": SMI_FAILED + smi_table(WELL),
    "an old X log": slot() + "[    9.101] (EE) NVIDIA: Failed to initialize the NVIDIA kernel module.\n",
    "a warning of QEMU": qemu("warning: Cannot reset device, no available reset mechanism"),
    "loaded later": KEY_REJECTED + "Mar  1 08:00:01 box systemd-modules-load[4]: Inserted module 'nvidia'\n",
    "earlier boot": FABRIC_FAILED + "-- Boot 0123 --\n" + log(READY),
    "another module": slot() + KEY_REJECTED.replace("nvidia", "vboxdrv") + dkms_build("virtualbox"),
    "another kernel": UNAME + dkms_build("nvidia", "6.14.0-1-generic"),
    "Void builds": void_dkms("FAILED!") + void_dkms("done."),
    "Void's other module": slot() + void_dkms("FAILED!", "zfs-2.2.6"),
    "Void's other kernel": UNAME + void_dkms("FAILED!", kernel="6.14.1_1"),
    "no name": NO_NAME + rocm_table(ROCM_WELL),
    "a sandboxed program": slot() + "Mar  1 08:00:01 box browser[4]: " + NO_AUTH,
    "the X server's DRM": log(READY) + "Mar  1 08:00:01 box gdm-x-session[4]: (EE) [drm] Failed to open DRM device\n",
    "XML": smi_xml(xml_ecc(0, 9)),
    "XML with MIG": smi_xml(f"<mig_devices>{xml_ecc(1, 1)}</mig_devices>"),
    "rocm-smi JSON": rocm_json(0, 0, indent=2),
    "amd-smi JSON": amd_json(),
    "two excerpts": log(9000, "PM: suspend entry (deep)", 8000, "usb usb1: bus auto-suspend"),
    "built later": dkms_build("nvidia") + f"nvidia/560.35.03, {KERNEL}, x86_64: installed\n",
    "an old version is left": UNAME + f"nvidia/535.1: added\nnvidia/560.35.03, {KERNEL}, x86_64: installed\n",
    "fan": smi_table("ERR!   31C    P8       ERR! / 150W"),
    "idle csv": f"{LINK}, fan.speed [%]\n1, 4, P8, 0 %, [Unknown Error]\n",
    "power cap": f"pci.bus_id, clocks_throttle_reasons.active\n{GPU}, 0x0000000000000004\n",
    "switches": matrix([18] * 8),
    "a bridged pair": matrix([4, 4, 0, 0]),
    "no switch": NO_SWITCH + FABRIC_FAILED,
    "fabric came up": FABRIC_FAILED + "nv-fabricmanager[9]: Successfully configured all the available NVSwitches\n",
    "rocm-smi": rocm_table(ROCM_WELL),
    "asleep": "WARNING: AMD GPU device(s) is/are in a low-power state. Check power control/runtime_status\n"
              + rocm_table(ROCM_DEAD),
    "partition": rocm_table(ROCM_WELL, ROCM_DEAD.replace("N/A, 0", "N/A, 1")),
    "amd-smi": amd_metric(0, 0),
    "dcgm": dcgm(("PCIe", "Pass - All"), ("Warning", HOT), ("Memtest", "Skip - All")),
    "dcgm set-up": dcgm(("Persistence Mode", "Fail"), ("Error", "Persistence mode for GPU 0 is currently disabled")),
    "a network card's group": (slot() + "05:00.0 Ethernet controller: Acme\n"
                               + qemu("group 3 is not viable", "0000:05:00.0")),
    "lshw": lshw("display", "driver=nvidia latency=0"),
    "a server's display": slot().replace("01:00.0", "02:00.0") + lshw("display UNCLAIMED", vendor="ASPEED Technology"),
    "inxi": inxi("nvidia", "pcie: gen: 1 speed: 2.5 GT/s lanes: 16\n"
                           "    link-max: gen: 4 speed: 16 GT/s bus-ID: 01:00.0"),
    "inxi asleep": inxi("nvidia", "pcie: speed: Unknown lanes: 63 link-max: gen: 6 speed: 64 GT/s bus-ID: 01:00.0"),
    "cut by grep": f"$ lspci -k | grep -A2 VGA\n{BOUND}--\n{VERBOSE}",
    "driver filtered out": f"$ lspci -k | grep -i nvidia\n01:00.0 {NVIDIA}\n\tKernel modules: nvidiafb, nouveau\n",
    "heading only": f"{BOUND}01:00.0 {NVIDIA}\n",
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(gpudiag: Gpudiag, name: str) -> None:
    text, expected, device, words = FAULTS[name]
    answer = diagnose(gpudiag, text)
    assert alarms(answer) == [expected], answer
    found = finding(answer, expected)
    assert found["device"] == device and words in found["summary"] and found["remedies"] and found["evidence"], found


@pytest.mark.parametrize("name", HEALTHY)
def test_a_look_alike_raises_no_alarm(gpudiag: Gpudiag, name: str) -> None:
    assert alarms(diagnose(gpudiag, HEALTHY[name])) == []


def test_one_failed_sensor_is_no_all_clear(gpudiag: Gpudiag) -> None:
    assert diagnose(gpudiag, HEALTHY["fan"])["verdict"].startswith("nvidia-smi reports a failure")


def test_one_failed_query_of_rocm_smi_is_no_all_clear(gpudiag: Gpudiag) -> None:
    assert diagnose(gpudiag, HEALTHY["no name"])["verdict"].startswith("rocm-smi reports a failure")


@pytest.mark.parametrize("text, words", [(smi_xml(xml_ecc(3, 0)), "<dram_uncorrectable>3"),
                                         (amd_json(errors=3), '"total_uncorrectable_count": 3')])
def test_xml_and_json_are_quoted_with_their_line(gpudiag: Gpudiag, text: str, words: str) -> None:
    evidence = finding(diagnose(gpudiag, text), "gpu.memory-error")["evidence"][0]
    assert words in evidence["text"] and words in text.splitlines()[evidence["line"] - 1]


def test_a_reading_with_a_unit_in_amd_smis_json(gpudiag: Gpudiag) -> None:
    (path,) = gpudiag.json("topology", "-", input=amd_json(speed=5))["paths"]
    assert (path["hops"][-1]["generation"], path["hops"][-1]["width"]) == (2, 16)


@pytest.mark.parametrize("text", ['{\n  "name": "card0"\n}\n', "<html>\n<total>3 MiB</total>\n</html>\n"])
def test_other_json_and_xml_is_not_recognised(gpudiag: Gpudiag, text: str) -> None:
    assert "found no" in gpudiag("doctor", "-", input=text, status=2).stderr


def test_another_driver_explains_a_module_that_took_no_gpu(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, "modprobe: ERROR: could not insert 'nvidia': No such device\n"
                      + log(f"NVRM: GPU {GPU} is already bound to nouveau."))
    assert outline(answer)[:2] == [("driver.not-bound", "warning", GPU, None), ("driver.load-failed", "error", GPU, 0)]


def test_a_rejected_key_does_not_follow_from_the_state_of_the_gpu(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(lost()) + KEY_REJECTED)
    assert finding(answer, "driver.load-failed")["caused_by"] is None


def test_the_kernel_log_explains_a_dead_nvidia_smi(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(lost()) + f"Unable to determine the device handle for GPU0: {GPU}: Unknown Error\n")
    assert outline(answer)[:2] == [("gpu.fell-off-bus", "error", GPU, None), ("gpu.readings-failed", "error", GPU, 0)]


@pytest.mark.parametrize("prefix, when", [
    ("192.0.2.14: kern:     err: [2025-10-02T04:18:27.310442871Z]: ", "2025-10-02T04:18:27.310442871Z"),
    ("kern: warning: [2025-10-02T04:18:27.310442871Z]: ", "2025-10-02T04:18:27.310442871Z"),
    ("node07: [  812.000001] ", "812.000001"),
    ("node07: ", None),
    ("2025-10-02T04:18:27+02:00 ", "2025-10-02T04:18:27+02:00"),
    ("[2025-10-02 04:18:27] ERROR ", "2025-10-02 04:18:27"),
    ("okt 02 04:18:27 box kernel: ", "okt 02 04:18:27")])
@pytest.mark.parametrize("message, expected", [(RING, "gpu.hang"), (lost(), "gpu.fell-off-bus")])
def test_any_vendors_line_is_found_behind_a_prefix(gpudiag: Gpudiag, prefix: str, when: Optional[str], message: str,
                                                   expected: str) -> None:
    first = diagnose(gpudiag, prefix + message + "\n")["findings"][0]
    assert (first["id"], first["device"], first["when"]) == (expected, GPU, when)


@pytest.mark.parametrize("evening, morning", [
    ("Mär 31", "Apr 01"), ("Dez 31", "Jan 01"), ("juil. 31", "août 01"), ("dic 31", "ene 01"), ("окт 31", "ноя 01"),
    ("10月 31", "11月 01")])
def test_time_runs_on_into_a_month_of_another_language(gpudiag: Gpudiag, evening: str, morning: str) -> None:
    def storm(*times: str) -> str:
        lines = [f"{times[0]} box kernel: {message}" for message in (BRIDGED, READY)]
        lines += [f"{time} box kernel: {message}" for time in times for message in aer("Corrected", "[ 0] RxErr") * 20]
        return str(finding(diagnose(gpudiag, "\n".join(lines)), "aer.correctable-storm")["summary"])

    assert "up to 40 in a minute" in storm(f"{evening} 23:59:50", f"{morning} 00:00:10")
    assert "up to 20 in a minute" in storm(f"{evening} 23:58:00", f"{morning} 00:02:00")


@pytest.mark.parametrize("width", [70, 72, 76, 78, 80])
@pytest.mark.parametrize("quote", ["", "> "])
def test_a_wrapped_log_reads_like_a_whole_one(gpudiag: Gpudiag, width: int, quote: str) -> None:
    whole = log(BRIDGED, READY, *aer("Uncorrected (Fatal)", "[ 5] SDES"),
                f"nvidia {GPU}: Unable to change power state from D3cold to D0, device inaccessible", lost())
    pieces = [[line[at:at + 80] for at in range(0, len(line), 80)] if width == 80
              else textwrap.wrap(line, width, break_on_hyphens=False) for line in whole.splitlines()]
    wrapped = "".join(f"{quote}{piece}\n" for line in pieces for piece in line)
    summaries = [[found["summary"] for found in diagnose(gpudiag, text)["findings"]] for text in (whole, wrapped)]
    assert summaries[0] == summaries[1] and len(summaries[0]) > 2


def test_a_folder_is_read_like_its_files(gpudiag: Gpudiag, tmp_path: Path) -> None:
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/dmesg.txt").write_text(log(lost()))
    (tmp_path / "logs/loop").symlink_to(tmp_path)
    (tmp_path / "lspci.txt").write_text(slot())
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    assert (gpudiag.json("doctor", tmp_path, status=1)
            == gpudiag.json("doctor", tmp_path / "logs/dmesg.txt", tmp_path / "lspci.txt", status=1))


def test_an_unpacked_bundle_reads_like_the_bundle(gpudiag: Gpudiag, tmp_path: Path) -> None:
    (tmp_path / "machine").mkdir()
    machine = MadeUpMachine(tmp_path / "machine")
    machine.log(XID_79)
    gpudiag("bundle", "-o", tmp_path / "bundle.tar.gz", "--timeout", "60s", env=machine.env)
    with tarfile.open(tmp_path / "bundle.tar.gz") as archive:
        archive.extractall(tmp_path / "unpacked")
    packed, unpacked = (gpudiag.json("doctor", tmp_path / name, status=1) for name in ("bundle.tar.gz", "unpacked"))
    assert outline(packed) == outline(unpacked) and packed["verdict"] == unpacked["verdict"]
