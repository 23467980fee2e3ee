"""The library inside the program, beside stand-ins for CUPTI and the driver."""

import contextlib
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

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
def test_says_what_was_refused(gpudiag: Gpudiag, tmp_path: Path, env: dict[str, str], messages: list[str]) -> None:
    cupti = str(tmp_path / "libcupti.so")
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("stand_in_cupti.c"), "-o", cupti], check=True)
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
