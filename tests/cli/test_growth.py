"""Many processes, GPUs and ranges give the right answers. How the cost grows is in bench/growth.py."""

from collections import Counter
from collections.abc import Container
from pathlib import Path

import pytest

from grown_inputs import JOINS_BY_TIME, join_by_time, queries_of_manual, write_capture
from made_up_traces import PID, Kineto, rows
from support import Gpudiag


def test_each_of_many_gpus_gets_its_own_records(gpudiag: Gpudiag, tmp_path: Path) -> None:
    capture = write_capture(tmp_path / "gpus.db", 40, 30, False, True)
    devices = gpudiag.json("report", capture)["devices"]
    assert len(devices) == 40
    assert {(device["link"]["samples"], device["link"]["rx_bytes"]) for device in devices} == {(3, 180_000)}
    assert all(30 * 5000 <= device["wall"]["kernel_busy_ns"] <= 30 * 5600 for device in devices)


def test_launches_and_calls_within_a_range_are_found_by_their_time(gpudiag: Gpudiag, tmp_path: Path) -> None:
    capture = write_capture(tmp_path / "ranges.db", 3, 100, True, False)
    of_launches = queries_of_manual()["Kernel time by the range around the launch"]
    of_calls = ("SELECT count(*) FROM ranges r JOIN calls c USING (process, tid) "
                "WHERE c.start_ns BETWEEN r.start_ns AND r.end_ns")
    assert rows(gpudiag, capture, of_launches) == rows(gpudiag, capture, "SELECT 'step', sum(duration_ns) FROM kernels")
    assert rows(gpudiag, capture, of_calls) == [(360,)]
    for sql in (of_launches, of_calls):
        assert "start_ns>? AND " in str(rows(gpudiag, capture, "EXPLAIN QUERY PLAN " + sql))


@pytest.mark.parametrize("outer, inner, keys, time", JOINS_BY_TIME)
def test_any_view_is_searched_by_its_time(gpudiag: Gpudiag, tmp_path: Path, outer: str, inner: str, keys: str,
                                          time: str) -> None:
    capture = write_capture(tmp_path / "in.db", 3, 100, True, True)
    sql = join_by_time(outer, inner, keys, time)
    # The plus sign keeps SQLite from using an index.
    assert rows(gpudiag, capture, sql) == rows(gpudiag, capture, sql.replace("WHERE b.", "WHERE +b.")) != [(0,)]
    plan = rows(gpudiag, capture, "EXPLAIN QUERY PLAN " + sql)
    search, = [line for *_, line in plan if f"{time}>? AND {time}<?" in line]
    assert all(f"{key}=?" in search for key in keys.split(", ") if key)


@pytest.mark.parametrize("sql", [
    "SELECT * FROM steps s JOIN kernels k USING (process) WHERE {}k.start_ns BETWEEN s.start_ns AND s.end_ns",
    "SELECT count(*) FROM (SELECT process, start_ns AS a, end_ns AS b FROM steps) NATURAL JOIN kernels "
    "WHERE {}start_ns BETWEEN a AND b",
    "SELECT (SELECT sum(bytes) FROM Copies WHERE {}end_ns > r.start_ns AND {}end_ns < r.end_ns) FROM ranges r",
    "SELECT l.name, k.id FROM launches l LEFT JOIN kernels k ON {}k.start_ns BETWEEN l.call_start_ns AND l.end_ns",
    "SELECT a.id, b.id FROM calls a, calls b WHERE {}b.start_ns BETWEEN a.start_ns AND a.end_ns + 9000",
], ids=["all columns", "natural", "subquery", "a view and one that reads it", "one view twice"])
def test_a_search_by_time_changes_no_answer(gpudiag: Gpudiag, tmp_path: Path, sql: str) -> None:
    capture = write_capture(tmp_path / "in.db", 3, 100, True, False)
    indexed, plain = sql.replace("{}", ""), sql.replace("{}", "+")
    assert Counter(rows(gpudiag, capture, indexed)) == Counter(rows(gpudiag, capture, plain))
    assert "_ns>? AND " in str(rows(gpudiag, capture, "EXPLAIN QUERY PLAN " + indexed))


def test_the_idle_time_of_many_gpus_is_the_sum_of_each_ones(gpudiag: Gpudiag, tmp_path: Path) -> None:
    gpus = 24

    def idle(traced: Container[int]) -> Counter[str]:
        trace = Kineto()
        for i in range(8 * gpus):
            start, gpu = i * 60_000, i % gpus
            if gpu == 0:
                trace.event("user_annotation", f"ProfilerStep#{i // gpus}", start, gpus * 60_000 - 10)
            trace.event("python_function", f"nn.Module: Linear_{gpu}", start + 10, 40_000)
            trace.event("cpu_op", "MmBackward0", start + 30_000, 20_000, tid=PID + 1)
            # Each third GPU gets no work from the main thread.
            for tid, called in ((PID if gpu % 3 else PID + 1, start + 1000), (PID + 1, start + 31_000)):
                ids = {"correlation": called, "device": gpu, "stream": 7}
                trace.event("cuda_runtime", "cudaLaunchKernel", called, 3000, tid=tid, args=ids)
                if gpu in traced:
                    trace.event("kernel", "gemm", called + 7000, 5000 + 1000 * gpu, gpu, 7, ids)
        lines = gpudiag("export", trace.write(tmp_path / "trace.json"), "--folded", "--weight", "idle").stdout
        return Counter({stack: int(ns) for stack, ns in (line.rsplit(" ", 1) for line in lines.splitlines())})

    together = idle(range(gpus))
    assert together == sum((idle([gpu]) for gpu in range(gpus)), Counter())
    assert all(any(name in stack for stack in together) for name in ("Linear", "MmBackward0", "[no stack]"))
