"""`record --sample`: the same verdict as a full recording, and no harm to the program."""

import contextlib
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Gpudiag
from workloads import PROGRAMS, record

SOAK_SCENARIOS = ["threads=4", "threads=8 kernel_us=5 sync_every=7", "graph=10 kernel_us=20",
                  "threads=3 graph=10 kernel_us=20 recapture_every=500 sync_every=10",
                  "threads=2 graph=1000 recapture_every=2"]


@pytest.mark.parametrize("scenario, cause", [
    ("rounds count=80000", "none"),
    ("rounds count=60000 copy=h2d", "link.contention"),
    ("rounds count=4000 event_us=200", "gpu.event-wait"),
    ("rounds count=5000 upload_kib=8192", "link.transfer-wait"),
    ("rounds count=4000 busy_us=200", "gpu.busy"),
    ("burst count=40000 kernel_us=22", "gpu.stream-wait"),
    ("burst count=5000 graph=20 kernel_us=10", "gpu.stream-wait"),
    ("burst count=300000", "none"),
])
def test_finds_the_cause_of_a_full_recording(gpudiag: Gpudiag, tmp_path: Path, artifacts: Path, scenario: str,
                                             cause: str) -> None:
    capture = artifacts / f"sample-{scenario.replace(' ', '-').replace('=', '_')}.db"
    truth = record(gpudiag, capture, scenario, "--sample")
    record(gpudiag, tmp_path / "full.db", scenario)
    sampled, full = gpudiag.json("report", capture), gpudiag.json("report", tmp_path / "full.db")
    assert sampled["attribution"]["top_cause"] == full["attribution"]["top_cause"] == cause
    assert sampled["wall"]["bound"] == full["wall"]["bound"]
    assert 0 < sampled["kernels"]["count"] < truth["kernels"] / 2
    replays_and_warm_up = 5003  # A replay counts as one kernel.
    assert sampled["sampled"]["estimated_kernels"] == (replays_and_warm_up if "graph" in scenario else truth["kernels"])
    print(f"kernel time {full['kernels']['total_ns']} ns, estimated as {sampled['sampled']['estimated_kernel_ns']}")


def test_a_host_that_waits_for_long_kernels_is_not_blamed(gpudiag: Gpudiag, artifacts: Path) -> None:
    capture = artifacts / "sample-long-waits.db"
    record(gpudiag, capture, "burst count=400 kernel_us=10000 sync_every=1", "--sample")
    report = gpudiag.json("report", capture)
    with contextlib.closing(sqlite3.connect(capture)) as database:
        assert database.execute("SELECT avg(waiting) FROM traced_window").fetchone()[0] > 0.6
    assert report["wall"]["bound"] == "gpu"
    assert "host.late-work" not in [finding["id"] for finding in report["findings"]]


def test_a_full_queue_does_not_keep_the_windows_shut(gpudiag: Gpudiag, artifacts: Path) -> None:
    capture = artifacts / "sample-full-queue.db"
    record(gpudiag, capture, "burst count=5000 kernel_us=1300", "--sample")
    report = gpudiag.json("report", capture)
    assert report["sampled"]["long_window"] and report["steady"]["step_ns"] == pytest.approx(1_300_000, rel=0.1)


def test_samples_pytorch(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torch")
    capture = artifacts / "sample-torch.db"
    gpudiag("record", "--sample", "-o", capture, "--", sys.executable, PROGRAMS / "torch_model.py", "--steps", 200)
    report = gpudiag.json("report", capture)
    assert (report["wall"]["bound"], report["attribution"]["top_cause"]) == ("host", "none")
    assert any("gemm" in row["name"] for row in report["kernels"]["by_name"])


def test_programs_survive_many_windows(gpudiag: Gpudiag, tmp_path: Path) -> None:
    """Ten programs at once, with windows far more often than usual. SOAK_SECONDS=60 makes ten minutes in all."""
    seconds = int(os.environ.get("SOAK_SECONDS", 6))

    def soak(number: int) -> int:
        scenario = f"burst seconds={seconds} {SOAK_SCENARIOS[number % len(SOAK_SCENARIOS)]}"
        record(gpudiag, tmp_path / f"{number}.db", scenario, "--sample", "--sample-every", "10ms", "--max-size", "8M",
               timeout=seconds + 20)
        assert (tmp_path / f"{number}.db").stat().st_size <= 8 << 20
        report = gpudiag.json("report", tmp_path / f"{number}.db")
        assert report["launches"]["matched"] > 0.9 * report["kernels"]["count"]
        return int(report["sampled"]["windows"])

    with ThreadPoolExecutor(10) as pool:
        windows = list(pool.map(soak, range(10)))
    print("windows kept:", windows)
    assert min(windows) >= 2
