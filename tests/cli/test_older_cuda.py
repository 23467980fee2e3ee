"""Older versions of CUPTI and the driver, WSL and unusual programs, through stand-ins.

`make compat` checks the real headers and libraries.
"""

import ctypes.util
import subprocess
import sys
from pathlib import Path
from typing import Any, Optional

import pytest

from made_up_machine import MadeUpMachine, RunningMonitor, eventually
from recording import ask, kernels_in
from support import BUILD, ROOT, Gpudiag

needs_inject = pytest.mark.skipif(not (BUILD / "lib/gpudiag/libgpudiag_inject.so").exists(),
                                  reason="built without a CUDA toolkit")
START_CUDA = """
import ctypes, os
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
ctypes.CDLL(os.environ["GPUDIAG_CUPTI"]).create_context()
"""


def library_from(source: str, path: Path, *flags: str) -> Path:
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-x", "c", "-", "-o", path], input=source, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def old_cupti(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return library_from((ROOT / "tests/cli/stand_in_cupti.c").read_text(),
                        tmp_path_factory.mktemp("old") / "libcupti.so.12", "-DOLD")


def record(gpudiag: Gpudiag, capture: Path, program: Path, kind: str, env: dict[str, str], *options: str) -> Any:
    """Runs the stand-in for 20 steps, with `env` for it alone, and returns the report."""
    settings = [f"{name}={value}" for name, value in env.items()]
    gpudiag("record", "-q", "-o", capture, *options, "--", "env", *settings, program, kind, 20)
    return gpudiag.json("report", capture, status=None)


def notes_in(capture: Path) -> list[str]:
    return (ask(capture, "SELECT group_concat(text || ' ' || hint, char(10)) FROM note") or "").splitlines()


@pytest.mark.parametrize("clock", [{}, {"CUPTI_CLOCK": "raw"}], ids=["CUPTI 12", "CUPTI 13"])
def test_wsl_loses_no_record(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path,
                             clock: dict[str, str]) -> None:
    wsl = library_from("""#include <string.h>
        #include <fcntl.h>
        #include <unistd.h>
        int access(const char* path, int mode) {
          return strcmp(path, "/dev/dxg") == 0 ? 0 : faccessat(AT_FDCWD, path, mode, 0);
        }""", tmp_path / "wsl.so")
    report = record(gpudiag, tmp_path / "run.db", stand_in_cuda_program, "poll", {"LD_PRELOAD": str(wsl), **clock})
    assert report["kernels"]["count"] == 20 and not [name for name in report["lost"] if name.startswith("spool.")]
    assert ask(tmp_path / "run.db", "SELECT min(start_ns) > 0 AND max(end_ns) < 60e9 FROM kernel") == 1


def test_a_clock_of_the_programs_own_is_named(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path) -> None:
    record(gpudiag, tmp_path / "run.db", stand_in_cuda_program, "poll", {"CUPTI_CLOCK": "own"})
    assert any("none of the system's clocks" in note for note in notes_in(tmp_path / "run.db"))


def test_an_old_cupti_gives_the_usual_calls(gpudiag: Gpudiag, stand_in_cuda_program: Path, old_cupti: Path,
                                            tmp_path: Path) -> None:
    capture = tmp_path / "run.db"
    record(gpudiag, capture, stand_in_cuda_program, "chatter", {"LD_PRELOAD": str(old_cupti)})
    assert ask(capture, "SELECT count(*) FROM call") == kernels_in(capture) == 20


@pytest.mark.parametrize("cupti, pauses", [("old_cupti", 20), ("stand_in_cupti", 0)])
def test_only_an_old_cuptis_flush_holds_up_the_program(gpudiag: Gpudiag, stand_in_cuda_program: Path, tmp_path: Path,
                                                       request: pytest.FixtureRequest, cupti: str, pauses: int) -> None:
    record(gpudiag, tmp_path / "run.db", stand_in_cuda_program, "flush", {"LD_PRELOAD": request.getfixturevalue(cupti)})
    assert ask(tmp_path / "run.db", "SELECT count(*) FROM overhead WHERE end_ns - start_ns = 777 "
                                    "AND thread IN (SELECT thread FROM call)") == pauses


@needs_inject
@pytest.mark.parametrize("option, limit", [("--detail", "link counters (12.6 can)"), ("--pc", "(12.9 can)"),
                                           ("--divergence", "the timeline was recorded instead")])
def test_one_note_says_what_an_old_cupti_cannot_do(gpudiag: Gpudiag, old_cupti: Path, tmp_path: Path, option: str,
                                                   limit: str) -> None:
    gpudiag("record", "-q", option, "-o", tmp_path / "run.db", "--", sys.executable, "-c", START_CUDA,
            env={"GPUDIAG_CUPTI": str(old_cupti)})
    note, = [note for note in notes_in(tmp_path / "run.db") if "CUPTI" in note or "ivergence" in note]
    assert limit in note and "(12.5 can)" in note and str(old_cupti) in note


@needs_inject
@pytest.mark.parametrize("cupti", ["old_cupti", "stand_in_cupti"])
def test_program_counters_are_read_at_each_versions_stride(gpudiag: Gpudiag, request: pytest.FixtureRequest,
                                                           tmp_path: Path, cupti: str) -> None:
    gpudiag("record", "-q", "--pc", "-o", tmp_path / "run.db", "--", sys.executable, "-c", START_CUDA,
            env={"GPUDIAG_CUPTI": str(request.getfixturevalue(cupti))})
    assert ask(tmp_path / "run.db", "SELECT group_concat(offset_bytes || ':' || count) FROM instruction_count "
                                    "WHERE count > 0") == "0:1,16:2,32:3"


@pytest.mark.parametrize("command", [("record", "-q", "--sample"), ("triage",)], ids=["sample", "triage"])
def test_a_program_with_jemalloc_starts(gpudiag: Gpudiag, tmp_path: Path, command: tuple[str, ...]) -> None:
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("jemalloc is not installed")
    source = """#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          pthread_t thread;
          pthread_attr_t smallest;
          pthread_attr_init(&smallest);
          pthread_attr_setstacksize(&smallest, 16384);
          if (pthread_create(&thread, &smallest, (void* (*)(void*))malloc, (void*)1) != 0) return 1;
          pthread_join(thread, NULL);
          return puts(getenv("GLIBC_TUNABLES")) < 0;
        }"""
    subprocess.run(["cc", "-pthread", "-x", "c", "-", "-Wl,--no-as-needed", f"-l:{jemalloc}", "-o", tmp_path / "app"],
                   input=source, text=True, check=True)
    result = gpudiag(*command, "--", tmp_path / "app", cwd=tmp_path, env={"GLIBC_TUNABLES": "glibc.malloc.check=0"})
    assert "glibc.malloc.check=0" in result.stdout + result.stderr


@pytest.mark.parametrize("version, options, variable, value", [
    (12000, (), "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "1"), (12040, (), "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "1"),
    (12020, ("--with-memory", "--save-cores", "."), "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "0"),
    (12060, (), "CUDA_COREDUMP_GENERATION_FLAGS", "skip_constbank_memory"),
    (13000, (), "CUDA_COREDUMP_GENERATION_FLAGS", "skip_global_memory")])
def test_each_driver_is_told_in_its_own_way_what_to_dump(gpudiag: Gpudiag, stand_in_driver: Path, tmp_path: Path,
                                                         version: int, options: tuple[str, ...], variable: str,
                                                         value: str) -> None:
    report = gpudiag("triage", *options, "--", "sh", "-c", "env >seen", cwd=tmp_path,
                     env={"LD_LIBRARY_PATH": str(stand_in_driver), "DRIVER_VERSION": str(version)})
    seen = [line.split("=") for line in (tmp_path / "seen").read_text().splitlines()
            if line.startswith(("CUDA_ENABLE_LIGHTWEIGHT", "CUDA_COREDUMP_GENERATION"))]
    assert [name for name, _ in seen] == [variable] and value in seen[0][1].split(",")
    assert ("cannot name the kernels" in " ".join((report.stdout + report.stderr).split())) == (version < 12030)


def test_a_driver_without_byte_counters_gives_rates(tmp_path: Path) -> None:
    machine = MadeUpMachine(tmp_path, no_byte_counters=1, rx_bytes_per_s=3 * 10**9, tx_bytes_per_s=10**8)
    with RunningMonitor(machine.env) as monitor:
        gpu = monitor.gpu_when(lambda gpu: gpu["rx_bytes_per_s"])
        assert (gpu["rx_bytes_per_s"], gpu["tx_bytes_per_s"]) == pytest.approx((3e9, 1e8), rel=1e-3)
        assert "byte counters" not in str(monitor.samples[-1]["missing"])


def test_a_driver_without_any_rates_is_named(tmp_path: Path) -> None:
    with RunningMonitor(MadeUpMachine(tmp_path, rx_bytes_per_s=None, tx_bytes_per_s=None).env) as monitor:
        eventually(lambda: "no PCIe traffic" in str(monitor.samples[-1]["missing"]))
        assert monitor.samples[-1]["gpus"][0]["rx_bytes_per_s"] is None


def test_wide_entries_of_the_process_list(tmp_path: Path) -> None:
    machine = MadeUpMachine(tmp_path, processes=" ".join(f"400000{n}:{n}000:10" for n in range(1, 5)))
    with RunningMonitor(machine.env | {"LD_LIBRARY_PATH": str(BUILD / "tests/fake_nvml_535")}) as monitor:
        processes = monitor.gpu_when(lambda gpu: gpu["processes"])["processes"]
    assert sorted((process["pid"], process["memory_bytes"]) for process in processes) == [
        (4000000 + n, n * 1000) for n in range(1, 5)]


@pytest.mark.parametrize("address, complaint", [("0000:a1:00.0", None), ("0000:05:00.0", "CUDA shows no such GPU")])
def test_the_idle_probe_needs_only_the_driver(address: str, complaint: Optional[str]) -> None:
    result = Gpudiag(BUILD / "libexec/gpudiag/gpudiag-idle-probe")(
        address, status=1 if complaint else 0, env={"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")})
    assert result.stderr == (f"{address}: {complaint}\n" if complaint else "")


@pytest.mark.parametrize("ptx, capability, error", [
    (80, 50, None), (80, 61, None), (50, 61, "UNSUPPORTED_PTX_VERSION"), (80, 35, "INVALID_PTX"),
], ids=["driver 525 and Maxwell", "driver 525 and Pascal", "CUDA 8's driver", "Kepler"])
def test_the_idle_probe_runs_on_old_drivers_and_cards(ptx: int, capability: int, error: Optional[str]) -> None:
    result = Gpudiag(BUILD / "libexec/gpudiag/gpudiag-idle-probe")("0000:a1:00.0", status=1 if error else 0, env={
        "LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda"), "FAKE_CUDA_PTX": str(ptx), "FAKE_CUDA_SM": str(capability)})
    assert result.stderr == (f"cuModuleLoadData: CUDA_ERROR_{error}\n" if error else "")


def test_a_failed_probe_is_noted_and_had_the_programs_cupti(gpudiag: Gpudiag, stand_in_cuda_program: Path,
                                                            stand_in_cupti: Path, tmp_path: Path) -> None:
    library_from("""#include <stdlib.h>
        int cuInit(void) { return 1; }
        int cuGetErrorName(int code, const char** name) { return (*name = getenv("GPUDIAG_CUPTI")) == 0; }
        """, tmp_path / "libcuda.so.1")
    summary = gpudiag("record", "-o", tmp_path / "run.db", "--", "env", "-u", "LD_LIBRARY_PATH",
                      stand_in_cuda_program, "upload", 40,
                      env={"LD_LIBRARY_PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}).stderr
    assert "idle link failed" in " ".join(summary.split())
    assert any(f"idle link failed (cuInit: {stand_in_cupti})" in note for note in notes_in(tmp_path / "run.db"))
