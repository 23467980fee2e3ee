"""`gpudiag diff`, on runs with a planted change and with noise alone."""

import contextlib
import json
import random
import sqlite3
from pathlib import Path
from typing import Any, Callable

import pytest

from made_up_traces import NO_ID, Nsys, kineto_with_launches
from recording import REPLAY, Recording
from support import Gpudiag

Maker = Callable[..., Path]
GEMM, RELU = "void gemm<float>(float*)", "relu(float*)"


@pytest.fixture
def run(tmp_path: Path) -> Maker:
    def make(seed: int, steps: int = 200, gemm: float = 1, relu: float = 1, upload: float = 1, think: float = 1,
             latency: int = 7_000, stall: int = 0, jitter: float = 0.05, second: str = RELU) -> Path:
        """Each step uploads, runs two kernels and waits for each. `stall` lengthens one gemm."""
        trace, now, generator = Nsys(), 0, random.Random(seed)

        def vary(ns: float) -> int:
            return int(ns * generator.lognormvariate(0, jitter))

        def wait_until(end: int) -> int:
            correlation = trace.call("cudaStreamSynchronize", now + 3_500, end - now)
            trace.on_gpu("SYNCHRONIZATION", now + 3_500, end - now, correlation, eventId=NO_ID)
            return end + 4_000

        for step in range(steps):
            began, duration = now, vary(50_000 * upload)
            trace.copy(now, duration, 1 << 20)
            now = wait_until(now + 4_000 + duration)
            # The work shrinks as the run goes on, which is no noise.
            for name, duration in [(GEMM, vary(gemm * (600_000 - 400_000 * step // steps))),
                                   (second, vary(relu * 20_000))]:
                duration += stall if (name, step) == (GEMM, steps // 2) else 0
                delay = vary(latency)
                trace.launch(name, now, delay, duration)
                now = wait_until(now + delay + duration)
            trace.range("warm-up" if step < steps * 3 // 4 else "measured", began, now)
            now += vary(30_000 * think)
        return trace.write(tmp_path / f"run{seed}")
    return make


def changes(diff: Any) -> dict[str, str]:
    found = {key: diff[key]["change"] for key in ("run_time", "kernel_time", "idle_launch")}
    found |= {row["name"]: row["change"] for row in diff["kernels"] + diff["copies"]}
    return {name: change for name, change in found.items() if change != "within-noise"}


def failures(diff: Any) -> list[str]:
    return [regression.get("name", regression["kind"]) for regression in diff["regressions"]]


@pytest.mark.parametrize("jitter", [0, 0.05, 0.4])
def test_noise_alone_is_no_change(gpudiag: Gpudiag, run: Maker, jitter: float) -> None:
    runs = [run(seed, jitter=jitter) for seed in range(5)]
    for before, after in zip(runs, runs[1:]):
        diff = gpudiag.json("diff", before, after, "--fail-over", "0%")
        assert changes(diff) == {} and "no more than noise" in diff["summary"]


def test_names_the_kernel_that_got_slower(gpudiag: Gpudiag, run: Maker) -> None:
    before, after = run(1), run(2, gemm=1.1)
    diff = gpudiag.json("diff", before, after)
    assert changes(diff) == {"run_time": "slower", "kernel_time": "slower", GEMM: "slower"}
    assert diff["kernels"][0]["after_ns"] / diff["kernels"][0]["before_ns"] == pytest.approx(1.1, abs=0.015)
    assert "Time on the GPU grew" in diff["summary"] and "gemm" in diff["summary"]
    assert set(changes(gpudiag.json("diff", after, before, "--fail-over", "5%")).values()) == {"faster"}


def test_tells_instances_of_a_template_apart_and_names_copies_as_the_report_does(gpudiag: Gpudiag, run: Maker) -> None:
    other = "void gemm<int>(int*)"
    text = gpudiag("diff", run(1, second=other), run(2, second=other, relu=1.3, upload=3), "--fail-over", "5%",
                   status=1).stdout
    tables, failed = text.split("Failed")
    assert "  gemm<int>(int*)  " in tables and "  upload  " in tables
    assert "kernel gemm<int>(int*): " in failed and "copy upload: " in failed


def test_fail_over_is_a_threshold(gpudiag: Gpudiag, run: Maker) -> None:
    before, after = run(1), run(2, gemm=1.1)
    assert "Passed" in gpudiag("diff", before, after, "--fail-over", "15%").stdout
    text = gpudiag("diff", before, after, "--fail-over", "5%", status=1).stdout
    assert "kernel gemm: " in text.split("Failed")[1] and "relu" not in text


@pytest.mark.parametrize("planted,failed,said", [
    ({"relu": 1.3}, [RELU], "1 kernel changed"),
    ({"upload": 3}, ["run_time", "h2d"], "waiting on the link grew"),
    ({"think": 4}, ["run_time"], "waiting on the host grew"),
    ({"latency": 11_000}, ["idle_launch"], "no more than noise"),
])
def test_fails_on_what_was_planted(gpudiag: Gpudiag, run: Maker, planted: dict[str, float], failed: list[str],
                                   said: str) -> None:
    diff = gpudiag.json("diff", run(1), run(2, **planted), "--fail-over", "5%", status=1)
    assert failures(diff) == failed and said in diff["summary"]


def test_one_stall_is_uneven_and_hides_no_steady_change(gpudiag: Gpudiag, run: Maker) -> None:
    before = run(1)
    diff = gpudiag.json("diff", before, run(2, stall=50_000_000), "--fail-over", "5%", status=1)
    assert set(changes(diff).values()) == {"uneven"} and failures(diff) == ["run_time", "kernel_time"]
    assert changes(gpudiag.json("diff", before, run(3, stall=500_000_000, gemm=1.2)))[GEMM] == "slower"


def test_a_range_leaves_the_warm_up_out(gpudiag: Gpudiag, run: Maker) -> None:
    diff = gpudiag.json("diff", run(1), run(2, stall=50_000_000), "--range", "measured", "--fail-over", "5%")
    assert changes(diff) == {} and diff["kernels"][0]["after"]["count"] == 50


def test_lists_kernels_that_came_went_or_ran_more_often(gpudiag: Gpudiag, run: Maker) -> None:
    before, after = run(1), run(2, steps=400, second="\x1b[2Jgelu")
    diff = gpudiag.json("diff", before, after)
    assert changes(diff) == {"run_time": "slower", "kernel_time": "slower", RELU: "removed", "\x1b[2Jgelu": "added"}
    assert [(row["before_ns"] is None, row["before"]["count"], row["after"]["count"]) for row in diff["kernels"]] == [
        (False, 200, 400), (True, 0, 400), (False, 200, 0)]
    text = gpudiag("diff", before, after).stdout
    assert "200 to 400" in text and "\\x1b[2Jgelu" in text and "\x1b" not in text


def test_says_when_there_are_too_few_samples_to_know(gpudiag: Gpudiag, run: Maker) -> None:
    diff = gpudiag.json("diff", run(1, steps=1), run(2, steps=1, gemm=2), "--fail-over", "5%", status=1)
    assert (diff["kernels"][0]["change"], diff["kernels"][0]["noise_ns"]) == ("too-few", None)
    assert "too little work" in diff["summary"]


def test_shows_which_cause_of_latency_grew(gpudiag: Gpudiag, tmp_path: Path) -> None:
    for name, upload in [("before", 20_000), ("after", 120_000)]:
        trace = Nsys()
        for now in range(0, 20_000_000, 200_000):
            trace.copy(now, upload, 1 << 20)
            trace.launch("k", now + 5_000, upload + 1_000, 10_000)
        trace.write(tmp_path / name)
    causes = gpudiag.json("diff", tmp_path / "before", tmp_path / "after")["causes"]
    assert {name: cause["after_ns"] - cause["before_ns"] for name, cause in causes.items()
            if cause["change"] != "within-noise"} == {"link.transfer-wait": 100_000}


def test_notes_different_recorders_and_lost_data(gpudiag: Gpudiag, run: Maker, tmp_path: Path) -> None:
    (tmp_path / "cut").write_text(kineto_with_launches(9).text()[:-30])
    notes = " ".join(gpudiag("diff", run(1), tmp_path / "cut").stdout.split())
    assert "was Nsight Systems, and is now Kineto" in notes and "second run is incomplete" in notes


def test_a_run_without_work_cannot_pass(gpudiag: Gpudiag, run: Maker, tmp_path: Path) -> None:
    good, empty = run(1), kineto_with_launches(0).write(tmp_path / "empty")
    assert "empty: it has no GPU work" in gpudiag("diff", good, empty, "--fail-over", "5%", status=2).stderr
    assert "no kernel in either run" in gpudiag("diff", good, good, "--kernel", "typo", status=2).stderr


@pytest.mark.parametrize("value", ["0.05", "-5%", "five%", "nan%", ""])
def test_the_threshold_must_be_a_percentage(gpudiag: Gpudiag, value: str) -> None:
    assert "not a percentage" in gpudiag("diff", "a", "b", "--fail-over", value, status=2).stderr


@pytest.mark.parametrize("name", ["nsys2026_2_h100_2proc.sqlite.gz", "kineto_graphs_a100.json.gz"])
def test_a_real_trace_equals_itself(gpudiag: Gpudiag, corpus: Path, name: str) -> None:
    diff = gpudiag.json("diff", corpus / "traces" / name, corpus / "traces" / name, "--fail-over", "0%")
    truth = json.loads((corpus / "traces/expected.json").read_text())["files"][name]["truth"]
    assert changes(diff) == {} and diff["kernel_time"]["after_ns"] == truth["kernel_ns"]


@pytest.mark.parametrize("cut_first", [False, True])
def test_the_gate_refuses_a_trace_that_is_cut_short(gpudiag: Gpudiag, tmp_path: Path, cut_first: bool) -> None:
    whole, cut = kineto_with_launches(100).write(tmp_path / "whole"), tmp_path / "cut"
    cut.write_bytes(whole.read_bytes()[:whole.stat().st_size * 9 // 10])
    files = [cut, whole] if cut_first else [whole, cut]
    said = f"The {'first' if cut_first else 'second'} run is not whole: kineto."
    result = gpudiag("diff", *files, "--fail-over", "50%", status=2)
    assert said in result.stderr and not result.stdout
    assert gpudiag.json("diff", *files)["summary"].startswith(said)
    assert "Passed" in gpudiag("diff", *files, "--fail-over", "50%", "--allow-partial").stdout


@pytest.mark.parametrize("change,cause", [
    ("UPDATE info SET exit_status = 139", "ended with status 139"),
    ("INSERT INTO lost VALUES ('capture.unfinished', 1)", "capture.unfinished"),
    ("INSERT INTO lost VALUES ('capture.evicted_records', 9)", "capture.evicted_records"),
    ("INSERT INTO lost VALUES ('of.a_later_version', 1)", "of.a_later_version"),
    ("INSERT INTO lost VALUES ('nvtx.unmatched_ends', 1), ('machine.dropped_samples', 1)", None)])
def test_the_gate_refuses_a_capture_that_may_lack_work(gpudiag: Gpudiag, run: Maker, tmp_path: Path, change: str,
                                                       cause: Any) -> None:
    before, after = run(1, steps=20), tmp_path / "after.db"
    gpudiag("import", before, "-o", after)
    with contextlib.closing(sqlite3.connect(after, isolation_level=None)) as database:
        database.execute(change)
    assert (cause or "") in gpudiag("diff", before, after, "--fail-over", "5%", status=2 if cause else 0).stderr


@pytest.mark.parametrize("status,cause", [(0, "signal 15 asked the program to end"), (3, "ended with status 3")])
def test_the_gate_refuses_a_program_that_a_signal_ended_early_also_when_exported(
        gpudiag: Gpudiag, tmp_path: Path, status: int, cause: str) -> None:
    graceful = ["sh", "-c", f"trap 'exit {status}' TERM; echo whole | \"$@\"; echo ready; read -r _", "sh", *REPLAY]
    with Recording(tmp_path, program=graceful) as recording:
        assert [recording.line(), recording.line()] == ["done", "ready"]
        recording.process.terminate()
        assert recording.process.wait(120) == status
    gpudiag("export", recording.capture, "--chrome", "-o", tmp_path / "run.json")
    for file in (recording.capture, tmp_path / "run.json"):
        assert cause in gpudiag("diff", file, file, "--fail-over", "5%", status=2).stderr


@pytest.mark.parametrize("name,content,partial", [
    ("rank1.json", "", True), ("rank1.json", "{", True), ("other-host.json", "", True),
    ("config.json", "{}", False), ("rank1.err", "", False)])
def test_the_gate_refuses_a_folder_with_an_unfinished_trace(gpudiag: Gpudiag, tmp_path: Path, name: str, content: str,
                                                            partial: bool) -> None:
    kineto_with_launches(20).write(tmp_path / "rank0.json")
    (tmp_path / name).write_text(content)
    errors = gpudiag("diff", tmp_path, tmp_path, "--fail-over", "5%", status=2 if partial else 0).stderr
    assert ("folder.unread_files" in errors) == partial


def test_the_gate_refuses_a_job_that_lacks_a_rank(gpudiag: Gpudiag, tmp_path: Path) -> None:
    for job in ("before", "after"):
        (tmp_path / job).mkdir()
        for rank in (0, 1):
            kineto_with_launches(20, distributedInfo={"rank": rank}).write(tmp_path / job / f"rank{rank}.json")
    (tmp_path / "after/rank1.json").write_text("")
    assert "1 of the other run's 2 ranks" in gpudiag("diff", "before", "after", "--fail-over", "5%", status=2,
                                                     cwd=tmp_path).stderr
