"""Samples of the host, on programs as they are really started."""

import sys
from pathlib import Path

import pytest

from support import Gpudiag
from workloads import PROGRAMS

ZOO = PROGRAMS.parent / "zoo/programs"


def test_the_line_is_named_under_torchrun(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torch")
    capture = artifacts / "host-torchrun.db"
    gpudiag("record", "-q", "-o", capture, "--", sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=1",
            "--master-addr=127.0.0.1", "with_torch.py", "language_resumed", 20, "mistaken", cwd=ZOO)
    first = gpudiag.json("report", capture)["findings"][0]
    assert first["id"] == "host.python" and first["summary"].startswith("decayed_rate (with_torch.py:")


def test_polling_is_a_wait(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torch")
    script = """
import time, torch
x = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
for _ in range(100):
    x @ x @ x
    done = torch.cuda.Event()
    done.record()
    while not done.query():
        pass
    sum(range(100_000))
"""
    capture = artifacts / "host-polling.db"
    gpudiag("record", "-q", "-o", capture, "--", sys.executable, "-c", script)
    findings = {finding["id"]: finding["summary"] for finding in gpudiag.json("report", capture)["findings"]}
    assert "cuEventQuery loop" in findings["host.sync"]


def test_virtual_memory_calls_count_as_allocations(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torch")
    capture = artifacts / "host-virtual-memory.db"
    gpudiag("record", "-q", "-o", capture, "--", sys.executable, "with_torch.py", "language_frugal", 20, "mistaken",
            cwd=ZOO, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
    first = gpudiag.json("report", capture)["findings"][0]
    assert first["id"] == "host.allocator" and "cuMem" in " ".join(first["evidence"])


def test_the_readmes_example(gpudiag: Gpudiag, artifacts: Path) -> None:
    pytest.importorskip("torchvision")
    capture = artifacts / "host-readme.db"
    step_ns = {workers: int(gpudiag("record", "-q", "-o", path, "--", sys.executable, "train.py", workers,
                                    cwd=PROGRAMS).stderr.split()[-1])
               for workers, path in ((0, capture), (8, artifacts / "host-readme-fixed.db"))}
    first = gpudiag.json("report", capture)["findings"][0]
    print(step_ns, first["step_saving_ns"])
    assert first["id"] == "host.data-loading" and "Most of that is in decode_image (train.py:" in first["summary"]
    assert first["step_saving_ns"] == pytest.approx(step_ns[0] - step_ns[8], rel=0.25)
