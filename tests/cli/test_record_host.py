"""`gpudiag record` samples the host, and names what starves the GPU. GPUDIAG_PYTHONS adds interpreters."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from made_up_machine import eventually
from made_up_traces import rows
from recording import Recording, ask
from support import ROOT, Gpudiag
from test_python_stack import PYTHONS

PROGRAM = ROOT / "tests/cli/host_program.py"
# The names of PyTorch's files and classes, around none of its code.
LOADER = """
class Loader:
    def __init__(self, item):
        self.fetcher = __import__("torch.utils.data._utils.fetch", fromlist=["Fetcher"]).Fetcher(item)
    def __next__(self):
        return self.fetcher.fetch()
"""
FETCHER = """
class Fetcher:
    def __init__(self, item):
        self.item = item
    def fetch(self):
        return self.item(0)
"""


def place(mark: str, source: Path = PROGRAM) -> str:
    lines = source.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.endswith((f"  # {mark}", f"  // {mark}")))
    return f"({source.name}:{number})"


def record(folder: Path, *program: object, options: tuple[str, ...] = (), ready: str = "host_span",
           before: tuple[str, ...] = ()) -> Path:
    shutil.copy(PROGRAM, folder)
    with Recording(folder, "-q", *options, program=list(map(str, program)), before=before) as recording:
        eventually(lambda: ask(recording.capture, f"SELECT count(*) FROM {ready}"))
        recording.finish()
    return recording.capture


def record_python(folder: Path, doing: str, python: str = sys.executable) -> Path:
    return record(folder, python, PROGRAM.name, doing)


def advice(gpudiag: Gpudiag, capture: Path, wanted: str) -> dict[str, Any]:
    """The first finding on the host. A loaded machine adds others, about waits for a CPU."""
    findings = [one for one in gpudiag.json("report", capture)["findings"] if one["id"] != "host.preempted"]
    assert findings[0]["id"] == wanted, findings
    return dict(findings[0])


@pytest.mark.parametrize("python", PYTHONS)
def test_a_busy_function_is_named(gpudiag: Gpudiag, tmp_path: Path, python: str) -> None:
    capture = record(tmp_path, "env", "LAUNCH_NS=4000000", python, PROGRAM.name, "compute")
    finding = advice(gpudiag, capture, "host.python")
    assert finding["summary"].startswith("compute (host_program.py:")
    assert f"are in größe {place('compute')}" in finding["evidence"][-1]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_collector_is_named(gpudiag: Gpudiag, tmp_path: Path, python: str) -> None:
    finding = advice(gpudiag, record_python(tmp_path, "collect", python), "host.gc")
    assert f"Python GC in collect {place('collect')}" in finding["summary"]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_gil_and_its_holder_are_named(gpudiag: Gpudiag, tmp_path: Path, python: str) -> None:
    finding = advice(gpudiag, record_python(tmp_path, "yield_the_gil", python), "host.gil")
    assert f"yield_the_gil {place('gil')}" in finding["summary"]
    assert "It is mostly held by hold_the_gil (host_program.py:" in finding["summary"]
    assert f"hold_the_gil {place('hold')}" in finding["evidence"][-1]


@pytest.mark.parametrize("python", PYTHONS)
def test_a_loader_is_known_by_its_frames(gpudiag: Gpudiag, tmp_path: Path, python: str) -> None:
    data = tmp_path / "site-packages/torch/utils/data"
    (data / "_utils").mkdir(parents=True)
    (data / "dataloader.py").write_text(LOADER)
    (data / "_utils/fetch.py").write_text(FETCHER)
    capture = record(tmp_path, "env", f"PYTHONPATH={tmp_path / 'site-packages'}", python, "-S", PROGRAM.name, "load")
    finding = advice(gpudiag, capture, "host.data-loading")
    assert f"the DataLoader in load {place('load')}. Most of that is in decode {place('decode')}." in finding["summary"]
    assert "num_workers=8" in finding["remedies"][0]


def test_the_library_call_is_named_under_the_own_line(gpudiag: Gpudiag, tmp_path: Path) -> None:
    evidence = advice(gpudiag, record_python(tmp_path, "encode"), "host.python")["evidence"][-1]
    assert "are in dumps (json/__init__.py:" in evidence and f"under encode {place('encode')}" in evidence


def test_an_allocation_names_its_line(gpudiag: Gpudiag, tmp_path: Path) -> None:
    finding = advice(gpudiag, record_python(tmp_path, "allocate"), "host.allocator")
    assert f"cudaMalloc in allocate {place('allocate')}" in finding["summary"]


def test_a_wait_names_its_line(gpudiag: Gpudiag, tmp_path: Path) -> None:
    finding = advice(gpudiag, record_python(tmp_path, "sync"), "host.sync")
    assert f"cudaStreamSynchronize in sync {place('sync')}" in finding["summary"]


def test_a_sleep_shows_in_every_output(gpudiag: Gpudiag, tmp_path: Path) -> None:
    # The shell stays between us and the program, as torchrun does.
    capture = record(tmp_path, "sh", "-c", f"{sys.executable} {PROGRAM.name} sleep; true")
    line = f"sleep {place('sleep')}"
    assert line in advice(gpudiag, capture, "host.blocked")["summary"]

    idle = gpudiag("export", capture, "--folded", "--weight", "idle").stdout
    folded = [row.rsplit(" ", 1) for row in idle.splitlines()]
    hottest = max(folded, key=lambda row: int(row[1]))[0].split(";")
    assert [frame.split()[0] for frame in hottest[:3]] == ["<module>", "main", "train"] and hottest[3] == line
    assert not any("wait_for_input" in stack for stack, _ in folded)

    name, idle_ns, total_ns = rows(gpudiag, capture, """
        SELECT name, sum(gpu_idle_ns), sum(duration_ns) FROM host_spans WHERE own AND name LIKE '%: sleep'
        GROUP BY 1 ORDER BY 2 DESC""")[0]
    assert total_ns / 2 < idle_ns < total_ns

    events = json.loads(gpudiag("export", capture, "--chrome").stdout)["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {tracks[event["tid"]].split()[-1] for event in events if event["name"] == name} == {"samples"}
    gpudiag("report", capture, "--html", tmp_path / "run.html")
    assert "The host while the GPU idled" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize("python", PYTHONS)
def test_stacks_that_change_fast_are_whole(tmp_path: Path, python: str) -> None:
    capture = record_python(tmp_path, "recurse", python)
    frames = "FROM host_span s JOIN string n ON n.id = s.name WHERE n.text LIKE '%: recurse%'"
    assert ask(capture, f"SELECT count(*) {frames}") > 20
    assert ask(capture, f"""
        WITH train AS MATERIALIZED
            (SELECT s.* FROM host_span s JOIN string n ON n.id = s.name WHERE n.text LIKE '%: train')
        SELECT count(*) {frames} AND NOT EXISTS
            (SELECT 1 FROM train t WHERE t.start_ns <= s.start_ns AND t.end_ns >= s.end_ns)""") == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="native stacks are read only on x86-64")
@pytest.mark.parametrize("flag", ["-O2", "-O0"])  # The second keeps frame pointers.
def test_native_functions_are_named(gpudiag: Gpudiag, tmp_path: Path, flag: str) -> None:
    source, program = PROGRAM.with_suffix(".cpp"), tmp_path / "program"
    subprocess.run(["g++", "-std=c++20", "-g", flag, "-I", ROOT / "userspace", source, "-o", program], check=True)
    capture = record(tmp_path, program, "wait")
    assert f"poll in await_job {place('wait', source)}" in advice(gpudiag, capture, "host.blocked")["summary"]
    assert "main (host_program.cpp:" in gpudiag("export", capture, "--folded", "--weight", "idle").stdout.split(
        ";await_job")[0].splitlines()[-1]

    capture.unlink()
    record(tmp_path, program, "compute")
    if ask(capture, "SELECT count(*) FROM note WHERE text LIKE 'Native stacks were sampled only%'"):
        pytest.skip("perf events are forbidden here, so running threads have no stacks")
    assert advice(gpudiag, capture, "host.native")["summary"].startswith(f"relax_mesh {place('compute', source)}")


def test_it_can_be_turned_off(gpudiag: Gpudiag, tmp_path: Path) -> None:
    capture = record(tmp_path, sys.executable, PROGRAM, "sleep", options=("--no-host-samples",), ready="process")
    assert ask(capture, "SELECT count(*) FROM host_span") == 0
    advice(gpudiag, capture, "host.late-work")
    assert "--no-host-samples" in gpudiag("export", capture, "--folded", "--weight", "idle", status=2).stderr


def test_one_note_says_that_it_is_forbidden(tmp_path: Path) -> None:
    without_right = ("setpriv", "--bounding-set=-sys_ptrace") if os.geteuid() == 0 else ()
    notes = "note WHERE text LIKE 'The host was not sampled%'"
    capture = record(tmp_path, "env", "UNDUMPABLE=1", sys.executable, PROGRAM, "sleep", ready=notes,
                     before=without_right)
    assert [ask(capture, f"SELECT count(*) FROM {table}") for table in (notes, "host_span", "kernel")] == [1, 0, 48]


def test_a_spool_cannot_point_it_at_another_process(tmp_path: Path) -> None:
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        capture = record(tmp_path, "env", f"CLAIMED_PID={other.pid}", sys.executable, PROGRAM, "sleep", ready="process")
        other.communicate(b"\n")
    assert [ask(capture, f"SELECT count(*) FROM {table}") for table in ("host_span", "kernel")] == [0, 48]
