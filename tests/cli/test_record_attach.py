"""`gpudiag record --pid`, on a program that acts as the CUDA driver would."""

import contextlib
import ctypes
import os
import platform
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from made_up_machine import eventually
from recording import ask, kernels_in, state_of
from support import Gpudiag

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="attaching needs an x86-64 processor")


@dataclass
class Running:
    pid: int
    times_removed: int = -1  # Once it has ended.


@contextlib.contextmanager
def running(*command: object, **env: str) -> Iterator[Running]:
    """Afterwards, the program must end well."""
    with subprocess.Popen(list(map(str, command)), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={**os.environ, **env}) as process:
        try:
            assert process.stdout and process.stdout.readline() == "ready\n"
            program = Running(process.pid)
            yield program
            said = process.communicate("", timeout=60)[0]
            assert process.returncode == 0
            program.times_removed = int(said.split()[-1])
        finally:
            process.kill()


def attach(gpudiag: Gpudiag, pid: int, capture: Path, duration: str = "100ms") -> str:
    return " ".join(gpudiag("record", "--pid", pid, "--duration", duration, "-o", capture).stderr.split())


def test_names_the_function_that_starves_the_gpu(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    with running(stand_in_cuda_program, "slow host") as program:
        said = attach(gpudiag, program.pid, tmp_path / "run.db", "1s")
    report = gpudiag.json("report", tmp_path / "run.db")
    assert "The host bounds this run" in said and report["lost"] == {}
    assert report["launches"]["matched"] >= report["kernels"]["count"] - 1 > 10
    assert ask(tmp_path / "run.db", "SELECT count(*) FROM host_span") > 0
    assert program.times_removed == 1


def test_a_launcher_stands_for_its_children(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    with running("sh", "-c", f"{stand_in_cuda_program} && true") as launcher:
        attach(gpudiag, launcher.pid, tmp_path / "run.db")
    assert kernels_in(tmp_path / "run.db") > 0


def test_it_can_be_attached_to_again_and_again(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    times = int(os.environ.get("ATTACHES", 15))
    with running(stand_in_cuda_program, SLOW="1") as program:
        for _ in range(times):
            attach(gpudiag, program.pid, tmp_path / "run.db")
            assert kernels_in(tmp_path / "run.db") > 0
        eventually(lambda: len(os.listdir(f"/proc/{program.pid}/task")) == 5)
        assert all(os.sched_getaffinity(int(tid)) == os.sched_getaffinity(0)
                   for tid in os.listdir(f"/proc/{program.pid}/task"))
    assert program.times_removed == times


def test_cupti_stays_in_a_program_with_graphs(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    with running(stand_in_cuda_program, "graph") as program:
        for _ in range(2):
            assert "CUPTI stays in the program" in attach(gpudiag, program.pid, tmp_path / "run.db")
            assert kernels_in(tmp_path / "run.db") > 0
    assert program.times_removed == 0


def test_it_survives_the_collectors_death(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    chance = random.Random(1)
    with running(stand_in_cuda_program) as program:
        for _ in range(25):
            with subprocess.Popen([gpudiag.path, "record", "--pid", str(program.pid), "-o", tmp_path / "cut.db"],
                                  env={**os.environ, "TMPDIR": str(tmp_path)}) as collector:
                time.sleep(chance.choice([0.03, 0.1, 0.3]) * chance.random())
                collector.kill()
        attach(gpudiag, program.pid, tmp_path / "run.db")
        assert kernels_in(tmp_path / "run.db") > 0


def test_ctrl_c_ends_it_early_and_keeps_the_capture(gpudiag: Gpudiag, stand_in_cuda_program: Path,
                                                    tmp_path: Path) -> None:
    capture = tmp_path / "run.db"
    with running(stand_in_cuda_program) as program:
        command = [gpudiag.path, "record", "-q", "--pid", str(program.pid), "--duration", "1h", "-o", capture]
        with subprocess.Popen(command) as collector:
            eventually(lambda: kernels_in(capture))
            collector.send_signal(signal.SIGINT)
        assert collector.returncode == 0
    assert gpudiag.json("report", capture)["lost"] == {} and program.times_removed == 1


def test_it_may_end_meanwhile(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    capture = tmp_path / "run.db"
    with running(stand_in_cuda_program) as program:
        collector = subprocess.Popen([gpudiag.path, "record", "-q", "--pid", str(program.pid), "--duration", "1h",
                                      "-o", capture])
        eventually(lambda: kernels_in(capture))
    assert collector.wait(timeout=60) == 0 and gpudiag.json("report", capture)["lost"] == {}


def test_another_profiler_leaves_the_host_samples(gpudiag: Gpudiag, stand_in_cuda_program: Path,
                                                  tmp_path: Path) -> None:
    with running(stand_in_cuda_program, HELD="1") as program:
        said = attach(gpudiag, program.pid, tmp_path / "run.db", "500ms")
    assert "Another profiler holds CUPTI" in said and "Of the host's samples" in said


def test_a_debugger_leaves_the_host_samples(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    seize = ("import ctypes, sys; assert ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None) == 0; "
             "print('ready', flush=True); sys.stdin.read(); print(0)")
    with running(stand_in_cuda_program) as program, running(sys.executable, "-c", seize, program.pid) as debugger:
        said = attach(gpudiag, program.pid, tmp_path / "run.db", "500ms")
    assert f"was not traced, because process {debugger.pid} (" in said
    assert kernels_in(tmp_path / "run.db") == 0 < ask(tmp_path / "run.db", "SELECT count(*) FROM host_span")


def test_a_stopped_program_is_left_stopped(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    with running(stand_in_cuda_program) as program:
        os.kill(program.pid, signal.SIGSTOP)
        eventually(lambda: state_of(program.pid) == "T")
        assert "because it is stopped" in attach(gpudiag, program.pid, tmp_path / "run.db")
        assert state_of(program.pid) == "T"
        os.kill(program.pid, signal.SIGCONT)
        attach(gpudiag, program.pid, tmp_path / "run.db")
    assert kernels_in(tmp_path / "run.db") > 0


def drop_the_right_to_trace() -> None:
    drop_capability, trace = 24, 19
    ctypes.CDLL(None).prctl(drop_capability, trace, 0, 0, 0)


def test_no_permission_is_an_error(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    with running(stand_in_cuda_program, "private") as program:
        said = gpudiag("record", "--pid", program.pid, "-o", tmp_path / "run.db", status=2,
                       preexec_fn=drop_the_right_to_trace).stderr
    assert f"no permission to look into process {program.pid} (smoother)" in said and "sudo" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, message", [
    (["--pid", "OURS"], "has not started CUDA"),
    (["--pid", 1 << 30], f"there is no process {1 << 30}"),
    (["--pid", 1, "--", "true"], "either --pid or a program"),
    (["--pid", 1, "--pc"], "only the timeline"),
    (["--duration", "1s", "--", "true"], "--duration needs --pid"),
])
def test_what_cannot_be_attached_to_is_an_error(gpudiag: Gpudiag, tmp_path: Path, arguments: list[object],
                                                message: str) -> None:
    arguments = [os.getpid() if word == "OURS" else word for word in arguments]
    assert message in gpudiag("record", "-o", tmp_path / "run.db", *arguments, status=2).stderr
    assert not list(tmp_path.iterdir())
