"""Inputs that grow along one axis, such as processes, threads, GPUs, rank files or ranges."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from made_up_rocprof import Rocprof, write_json
from made_up_traces import PID, Kineto, Nsys, global_id
from support import ROOT

# Launch `i` is owner `i % owners`'s, so all owners run side by side. Each tenth launch of an owner ends a step, which
# has a range, a sampled frame, an upload, a wait, an allocation, and readings of the machine.
CAPTURE = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA application_id = 0x47505544; PRAGMA user_version = 1;
CREATE TEMP TABLE n AS WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i + 1 < {owners} * {each})
  SELECT i, i % {owners} AS owner, i / {owners} % 10 AS place, i * 30000 + 100000 AS called, 4 * i + 2 AS id FROM s;
CREATE TEMP TABLE owner AS SELECT owner AS id, {process} AS process, {device} AS device FROM n WHERE i < {owners};
CREATE TEMP TABLE step AS SELECT n.*, process, device, called - 9 * {owners} * 30000 - 9000 AS begun
  FROM n JOIN owner ON owner.id = n.owner WHERE place = 9;
CREATE TABLE info AS SELECT 'a benchmark' AS producer;
CREATE TABLE string (id INTEGER PRIMARY KEY, text);
CREATE TABLE process (id INTEGER PRIMARY KEY, pid);
CREATE TABLE thread (id INTEGER PRIMARY KEY, process, tid);
CREATE TABLE device (id INTEGER PRIMARY KEY, ordinal, link_bytes_per_s, link_description, pci_address);
CREATE TABLE stream (id INTEGER PRIMARY KEY, process, device, context, number, kind);
CREATE TABLE kernel_shape (id INTEGER PRIMARY KEY, name);
INSERT INTO string SELECT key, value FROM json_each('["", "cudaLaunchKernel", "cudaMemcpyAsync",
  "cudaStreamSynchronize", "scale", "reduce", "step", "main (train.py:3)", "Xorg"]');
INSERT INTO process SELECT DISTINCT process, 1000 + process FROM owner;
INSERT INTO thread SELECT id, process, 1000 + id FROM owner;
INSERT INTO device SELECT DISTINCT device, device, 3000000000, 'Thunderbolt',
  printf('%04x:%02x:00.0', device / 200, 1 + device % 200) FROM owner;
INSERT INTO stream SELECT id, process, device, 1, 7, 'legacy-default' FROM owner;
INSERT INTO kernel_shape VALUES (0, 4), (1, 5);
CREATE TABLE kernel AS SELECT called + 9000 AS start_ns, called + 14000 + i % 7 * 100 AS end_ns, owner AS stream,
  id AS correlation, place = 9 AS shape FROM n;
CREATE TABLE copy AS SELECT begun + 4000 AS start_ns, begun + 15000 AS end_ns, owner AS stream,
  id - 36 * {owners} - 1 AS correlation, 32768 AS bytes, 'h2d' AS direction, 'pinned' AS source,
  'device' AS destination FROM step;
CREATE TABLE call AS
  SELECT called AS start_ns, called + 3000 AS end_ns, owner AS thread, id AS correlation, 1 AS name FROM n UNION ALL
  SELECT begun, begun + 2000, owner, id - 36 * {owners} - 1, 2 FROM step UNION ALL
  SELECT called + 3500, called + 20000, owner, id + 1, 3 FROM step ORDER BY 1;
CREATE TABLE sync AS SELECT called + 3500 AS start_ns, called + 20000 AS end_ns, process, id + 1 AS correlation,
  'stream' AS kind, owner AS stream FROM step;
CREATE TABLE nvtx_range AS SELECT begun AS start_ns, called + 20500 AS end_ns, owner AS thread, 6 AS name FROM step;
CREATE TABLE host_span AS SELECT begun AS start_ns, called + 20500 AS end_ns, owner AS thread, 'python' AS kind,
  7 AS name, 100 AS sample_gap_us FROM step;
CREATE TABLE allocation AS SELECT begun AS time_ns, process, device, 4096 * id AS address, 4096 AS bytes,
  'device' AS memory FROM step;
CREATE TABLE link_sample AS SELECT called - 30000 AS start_ns, called AS end_ns, device, 60000 AS rx_bytes,
  0 AS tx_bytes, i % 50 = 0 AS replays FROM step;
CREATE TABLE gpu_user AS SELECT called - 30000 AS start_ns, called AS end_ns, device, 900 AS pid, 8 AS name, 0 AS own,
  1 AS sm_percent FROM step;
"""


def write_capture(path: Path, owners: int, each: int, own_process: bool, own_gpu: bool) -> Path:
    """`owners` threads of `each` launches, which share a process and a GPU or have their own."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(CAPTURE.format(owners=owners, each=each, process="owner" if own_process else "0",
                                              device="owner" if own_gpu else "0"))
    return path


def write_rank_files(folder: Path, ranks: int, steps: int) -> Path:
    """Kineto traces, in which a step is nine kernels and a collective that waits for the last rank."""
    folder.mkdir()
    for rank in range(ranks):
        events: list[dict[str, object]] = []
        for i in range(10 * steps):
            host = {"ph": "X", "pid": 1000 + rank, "tid": 1000 + rank, "ts": 1.75e15 + i // 10 * 500 + i % 10 * 20}
            late = 200 if rank == ranks - 1 and i % 10 == 9 else 0
            ids = {"correlation": i + 1, "device": rank % 8, "stream": 7}
            if i % 10 == 0:
                events += [host | {"cat": "user_annotation", "name": f"ProfilerStep#{i // 10}", "dur": 490},
                           host | {"cat": "cpu_op", "name": "aten::linear", "dur": 170}]
            called = 1.75e15 + i // 10 * 500 + i % 10 * 20 + late
            events += [host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": called, "dur": 4, "args": ids},
                       {"ph": "X", "cat": "kernel", "pid": rank % 8, "tid": 7, "ts": called + 7, "args": ids,
                        "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL" if i % 10 == 9 else f"gemm_{i % 10}",
                        "dur": 250 - late if i % 10 == 9 else 12}]
        (folder / f"rank{rank}.json").write_text(json.dumps(
            {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": ranks}, "traceEvents": events}))
    return folder


def write_loading_threads(path: Path, threads: int) -> Path:
    """An Nsight Systems export in which each thread launches once, and loads a module for that."""
    trace = Nsys()
    for i in range(threads):
        thread, called = global_id(PID, 10 + i), i * 100_000
        correlation = trace.call("cudaLaunchKernel", called, 50_000, globalTid=thread)
        trace.kernel("scale", called + 55_000, 5000, correlation)
        trace.add("CUPTI_ACTIVITY_KIND_OVERHEAD", start=called + 1000, end=called + 40_000, globalTid=thread,
                  correlationId=correlation, overheadType=6)
    return trace.write(path)


def write_long_steps(path: Path, kernels: int) -> Path:
    """A Kineto trace of five unmarked steps, in which no kernel comes twice."""
    trace = Kineto()
    for i in range(5 * kernels):
        trace.launch(f"kernel_{i % kernels}", i * 20_000, 7000, 5000)
    return trace.write(path)


def write_split_model(path: Path, gpus: int) -> Path:
    """A Kineto trace of ten steps, in which one thread runs an nn.Module on each GPU in turn."""
    trace = Kineto()
    for step in range(10):
        trace.event("user_annotation", f"ProfilerStep#{step}", step * gpus * 30_000, gpus * 30_000 - 10)
        for gpu in range(gpus):
            start = (step * gpus + gpu) * 30_000
            trace.event("python_function", f"nn.Module: Linear_{gpu}", start + 10, 20_000)
            trace.event("cpu_op", "aten::mm", start + 100, 10_000)
            trace.issue("cudaLaunchKernel", "kernel", "gemm", start + 1000, 7000, 5000, device=gpu)
    return trace.write(path)


def write_rocprof_processes(path: Path, count: int) -> Path:
    """One JSON file of rocprofv3, with ten launches of each process."""
    processes = [Rocprof(pid=100 + i) for i in range(count)]
    for i in range(10 * count):
        processes[i % count].launch("scale", i * 30_000)
    return write_json(path, *processes)


def write_lspci(path: Path, gpus: int) -> Path:
    """Each GPU has a root port of its own, and half its lanes."""
    link = ("\tCapabilities: [40] Express (v2) {}, MSI 00\n\t\tLnkCap:\tPort #0, Speed 16GT/s, Width x16, ASPM L1\n"
            "\t\tLnkSta:\tSpeed 16GT/s, Width x8 (downgraded)\n\n")
    with path.open("w") as file:
        for domain, bus in ((i // 200, 1 + i % 200) for i in range(gpus)):
            file.write(f"{domain:04x}:00:{bus // 8:02x}.{bus % 8} PCI bridge [0604]: Intel Corporation Device "
                       f"[8086:352a]\n\tBus: primary=00, secondary={bus:02x}, subordinate={bus:02x}, sec-latency=0\n"
                       + link.format("Root Port (Slot+)")
                       + f"{domain:04x}:{bus:02x}:00.0 3D controller [0302]: NVIDIA Corporation GH100 [10de:2330]\n"
                       + link.format("Endpoint"))
    return path


def join_by_time(outer: str, inner: str, keys: str, time: str) -> str:
    """Counts the rows of the view `inner` within those of `outer`, as the manual does for launches within ranges."""
    return (f"SELECT count(*) FROM {outer} a JOIN {inner} b {f'USING ({keys})' if keys else ''} "
            f"WHERE b.{time} BETWEEN a.start_ns AND a.end_ns")


JOINS_BY_TIME = [
    ("steps", "kernels", "process, device", "start_ns"), ("steps", "operations", "process, device", "end_ns"),
    ("steps", "launches", "process, device", "start_ns"), ("steps", "syncs", "process", "start_ns"),
    ("steps", "link_samples", "device", "start_ns"), ("ranges", "copies", "process", "start_ns"),
    ("ranges", "calls", "process, tid", "start_ns"), ("ranges", "allocations", "process", "time_ns"),
    ("ranges", "host_spans", "process, tid", "start_ns"), ("host_spans", "launches", "process, tid", "call_start_ns"),
    ("link_samples", "kernels", "", "end_ns"), ("nvtx_range", "call", "thread", "start_ns")]


def queries_of_manual() -> dict[str, str]:
    """The SQL examples in docs/traces.md, by their comments."""
    # The second is its place in the archive.
    manual = next(path for path in (ROOT / "docs/traces.md", ROOT / "share/doc/gpudiag/traces.md") if path.exists())
    block = manual.read_text().partition("```sql\n")[2].partition("```")[0]
    return dict(re.findall(r"^-- ([^\n]*)\n(.*?)(?=^--|\Z)", block, re.MULTILINE | re.DOTALL))
