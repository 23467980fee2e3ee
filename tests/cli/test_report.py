"""`gpudiag report` on captures from a real GPU, each with one planted cause: see tests/gpu/test_attribution.py."""

import gzip
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import BUILD, DATA, Gpudiag

PLANTED = DATA / "planted"
DEMO = DATA / "demo.db.gz"


def edited_demo(folder: Path, sql: str, *values: object) -> Path:
    path = folder / "edited.db"
    path.write_bytes(gzip.decompress(DEMO.read_bytes()))
    with sqlite3.connect(path) as database:
        database.execute(sql, values)
    return path


@pytest.mark.parametrize("name, cause, bound, delay_us", [
    ("idle", "none", "host", None),
    ("stream-wait", "gpu.stream-wait", "gpu", 200),
    ("event-wait", "gpu.event-wait", "gpu", 200),
    ("busy", "gpu.busy", "gpu", 200),
    ("transfer-wait", "link.transfer-wait", "link", None),
    ("module-load", "host.module-load", "host", None),
    ("api", "host.api", "host", None),
    ("preempted", "host.preempted", "host", None),
    ("own-uploads", "link.contention", "link", None),
    ("neighbour-downloads", "link.contention", None, None),
    ("other-process", "gpu.other-process", "gpu", None),
    ("other-process-just-begun", "gpu.other-process", "gpu", None),
])
def test_names_the_planted_cause(gpudiag: Gpudiag, name: str, cause: str, bound: str, delay_us: int) -> None:
    report = gpudiag.json("report", PLANTED / f"{name}.db.gz", "--kernel", "tiny", "--range", "rounds")
    causes, wall = report["attribution"]["causes_ns"], report["wall"]
    assert report["attribution"]["top_cause"] == cause
    assert bound in (None, wall["bound"])
    assert sum(causes.values()) == report["launches"]["latency_ns"]["total"]
    assert sum(wall[f"{side}_ns"] for side in ("host", "link", "gpu", "unknown")) == wall["span_ns"]
    if delay_us:
        assert causes[cause] / report["launches"]["matched"] / 1000 == pytest.approx(delay_us, rel=0.05)
    if not cause.startswith("link."):
        assert causes["link.contention"] == causes["link.transfer-wait"] == causes["link.fault"] == 0
    assert all(finding["remedies"] for finding in report["findings"])


@pytest.mark.parametrize("name", ["deep-queue", "graphs", "overlapped-copies", "sampled-graphs"])
def test_a_queue_that_feeds_the_gpu_is_healthy(gpudiag: Gpudiag, name: str) -> None:
    report = gpudiag.json("report", PLANTED / f"{name}.db.gz")
    assert (report["wall"]["bound"], report["attribution"]["top_cause"]) == ("gpu", "gpu.stream-wait")
    assert "healthy" in report["verdict"]
    assert not any(finding["id"].startswith(("link.", "copy.")) for finding in report["findings"])


def test_names_who_filled_the_link_and_the_slower_way_back(gpudiag: Gpudiag) -> None:
    report = gpudiag.json("report", PLANTED / "neighbour-downloads.db.gz")
    assert report["attribution"]["contenders"][0]["kind"] == "other-process"
    assert "gpudiag-workloa" in report["verdict"]
    completions = report["launches"]["completions"]
    assert completions["delay_ns"] / completions["count"] > 3000
    assert report["devices"][0]["baseline"]["source"] == "assumed"
    assert gpudiag.json("report", PLANTED / "own-uploads.db.gz")["devices"][0]["baseline"]["source"] == "calibrated"


def test_a_sample_is_marked_and_estimates_the_whole(gpudiag: Gpudiag) -> None:
    capture = PLANTED / "sampled-transfer-wait.db.gz"
    report = gpudiag.json("report", capture)
    assert (report["wall"]["bound"], report["attribution"]["top_cause"]) == ("link", "link.transfer-wait")
    assert report["sampled"]["estimated_kernels"] == pytest.approx(5003, rel=0.1)
    text = " ".join(gpudiag("report", capture).stdout.split())
    assert "This recording is a sample" in text and "microseconds too long" in text
    assert "too long" not in " ".join(gpudiag("report", PLANTED / "sampled-graphs.db.gz").stdout.split())
    assert gpudiag.json("report", DEMO)["sampled"] is None


def test_a_sample_of_long_waits_is_bound_by_the_gpu(gpudiag: Gpudiag) -> None:
    """403 kernels of 10 ms, each waited for. Most of the windows saw no call."""
    report = gpudiag.json("report", PLANTED / "sampled-long-waits.db.gz")
    assert (report["wall"]["bound"], report["sampled"]["estimated_kernels"]) == ("gpu", 403)
    assert report["sampled"]["estimated_kernel_ns"] == pytest.approx(4e9, rel=0.05)
    assert "host.late-work" not in [finding["id"] for finding in report["findings"]]


def test_kernel_narrows_launches_but_not_copies_or_wall_time(gpudiag: Gpudiag) -> None:
    whole, spin = gpudiag.json("report", DEMO), gpudiag.json("report", DEMO, "--kernel", "^spin$")
    assert (whole["kernels"]["count"], spin["kernels"]["count"], spin["launches"]["matched"]) == (9003, 1, 1)
    assert (spin["transfers"], spin["wall"]) == (whole["transfers"], whole["wall"])
    assert "None of the capture's 9,003 kernels matches" in gpudiag("report", DEMO, "--kernel", r"\d").stdout


def test_range_selects_its_own_verdict(gpudiag: Gpudiag) -> None:
    idle = gpudiag.json("report", DEMO, "--range", "link idle")
    assert (idle["kernels"]["count"], idle["attribution"]["top_cause"], idle["wall"]["bound"]) == (1000, "none", "host")


@pytest.mark.parametrize("arguments, message", [
    (["--kernel", "gemm("], "not a regular expression"),
    (["--from", "2s", "--to", "1s"], "is not before"),
    (["--top", "0"], "at least 1"),
])
def test_refuses_a_bad_selection(gpudiag: Gpudiag, arguments: list[str], message: str) -> None:
    assert message in gpudiag("report", DEMO, *arguments, status=2).stderr


@pytest.mark.parametrize("columns", [80, 120])
def test_fits_the_terminal(gpudiag: Gpudiag, columns: int) -> None:
    assert max(map(len, gpudiag("report", DEMO, env={"COLUMNS": str(columns)}).stdout.splitlines())) <= columns


def test_names_stay_text(gpudiag: Gpudiag, tmp_path: Path) -> None:
    capture = edited_demo(tmp_path, "UPDATE string SET text = ? || id WHERE id > 0", "\x1b]0;x\x07\n{}\u202e")
    text = gpudiag("report", capture).stdout
    assert "\\x1b" in text and not set(text) & set("\x1b\x07\u202e")


def test_link_errors_are_a_warning(gpudiag: Gpudiag, tmp_path: Path) -> None:
    capture = edited_demo(tmp_path, "UPDATE link_sample SET replays = 500")
    assert gpudiag("report", capture, status=1).stdout.startswith(
        "Look at the link first. The link is repeating packets at a high rate.")


def test_demo_gives_the_verdict(tmp_path: Path) -> None:
    result = subprocess.run([BUILD / "libexec/gpudiag/demo.sh"], cwd=tmp_path, capture_output=True, text=True,
                            check=True)
    assert "The link bounds this run" in result.stdout
    assert ("bundled capture" in result.stdout) != (tmp_path / "demo.db").exists()


@pytest.mark.parametrize("sql, column", [("UPDATE copy SET bytes = -1 << 63", "bytes"),
                                         ("INSERT INTO lost VALUES ('spool.torn_bytes', -5)", "count")])
def test_a_negative_amount_is_damage(gpudiag: Gpudiag, tmp_path: Path, sql: str, column: str) -> None:
    assert f"has an impossible {column}" in gpudiag("report", edited_demo(tmp_path, sql), status=2).stderr
