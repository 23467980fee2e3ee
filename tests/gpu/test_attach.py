"""`record --pid`: the program's work is seen, and it runs on unharmed."""

import contextlib
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Gpudiag
from toolkit import nvcc
from workloads import PROGRAMS, WORKLOAD


@pytest.fixture(scope="module")
def checked_threads(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("attach") / "checked_threads"
    nvcc("-arch=native", "-O2", PROGRAMS / "checked_threads.cu", "-o", path)
    return path


@contextlib.contextmanager
def running(*command: object) -> Iterator[int]:
    """Afterwards, the program must say that all its results were right."""
    with subprocess.Popen(list(map(str, command)), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout and program.stdout.readline() == "ready\n"
            yield program.pid
            assert program.communicate("", timeout=30)[0] == "all right\n" and program.returncode == 0
        finally:
            program.kill()


def attach(gpudiag: Gpudiag, pid: int, capture: Path, duration: str = "300ms") -> int:
    """Returns how many kernels were seen."""
    gpudiag("record", "-q", "--pid", pid, "--duration", duration, "-o", capture, timeout=60)
    report = gpudiag.json("report", capture)
    assert report["launches"]["matched"] > 0.9 * report["kernels"]["count"], report["notes"]
    assert "spool.invalid_records" not in report["lost"]
    return int(report["kernels"]["count"])


def test_programs_survive_200_attaches(gpudiag: Gpudiag, checked_threads: Path, tmp_path: Path,
                                       artifacts: Path) -> None:
    pytest.importorskip("torch")
    torch = [sys.executable, PROGRAMS / "checked_torch.py"]
    commands = [[checked_threads, *words.split()] for words in ("2", "3", "4", "1 graph", "2 graph")] + [torch] * 3
    each = int(os.environ.get("ATTACHES", 200)) // len(commands)

    def soak(number: int) -> list[int]:
        with running(*commands[number]) as pid:
            return [attach(gpudiag, pid, tmp_path / f"{number}.db") for _ in range(each)]

    with ThreadPoolExecutor(len(commands)) as pool:
        results = [pool.submit(soak, number) for number in range(len(commands))]
    print(*(f"{command[-1]}: {result.exception() or result.result()}" for command, result in zip(commands, results)),
          sep="\n")
    assert all(min(result.result()) > 0 for result in results)


@pytest.mark.parametrize("words", ["3", "2 graph"])
def test_a_program_survives_the_collectors_death(gpudiag: Gpudiag, checked_threads: Path, tmp_path: Path,
                                                 words: str) -> None:
    chance = random.Random(1)
    with running(checked_threads, *words.split()) as pid:
        for _ in range(10):
            with subprocess.Popen([gpudiag.path, "record", "--pid", str(pid), "-o", tmp_path / "cut.db"]) as collector:
                time.sleep(chance.choice([0.05, 0.2, 0.8]) * chance.random())
                collector.kill()
        assert attach(gpudiag, pid, tmp_path / "run.db") > 0


def test_a_program_whose_queue_is_always_full_is_seen(gpudiag: Gpudiag, tmp_path: Path) -> None:
    with subprocess.Popen([WORKLOAD, "burst", "seconds=5", "kernel_us=500"], stdout=subprocess.DEVNULL) as program:
        time.sleep(1.5)
        assert attach(gpudiag, program.pid, tmp_path / "run.db") > 100 and program.poll() is None
    assert program.returncode == 0


def test_a_program_that_is_being_profiled_gives_host_samples(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torch")
    script = ("import runpy, torch\nwith torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):\n"
              f"    runpy.run_path({str(PROGRAMS / 'checked_torch.py')!r})")
    capture = artifacts / "attach-profiled.db"
    with running(sys.executable, "-c", script) as pid:
        said = gpudiag("record", "--pid", pid, "--duration", "500ms", "-o", capture).stderr
    assert "Another profiler" in said
    assert "train" in gpudiag("query", capture, "SELECT name FROM host_spans WHERE own").stdout
