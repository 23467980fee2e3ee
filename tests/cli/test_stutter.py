"""The usual causes of stutter, each beside a harmless look-alike, at one look and from a monitor's log."""

import json
import os
import re
import shlex
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Optional

import pytest

from doctor_inputs import alarms, finding
from gaming_machine import (GIB, HOTSPOT_BIT, INTEGRATED, MEMORY_HEAT_BIT, MIB, POWER_BIT, GamingMachine, gpu_metrics)
from made_up_machine import GPU, RunningMonitor, eventually
from support import Gpudiag

PATIENT = ["--timeout", "60s"]
Setup = Callable[[GamingMachine], object]


def play(machine: GamingMachine, percent: int = 90, name: str = "Game.exe", extra: str = "") -> None:
    """On a monitor of the eGPU's own."""
    machine.plug_display(GPU, "card1-DP-1", 2560, 1440, 144)
    machine.write(GPU, "gpu_busy_percent", percent)
    machine.run(name, GPU, extra, gfx=percent)


def slow_link(machine: GamingMachine, percent: int, mhz: int, name: str = "Game.exe") -> None:
    play(machine, percent, name)
    machine.set_link("2.5", 4)
    machine.sensors(freq1_input=mhz * 10**6)


def cap_link(machine: GamingMachine, levels: str, speed: str = "2.5", width: int = 4) -> None:
    machine.set_link(speed, width)
    machine.write(GPU, "pp_dpm_pcie", levels)


def draw_without_display(machine: GamingMachine, name: str = "Game.exe", engine: str = "gfx") -> None:
    machine.write(GPU, "gpu_busy_percent", 100)
    machine.run(name, GPU, **{engine: 100})


def draw_for_small_panel(machine: GamingMachine) -> None:
    draw_without_display(machine)
    machine.plug_display(INTEGRATED, "card0-eDP-1", 1280, 800, 60)


def use_integrated(machine: GamingMachine, name: str = "Game.exe", engine: str = "render") -> None:
    machine.run(name, INTEGRATED, **{engine: 100})


def use_both(machine: GamingMachine) -> None:
    play(machine)
    use_integrated(machine, "obs")


def fill(machine: GamingMachine, used_mib: int, host_mib: int, evicted_mib: int = 0, percent: int = 90) -> None:
    play(machine, percent, extra=f"amd-evicted-vram:\t{evicted_mib * 1024} KiB")
    machine.write_all(GPU, {"mem_info_vram_used": used_mib * MIB, "mem_info_vis_vram_used": used_mib * MIB,
                            "mem_info_gtt_used": host_mib * MIB})


def fill_visible(machine: GamingMachine, evicted_mib: int) -> None:
    fill(machine, 5000, 300, evicted_mib)
    machine.write_all(GPU, {"mem_info_vis_vram_total": 256 * MIB, "mem_info_vis_vram_used": 254 * MIB})


def heat(machine: GamingMachine, hotspot: int, status: Optional[int] = None, memory: int = 70) -> None:
    play(machine)
    machine.sensors(temp2_input=hotspot * 1000)
    if status is not None:
        (machine.path_of(GPU) / "gpu_metrics").write_bytes(gpu_metrics(status, hotspot, memory))


def limit_power(machine: GamingMachine, limit: int, drawn: int, mhz: int) -> None:
    heat(machine, 75, POWER_BIT)
    machine.sensors(power1_cap=limit * 10**6, power1_average=drawn * 10**6, freq1_input=mhz * 10**6)


# The cause, its finding, and words of its summary and its remedies.
CAUSES: dict[str, tuple[Setup, str, str, str]] = {
    "a slow link under a light game": (
        lambda m: slow_link(m, 35, 1900), "link.speed-degraded", "not power saving", "echo high | sudo tee"),
    "a capped speed": (
        lambda m: cap_link(m, "0: 2.5GT/s, x1 78Mhz \n1: 2.5GT/s, x4 623Mhz *"), "link.speed-degraded",
        "allows no more than 2.5 GT/s", "`amdgpu.pcie_gen_cap=0x70007`"),
    "a capped width": (
        lambda m: cap_link(m, "0: 2.5GT/s, x1 78Mhz \n1: 8.0GT/s, x1 623Mhz *", "8.0", 1), "link.width-degraded",
        "driver allows no more", "`amdgpu.pcie_lane_cap="),
    "no display": (
        draw_without_display, "display.over-link",
        "2560x1440, which it prefers, and 120 frames a second, that is 1.8 GB/s: 63%", "fps_limit=95 "),
    "the integrated GPU": (
        use_integrated, "program.on-integrated-gpu", f"Game.exe keeps the integrated GPU {INTEGRATED} 100% busy",
        "`DRI_PRIME=pci-0000_03_00_0`"),
    "a spill": (lambda m: fill(m, 12185, 6144), "gpu.memory-spill", "11.9 GiB of the GPU's 12 GiB is in use, and 6 GiB",
                "dxgi.maxDeviceMemory = 9216"),
    "an eviction": (lambda m: fill(m, 12000, 900, 700), "gpu.memory-spill", "700 MiB more", "texture quality"),
    "a full BAR": (lambda m: fill_visible(m, 120), "gpu.memory-spill", "that the CPU sees is full", "Resizable BAR"),
    "a hot spot at its limit": (lambda m: heat(m, 110), "gpu.hw-slowdown", "too hot", "echo 270000000 | sudo tee"),
    "a flagged hot spot": (lambda m: heat(m, 106, HOTSPOT_BIT), "gpu.hw-slowdown", "too hot", "Clean the cooler"),
    "hot memory": (lambda m: heat(m, 80, MEMORY_HEAT_BIT, 104), "gpu.hw-slowdown", "too hot", "Clean the cooler"),
    "a lowered power limit": (
        lambda m: limit_power(m, 120, 112, 1300), "gpu.power-limited",
        "1300 of 2500 MHz at its limit of 120 W. The card's default is 300 W",
        f"echo 300000000 | sudo tee /sys/bus/pci/devices/{GPU}/hwmon/hwmon*/power1_cap"),
}

LOOK_ALIKES: dict[str, Setup] = {
    "a game on its own monitor": play,
    "a desktop at the lowest clock": lambda m: slow_link(m, 50, 500, "kwin_wayland"),
    "an idle link": lambda m: cap_link(m, "0: 2.5GT/s, x1 78Mhz *\n1: 8.0GT/s, x4 623Mhz ", "2.5", 1),
    "a model on the compute queue": lambda m: draw_without_display(m, "model", "compute"),
    "llama.cpp on the graphics queue": lambda m: draw_without_display(m, "llama-server"),
    "a small panel": draw_for_small_panel,
    "a busy compositor": lambda m: use_integrated(m, "gnome-shell"),
    "a video on the integrated GPU": lambda m: use_integrated(m, "player", "video"),
    "both GPUs at work": use_both,
    "memory filled on purpose": lambda m: fill(m, 12185, 200),
    "host memory by choice": lambda m: fill(m, 4000, 6144),
    "a spill of an idle GPU": lambda m: fill(m, 12185, 6144, percent=2),
    "a small BAR that is merely full": lambda m: fill_visible(m, 0),
    "the hot spot's flag on a cool card": lambda m: heat(m, 70, HOTSPOT_BIT | MEMORY_HEAT_BIT),
    "the power flag far below the limit": lambda m: limit_power(m, 120, 60, 1300),
    "the default power limit": lambda m: limit_power(m, 300, 299, 1900),
}


def watch(machine: GamingMachine, seconds: float, *args: object) -> tuple[Path, RunningMonitor]:
    """Logs for that long after every GPU's processes have been read twice."""
    log = machine.folder / "log"
    with RunningMonitor(machine.env, "--log", log, *args, interval=0.1) as monitor:
        eventually(lambda: monitor.samples[-1]["time_ns"] > (1.5 + seconds) * 10**9 and all(
            process["busy_percent"] is not None for gpu in monitor.samples[-1]["gpus"]
            for process in gpu["processes"] or []))
    return log, monitor


def stretch(log: Path) -> Path:
    """Repeats the last state of a log for a minute, as if it had been watched for that long."""
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    last = [line for line in lines if line.get("type") == "sample"][-1]
    more = [last | {"time_ns": last["time_ns"] + n * 10**9, "interval_ns": 10**9} for n in range(1, 61)]
    lines = [*lines[:-1], *more, lines[-1] | {"time_ns": more[-1]["time_ns"]}]
    log.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    return log


@pytest.fixture(scope="module")
def logs(tmp_path_factory: pytest.TempPathFactory) -> dict[str, tuple[GamingMachine, Path]]:
    """Watching takes seconds and little work, so all the machines are watched at once."""
    setups = {name: cause[0] for name, cause in CAUSES.items()} | LOOK_ALIKES
    machines = {name: GamingMachine(tmp_path_factory.mktemp("machine")) for name in setups}
    for name, setup in setups.items():
        setup(machines[name])
    with ThreadPoolExecutor(8) as pool:
        watched = pool.map(lambda machine: stretch(watch(machine, 0)[0]), machines.values())
    return {name: (machine, log) for (name, machine), log in zip(machines.items(), watched)}


def answers(gpudiag: Gpudiag, machine: GamingMachine, log: Path, status: int) -> list[Any]:
    """Live, from a bundle, and from the log."""
    bundle = machine.folder / "bundle.tar.gz"
    gpudiag("bundle", "-o", bundle, *PATIENT, env=machine.env)
    return [gpudiag.json("doctor", *args, env=machine.env, status=status) for args in (PATIENT, [bundle], [log])]


@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_is_named_with_its_setting(gpudiag: Gpudiag, logs: Any, name: str) -> None:
    _, wanted, summary, remedy = CAUSES[name]
    for answer in answers(gpudiag, *logs[name], status=1):
        assert alarms(answer) == [wanted]
        found = finding(answer, wanted)
        assert summary in found["summary"] and found["device"] == GPU and found["evidence"]
        assert remedy in " ".join(each["action"] for each in found["remedies"])


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_raises_no_alarm(gpudiag: Gpudiag, logs: Any, name: str) -> None:
    assert [alarms(answer) for answer in answers(gpudiag, *logs[name], status=0)] == [[]] * 3


def test_a_report_on_the_log_has_the_cause_and_sql_its_readings(gpudiag: Gpudiag, logs: Any) -> None:
    log = logs["a spill"][1]
    assert "gpu.memory-spill" in gpudiag("report", log, status=None).stdout
    assert gpudiag.json("query", log, "SELECT max(spilled_bytes), max(program) FROM readings")["rows"] == [
        [6 * GIB, "Game.exe"]]


def test_the_monitor_shows_a_cause_as_it_comes_and_a_fix_is_confirmed(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    draw_without_display(machine)
    log = tmp_path / "log"
    with RunningMonitor(machine.env, "--log", log, interval=0.1) as monitor:
        eventually(lambda: any(found["id"] == "display.over-link" and found["severity"] == "warning"
                               for found in monitor.samples[-1]["findings"] or []))
        machine.plug_display(GPU, "card1-DP-1", 2560, 1440, 144)
        monitor.gpu_when(lambda gpu: gpu["address"] == GPU and gpu["load"]["displays"] == 1)
    assert alarms(gpudiag.json("doctor", "--since", "30s", stretch(log))) == []


def test_without_load_figures_a_known_load_is_not_called_unknown(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    machine.set_link("2.5", 4)
    for name in ("pp_dpm_sclk", "pp_dpm_pcie"):
        (machine.path_of(GPU) / name).unlink()
    machine.write(GPU, "gpu_busy_percent", 79)
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)) == ["link.speed-degraded"]
    machine.write(GPU, "gpu_busy_percent", 30)
    assert "is 30% busy" in finding(gpudiag.json("doctor", *PATIENT, env=machine.env), "link.idle-downclock")["summary"]


def test_a_cap_that_was_asked_for_is_no_fault(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path, tunnel=False)
    cap_link(machine, "0: 2.5GT/s, x1 78Mhz \n1: 5.0GT/s, x16 623Mhz *", "5.0", 16)
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)) == ["link.speed-degraded"]
    machine.log("Command line: root=/dev/sda amdgpu.pcie_gen_cap=0x30003")
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env)) == []


def test_root_gets_the_mode_that_is_in_use(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    draw_without_display(machine)
    machine.replace(machine.sysfs / "kernel/debug/dri/0/state", "\n".join([
        "plane[31]: plane 1A", "\tcrtc=pipe A", "crtc[80]: pipe A", "\tenable=1",
        '\tmode: "2560x1600": 240 1080000 2560 2608 2640 2720 1600 1603 1609 1650 0x48 0xa',
        "crtc[131]: pipe B", '\tmode: "": 0 0 0 0 0 0 0 0 0 0 0x0 0x0',
        "connector[236]: eDP-1", "\tcrtc=pipe A", "connector[245]: DP-1", "\tcrtc=(null)"]))
    summary = finding(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1), "display.over-link")["summary"]
    assert re.search(r"At 2560x1600 and 240 frames a second, that is 3.9 GB/s: 14\d% .* at most 171 frames", summary)


def test_a_pasted_list_of_levels_is_read_whole(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    machine.set_link("2.5", 4)
    (machine.path_of(GPU) / "pp_dpm_pcie").unlink()
    gpudiag("bundle", "-o", tmp_path / "bundle.tar.gz", *PATIENT, env=machine.env)
    for top, status in (("2.5", 1), ("8.0", 0)):
        (tmp_path / "paste").write_text(f"$ cat /sys/bus/pci/devices/{GPU}/pp_dpm_pcie\n"
                                        f"0: {top}GT/s, x4 81Mhz \n1: 2.5GT/s, x4 619Mhz *\n$ \n")
        gpudiag("doctor", tmp_path / "bundle.tar.gz", tmp_path / "paste", status=status)


def test_a_hung_driver_does_not_hang_the_doctor(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    (machine.path_of(GPU) / "gpu_busy_percent").unlink()
    os.mkfifo(machine.path_of(GPU) / "gpu_busy_percent")
    answer = gpudiag.json("doctor", env=machine.env)
    assert "the GPU's driver did not answer" in finding(answer, "input.incomplete")["summary"]


@pytest.mark.parametrize("device, count, replays", [("0x744c", 0, None), ("0x687f", 0, 0), ("0x740c", 0, 0)])
def test_replays_are_unknown_on_cards_that_do_not_count_them(gpudiag: Gpudiag, tmp_path: Path, device: str, count: int,
                                                             replays: Optional[int]) -> None:
    machine = GamingMachine(tmp_path)
    machine.write_all(GPU, {"device": device, "pcie_replay_count": count})
    assert gpudiag.json("monitor", "-i", "0.05", "-n", 1, env=machine.env)["gpus"][1]["errors"]["replays"] == replays


def test_a_gpu_that_died_on_waking_is_not_asleep(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path)
    machine.write(GPU, "power_state", "D3cold")
    assert gpudiag.json("monitor", "-i", "0.05", "-n", 1, env=machine.env)["gpus"][1]["state"] == "unreachable"
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)) == ["gpu.fell-off-bus"]
    assert "not woken" not in gpudiag("topology", env=machine.env, status=None).stdout


def intel_card(tmp_path: Path, driver: str) -> tuple[GamingMachine, str, str]:
    """Also gives the file of its idle time, and the beginning of those of its reasons to throttle."""
    machine = GamingMachine(tmp_path, driver)
    machine.plug_display(GPU, "card1-DP-1", 2560, 1440, 144)
    machine.sensors(power1_max=190 * 10**6, power1_cap=380 * 10**6, temp2_input=70_000)
    if driver == "xe":
        machine.write_all(GPU, {"tile0/gt0/freq0/act_freq": 1500, "tile0/gt0/freq0/rp0_freq": 2850})
        return machine, "tile0/gt0/gtidle/idle_residency_ms", "tile0/gt0/freq0/throttle/reason_"
    machine.write_all(GPU, {"drm/card1/gt_act_freq_mhz": 1500, "drm/card1/gt_RP0_freq_mhz": 2850})
    return machine, "drm/card1/power/rc6_residency_ms", "drm/card1/gt/gt0/throttle_reason_"


@pytest.mark.parametrize("driver", ["xe", "i915"])
def test_an_intel_card_has_a_load_power_and_reasons_to_throttle(gpudiag: Gpudiag, tmp_path: Path, driver: str) -> None:
    machine, _, reason = intel_card(tmp_path, driver)
    machine.run("Game.exe", GPU, rcs=40)
    machine.run("ffmpeg", GPU, "drm-engine-capacity-vcs:\t4", vcs=80)
    machine.keep_current(machine.path_of(GPU) / "hwmon/hwmon3/energy1_input", lambda: str(time.monotonic_ns() // 10))
    machine.write(GPU, reason + "thermal", 1)
    with RunningMonitor(machine.env, interval=0.1) as monitor:
        load = monitor.gpu_when(lambda gpu: gpu["address"] == GPU and gpu["load"]["busy_percent"]
                                and 90_000 < (gpu["load"]["power_milliwatts"] or 0) < 110_000)["load"]
    assert (load["busy_percent"], load["program"], load["program_percent"]) == (60, "Game.exe", 40)
    assert (load["power_limit_milliwatts"], load["clock_mhz"], load["slowdowns"]) == (190_000, 1500, ["thermal"])
    machine.set_link("2.5", 4)
    assert alarms(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1)) == [
        "gpu.hw-slowdown", "link.speed-degraded"]


def test_only_an_idle_gpu_that_could_sleep_is_left_alone(tmp_path: Path) -> None:
    sleepy, wakeful = ["idle", "old-radeon"], ["busy", "display", "kept-awake"]

    def rests(case: str) -> bool:
        (tmp_path / case).mkdir()
        machine, idle_ms, _ = intel_card(tmp_path / case, "xe")
        if case == "old-radeon":
            machine = GamingMachine(tmp_path / case / "amd")
            (machine.path_of(GPU) / "gpu_busy_percent").unlink()
        if case != "display":
            machine.write(GPU, "drm/card1/card1-DP-1/enabled", "disabled")
        machine.write_all(GPU, {"power/control": "on" if case == "kept-awake" else "auto",
                                "power/autosuspend_delay_ms": 1000, "power/runtime_suspended_time": 5})
        machine.keep_current(machine.path_of(GPU) / idle_ms,
                             lambda: str(0 if case == "busy" else time.monotonic_ns() // 10**5))
        if case == "busy":
            machine.run("Game.exe", GPU, rcs=90)
        with RunningMonitor(machine.env, interval=0.2) as monitor:
            def rested() -> bool:
                return any("left alone" in each["text"] for sample in monitor.samples for each in sample["missing"])
            eventually(lambda: rested() or (case not in sleepy and monitor.samples[-1]["time_ns"] > 8 * 10**9))
        return rested()

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(rests, sleepy + wakeful)) == [True, True, False, False, False]


@pytest.mark.parametrize("keys, wanted", [
    ({"graphics": 1, "tx_bytes_per_s": 10**9}, ["display.over-link"]),
    ({"graphics": 1, "tx_bytes_per_s": 10**6}, []),
    ({"graphics": 0, "tx_bytes_per_s": 10**9}, []),
    ({"display": 1, "clock_reasons": 4, "clock_mhz": 1100, "power_limit_watts": 300}, ["gpu.power-limited"]),
    ({"display": 1, "clock_reasons": 4, "clock_mhz": 1100}, []),
])
def test_an_nvidia_card_is_judged_by_what_nvml_shows(gpudiag: Gpudiag, tmp_path: Path, keys: Any, wanted: Any) -> None:
    machine = GamingMachine(tmp_path, "nvidia", gpu_percent=90, processes="4242:4096:85", **keys)
    machine.replace(tmp_path / "proc/4242/comm", "Game.exe")
    (tmp_path / "proc/4242/fd").mkdir()
    (tmp_path / "proc/4242/fd/3").symlink_to("/dev/nvidia0")
    answer = gpudiag.json("doctor", watch(machine, 0)[0], status=len(wanted))
    assert alarms(answer) == wanted
    if wanted == ["gpu.power-limited"]:
        assert f"nvidia-smi -i {GPU} -pl 700" in answer["findings"][0]["remedies"][0]["action"]


def test_nvidias_full_memory_is_a_note_and_its_offload_has_other_variables(gpudiag: Gpudiag, tmp_path: Path) -> None:
    machine = GamingMachine(tmp_path, "nvidia", gpu_percent=90, memory_used_gib=79, display=1)
    found = finding(gpudiag.json("doctor", *PATIENT, env=machine.env), "gpu.memory-spill")
    assert found["severity"] == "info" and "does not say whether" in found["summary"]
    machine.nvml(gpu_percent=0, pstate=8)
    use_integrated(machine)
    found = finding(gpudiag.json("doctor", *PATIENT, env=machine.env, status=1), "program.on-integrated-gpu")
    assert [shlex.split(each["action"].split("`")[1])[0] for each in found["remedies"][:1]] == [
        "__NV_PRIME_RENDER_OFFLOAD=1"]
