"""Reports on real recordings that were sampled, attached or made with samples of the host."""

import json
from pathlib import Path

import pytest

from support import DATA, Gpudiag

RECORDED = DATA / "recorded"
MS = 1_000_000


@pytest.mark.parametrize("name, first, word, step_ms", [
    ("gc-sampled", "host.gc", "language_tidy.<locals>.step (with_torch.py:142)", 119.5),
    ("mapped-sampled", "link.zero-copy", "calibrate", 5.3),
])
def test_a_sample_has_the_steps_and_advice_of_its_long_window(gpudiag: Gpudiag, name: str, first: str, word: str,
                                                              step_ms: float) -> None:
    report = gpudiag.json("report", RECORDED / f"{name}.db.gz")
    assert report["findings"][0]["id"] == first and word in report["findings"][0]["summary"]
    assert report["steady"]["step_ns"] == pytest.approx(step_ms * MS, rel=0.03)
    assert abs(report["sampled"]["long_window"]["slowdown"]) < 0.05


def test_a_long_window_that_missed_what_recurs_is_not_believed(gpudiag: Gpudiag) -> None:
    report = gpudiag.json("report", RECORDED / "checkpoints-sampled.db.gz")
    assert report["sampled"]["long_window"] is None and report["steady"]["bound"] == "host"
    assert "are in save (torch/serialization.py" in report["findings"][0]["evidence"][-1]
    assert any("the advice is rough" in note["text"] for note in report["notes"])


def test_a_long_window_outside_the_selection_is_not_used(gpudiag: Gpudiag) -> None:
    assert gpudiag.json("report", RECORDED / "mapped-sampled.db.gz", "--to", "1s")["sampled"]["long_window"] is None


@pytest.mark.parametrize("name", sorted(path.name for path in RECORDED.glob("*.gz")))
def test_each_gives_a_page(gpudiag: Gpudiag, tmp_path: Path, name: str) -> None:
    gpudiag("report", RECORDED / name, "--html", tmp_path / "run.html")
    assert "bounds" in (tmp_path / "run.html").read_text()


def test_a_checkpoints_downloads_belong_to_it(gpudiag: Gpudiag) -> None:
    first = gpudiag.json("report", RECORDED / "checkpoints.db.gz")["findings"][0]
    assert first["id"] == "host.python" and "are in save (torch/serialization.py" in first["evidence"][-1]


def test_a_feature_that_the_driver_lacks_is_no_fault(gpudiag: Gpudiag) -> None:
    capture = RECORDED / "checkpoints.db.gz"
    assert "status: 0x00000056" in gpudiag("query", capture, "SELECT text FROM string").stdout
    assert [one["id"] for one in gpudiag.json("doctor", capture, status=0)["findings"]] == ["input.incomplete"]


def test_without_gpu_work_the_host_is_still_described(gpudiag: Gpudiag) -> None:
    verdict = gpudiag.json("report", RECORDED / "attached-without-work.db.gz")["verdict"]
    assert verdict.startswith("The capture holds no GPU work") and "under calibrate_samples::{lambda}" in verdict


def test_uploads_and_downloads_slow_each_other(gpudiag: Gpudiag, tmp_path: Path) -> None:
    """Four chunks go up, are computed on for 1 ms and come down. Three downloads run beside an upload."""
    def step_ns(share: float) -> int:
        rates = {f"{both}{way}_bytes_per_s": 1e9 * (share if both else 1)
                 for both in ("", "both_") for way in ("h2d", "d2h")}
        (tmp_path / "link.json").write_text(json.dumps({"gpus": [{"bandwidth": [{"memory": "pinned", **rates}]}]}))
        report = gpudiag.json("report", RECORDED / "pipelined.db.gz", "--link", tmp_path / "link.json")
        return int(report["what_if"]["step_ns"])

    copy_ns = 16 << 20
    assert step_ns(1) == pytest.approx(5 * copy_ns + MS, rel=0.02)
    assert step_ns(0.5) == pytest.approx(8 * copy_ns, rel=0.03)
    what_if = gpudiag.json("report", RECORDED / "pipelined.db.gz", "--link", "1GB/s")["what_if"]
    assert what_if["low_ns"] < step_ns(1) < what_if["step_ns"] < step_ns(0.5) < what_if["high_ns"]
