"""The library inside the program, beside stand-ins for CUPTI and the driver."""

import contextlib
import sqlite3
import sys
from pathlib import Path
from typing import Optional

import pytest

from made_up_machine import MadeUpMachine, eventually
from recording import Recording, ask, kernels_in
from support import BUILD, Gpudiag

pytestmark = pytest.mark.skipif(not (BUILD / "lib/gpudiag/libgpudiag_inject.so").exists(),
                                reason="built without a CUDA toolkit")

# Starts the library as the CUDA driver would.
PROGRAM = """
import ctypes, os
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
ctypes.CDLL(os.environ["STAND_IN"]).create_context()
print("ran")
"""


@pytest.mark.parametrize("env, messages", [
    ({}, ["link counters are not sampled", "NVreg_RestrictProfilingToAdminUsers=0"]),
    ({"HELD": "1"}, ["Another profiler holds CUPTI"]),
    ({"GPUDIAG_CUPTI": "/nonexistent"}, ["libcupti.so (CUDA 11.8 or later), was not found"]),
])
def test_says_what_was_refused(gpudiag: Gpudiag, stand_in_cupti: Path, tmp_path: Path, env: dict[str, str],
                               messages: list[str]) -> None:
    cupti = str(stand_in_cupti)
    result = gpudiag("record", "--detail", "--json", "-o", tmp_path / "run.db", "--", sys.executable, "-c", PROGRAM,
                     env={"GPUDIAG_CUPTI": cupti, "STAND_IN": cupti, **env})
    assert result.stdout == "ran\n" and '"lost":{}' in result.stderr
    assert all(message in result.stderr for message in messages)


def test_a_sample_counts_launches_but_not_captured_ones(gpudiag: Gpudiag, stand_in_driver: Path,
                                                        tmp_path: Path) -> None:
    actions = ["inject", "launch=a=1=1", "copy=8", "sync", "begin_capture", "launch=a=1=20", "end_capture",
               "begin_capture=900", "launch=a=1=300", "end_capture", "launch=a=1=4000", "begin_capture",
               "launch=a=1=50000"]
    gpudiag("record", "--sample", "-o", tmp_path / "run.db", "--", sys.executable,
            Path(__file__).with_name("stand_in_program.py"), *actions, env={"LD_LIBRARY_PATH": str(stand_in_driver)})
    with contextlib.closing(sqlite3.connect(tmp_path / "run.db")) as database:
        assert database.execute("SELECT sum(launches) FROM launch_count").fetchone() == (4301,)


def record_steps(folder: Path, program: Path, kind: str, kernels: int = 200, before: tuple[str, ...] = ()) -> Path:
    with Recording(folder, "-q", program=[str(program), kind], before=before) as recording:
        eventually(lambda: (kernels_in(recording.capture) or 0) > kernels)
        recording.finish()
    return recording.capture


def test_a_loop_of_polling_is_one_wait(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    capture = record_steps(tmp_path, stand_in_cuda_program, "poll")
    findings = {finding["id"]: finding for finding in gpudiag.json("report", capture)["findings"]}
    assert "the host waits in cuStreamQuery loop" in findings["host.sync"]["summary"]
    assert ask(capture, "SELECT count(*) FROM call") <= 2 * kernels_in(capture)


def test_migrations_are_recorded_once_there_is_managed_memory(gpudiag: Gpudiag, stand_in_cuda_program: Path,
                                                              tmp_path: Path) -> None:
    capture = record_steps(tmp_path, stand_in_cuda_program, "migrate")
    assert ask(capture, "SELECT sum(bytes) FROM copy WHERE migration") == kernels_in(capture) * (16 << 20)
    assert "link.zero-copy" in [finding["id"] for finding in gpudiag.json("report", capture)["findings"]]


@pytest.mark.parametrize("reasons, clock_mhz, named", [
    (0x20, 1000, "heat"), (0x88, 600, "the power brake"), (0x4, 800, "its power limit"), (0x4, 1400, None),
    (0x20, 1900, None), (0x1, 300, None)])
def test_a_cut_clock_explains_slow_kernels(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path, reasons: int,
                                           clock_mhz: int, named: Optional[str]) -> None:
    machine = MadeUpMachine(tmp_path, clock_reasons=reasons, clock_mhz=clock_mhz, gpu_percent=95, pstate=0)
    capture = record_steps(tmp_path, stand_in_cuda_program, "busy", 600,
                           before=("env", *(f"{key}={value}" for key, value in machine.env.items())))
    findings = {finding["id"]: finding for finding in gpudiag.json("report", capture, status=None)["findings"]}
    assert ("gpu.throttled" in findings) == (named is not None)
    if named:
        assert findings["gpu.throttled"]["summary"].endswith(f"cut by {named}.")
        assert f"at {clock_mhz} MHz on average, of 2000" in findings["gpu.throttled"]["evidence"][0]
        assert findings["gpu.throttled"]["step_saving_ns"] <= 2_020_000 * (1 - clock_mhz / 2000)
