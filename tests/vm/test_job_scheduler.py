"""Jobs of the kernel's real GPU scheduler, on the stand-in GPU of doubles/test_sched.c.

Each planted wait is many times as long as the guest's own delays, and only its cause is checked.
"""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.guest import GPUDIAG, Guest, wait_for
from harness.kernels import DECOMPRESS, build_modules, check_output
from harness.topology import GPU
from support import ROOT, Gpudiag, commands_of_guide

PARTS = ["host_ns", "earlier_work_ns", "other_process_ns", "rest_ns"]
RIVAL = "printf rival >/proc/self/comm; while :; do gpu gfx 40000; gpu wait; done"


@pytest.fixture(autouse=True)
def scheduler(vm: Guest) -> Iterator[None]:
    double = build_modules(vm.kernel, ROOT / "tests/vm/doubles") / "test_sched.ko"
    if not double.exists():
        pytest.skip(f"Linux {vm.kernel.release} has no GPU scheduler that the double knows")
    tree = vm.kernel.directory / "modules"
    line = next(line for line in (tree / "modules.dep").read_text().splitlines() if "/gpu-sched.ko" in line.split()[0])
    modules = [tree / path for path in reversed(line.replace(":", "").split())]
    for module in modules:
        name = module.name.split(".")[0]
        if not vm.exists(f"/sys/module/{name.replace('-', '_')}"):
            (vm.share / f"{name}.ko").write_bytes(check_output([*DECOMPRESS[module.suffix], str(module)]))
            vm.run(f"insmod {vm.share}/{name}.ko")
    vm.disguise_as_gpu(GPU, 0x1002, 0x744c)
    # A fence's address is printed as a hash, as a socket's is. A kernel that has just started lacks the entropy for
    # that, and then makes the key up to two seconds after it has it.
    vm.run("busybox head -c 1 /dev/random >/dev/null; while busybox grep -q ptrval /proc/net/netlink; do sleep 0.1; "
           f"done; insmod {double} device={GPU}")
    yield
    left = vm.run("echo /sys/kernel/tracing/instances/*").stdout
    vm.stop_everything()
    vm.run("until rmmod test_sched; do sleep 0.1; done; rmmod gpu_sched")
    assert "gpudiag" not in left


def client(script: str) -> str:
    """A command in whose script `gpu COMMAND` speaks to the double."""
    return "busybox sh -c " + shlex.quote(f'exec 3>/dev/test_sched; gpu() {{ echo "$*" >&3; }}; {script}')


def repeated(count: int, script: str) -> str:
    return f"i=0; while [ $((i += 1)) -le {count} ]; do {script}; done"


def fetch(vm: Guest, name: str) -> Path:
    """For the host, which is much faster."""
    vm.run(f"cat /tmp/{name} >{vm.share}/{name}; rm /tmp/{name}")
    return vm.share / name


def main_part(waits: dict[str, Any]) -> str:
    return max(PARTS, key=lambda part: int(waits[part]))


# The last job of each line waits for one thing. The fourth needs the rival, which starts on request.
EVERY_WAIT = ("printf game >/proc/self/comm; gpu gfx 300000; gpu gfx 100; gpu wait; "
              "gpu sdma 300000; gpu after 100; gpu wait; "
              "gpu fenced 300000; gpu wait; "
              "gpu late 300000; gpu wait; "
              "echo >/tmp/ask; read -r _ </tmp/answer; gpu gfx 100; gpu wait")
CAUSES = {1: "earlier_work_ns", 3: "earlier_work_ns", 4: "rest_ns", 5: "host_ns", 6: "other_process_ns"}


def start_rival_on_request(vm: Guest) -> None:
    vm.run("rm -f /tmp/ask /tmp/answer; busybox mkfifo -m 666 /tmp/ask /tmp/answer")
    vm.start(client("printf rival >/proc/self/comm; read -r _ </tmp/ask; gpu gfx 600000; echo >/tmp/answer; gpu wait"))


def check_every_wait(gpudiag: Gpudiag, capture: Path) -> list[dict[str, Any]]:
    table = gpudiag.json("query", capture, "SELECT * FROM jobs ORDER BY start_ns")
    jobs = [dict(zip(table["columns"], row)) for row in table["rows"]]
    own = [job for job in jobs if job["name"] == "game"]
    assert [job["name"] for job in jobs] == ["game"] * 6 + ["rival", "game"]
    assert [job["ring"] for job in own] == ["gfx_0.0.0"] * 2 + ["sdma0"] + ["gfx_0.0.0"] * 4
    assert {i: main_part(own[i]) for i in CAUSES} == CAUSES
    assert all(sum(job[part] for part in PARTS) == job["wait_ns"] for job in jobs)
    assert own[0]["on_gpu_ns"] >= 300_000_000
    return jobs


def test_record_splits_each_wait_and_leaves_the_program_to_its_user(vm: Guest, gpudiag: Gpudiag) -> None:
    start_rival_on_request(vm)
    # The jobs are those of a child of the program.
    program = "busybox sh -c " + shlex.quote(f"busybox id -u; {client(EVERY_WAIT)}; exit 7")

    result = vm.run(f"{GPUDIAG} record --user nobody -o /tmp/run.db -- {program}", check=False)

    assert (result.returncode, result.stdout) == (7, "65534\n")
    capture = fetch(vm, "run.db")
    assert "8 jobs are in /tmp/run.db" in result.stderr and "No process started CUDA" not in result.stderr
    jobs = check_every_wait(gpudiag, capture)
    assert [(job["own"], job["device"]) for job in jobs] == [(job["name"] == "game", 0) for job in jobs]
    report = gpudiag.json("report", capture)
    assert (report["lost"], [device["pci_address"] for device in report["devices"]]) == ({}, [GPU])


@pytest.mark.one_kernel
def test_a_recording_of_trace_cmd_gives_the_same_with_the_modules_events(vm: Guest, gpudiag: Gpudiag) -> None:
    vm.load_module(devices=GPU)
    start_rival_on_request(vm)
    rebind = f"cd /sys/bus/pci/drivers/test_gpu; echo {GPU} >unbind; echo {GPU} >bind"
    record = f"trace-cmd record -C mono -b 64 -e gpu_scheduler -e gpudiag {client(f'{EVERY_WAIT}; {rebind}')}"

    # Copying the kernel's symbols would take most of the time.
    vm.run("cd /tmp && unshare -m sh -c " + shlex.quote(f"busybox mount --bind /proc/version /proc/kallsyms; {record}"))

    recording = fetch(vm, "trace.dat")
    jobs = check_every_wait(gpudiag, recording)
    events = gpudiag.json("report", recording)["events"]
    assert [(event["source"], event["address"]) for event in events] == [("module", GPU)] * 2
    assert jobs[-1]["end_ns"] < events[0]["time_ns"]


@pytest.mark.one_kernel
def test_a_running_program_is_recorded_and_monitored_behind_its_rival(vm: Guest, gpudiag: Gpudiag) -> None:
    vm.start(client(RIVAL))
    game = vm.start("exec " + client("printf game >/proc/self/comm; echo $$; while :; do gpu gfx 100; gpu wait; done"))
    pid = int(wait_for(game.stdout, "the game to start"))

    vm.run(f"{GPUDIAG} record -q --pid {pid} --duration 3s -o /tmp/run.db")
    lines = vm.run(f"{GPUDIAG} monitor --jobs -n 2 --log /tmp/jobs.log").stdout

    report = gpudiag.json("report", fetch(vm, "run.db"))
    assert [finding["id"] for finding in report["findings"]] == ["job.other-process"]
    assert f"The jobs of game (pid {pid})" in report["verdict"] and "above all rival" in report["verdict"]
    assert re.search(rf"{GPU} jobs +game \(pid {pid}\): \d+ jobs?, waiting .*\): another process", lines), lines
    samples = [line for line in map(json.loads, fetch(vm, "jobs.log").read_text().splitlines()) if "gpus" in line]
    shown = {process["name"]: process for process in samples[-1]["gpus"][0]["jobs"]}
    assert shown.keys() == {"game", "rival"}
    assert (shown["game"]["pid"], main_part(shown["game"])) == (pid, "other_process_ns")


@pytest.mark.one_kernel
def test_without_root_the_program_runs_and_the_remedy_is_given(vm: Guest) -> None:
    as_user = f"HOME=/tmp setpriv --reuid 65534 --regid 65534 --clear-groups {GPUDIAG}"

    recorded = vm.run(f"{as_user} record -o /tmp/user.db -- {client('gpu gfx 100; gpu wait')}; rm /tmp/user.db")
    sample = json.loads(vm.run(f"{as_user} monitor --jobs --json -n 1 -i 0.1").stdout)

    assert "sudo -E gpudiag record --user $USER -- PROGRAM" in " ".join(recorded.stderr.split())
    assert sample["gpus"][0]["jobs"] is None
    assert [missing["hint"] for missing in sample["missing"] if missing["source"] == "jobs"] == ["run with sudo"]


@pytest.mark.one_kernel
def test_events_that_the_kernel_overwrote_are_counted_and_left_out(vm: Guest, gpudiag: Gpudiag) -> None:
    frames = repeated(30, "gpu gfx 100; gpu wait")
    # The collector is stopped while the events overflow a tiny buffer. Both CPUs' together hold some 400.
    script = (f"{frames}; cd /sys/kernel/tracing/instances; for i in *; do echo 4 >$i/buffer_size_kb; done; cd /; "
              f"kill -STOP $PPID; {repeated(400, 'gpu gfx 100; gpu wait')}; kill -CONT $PPID; sleep 0.5; {frames}")

    summary = vm.run(f"{GPUDIAG} record -o /tmp/run.db -- {client(script)}").stderr

    report = gpudiag.json("report", fetch(vm, "run.db"))
    assert report["lost"]["trace.dropped_events"] >= 400 and "Some data was lost" in summary
    assert 30 <= report["jobs"]["whole"] < 400


@pytest.mark.one_kernel
def test_the_fourth_step_of_the_stutter_guide_runs_as_written(vm: Guest) -> None:
    vm.start(client(RIVAL))
    game = vm.start(client("printf Game.exe >/proc/self/comm; echo $$; while :; do gpu gfx 100; gpu wait; done"))
    wait_for(game.stdout, "the game to start")
    commands = "; ".join(commands_of_guide("stutter.md")[3])
    said = vm.run(f'cd /tmp; sudo() {{ "$@"; }}; gpudiag() {{ {GPUDIAG} "$@"; }}; {commands}; rm jobs.db').stdout
    assert "The jobs of Game.exe" in " ".join(said.split()) and "[job.other-process" in said
