"""What `record` leaves when the disk, the collector, the program or the spool fails."""

import contextlib
import gzip
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

import pytest

from made_up_machine import eventually
from recording import Recording, ask, kernels_in
from replaying_program import KERNELS
from support import DATA, Gpudiag

EARLIER = gzip.decompress((DATA / "format1.db.gz").read_bytes())


def report_of(gpudiag: Gpudiag, capture: Path) -> Any:
    assert ask(capture, "PRAGMA integrity_check") in ("ok", None)
    return gpudiag.json("report", capture, status=None)


def names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


def test_whole_spools_lose_nothing(gpudiag: Gpudiag, tmp_path: Path) -> None:
    with Recording(tmp_path) as recording:
        recording.tell("whole", 3)
        assert f"{3 * KERNELS:,} kernels" in recording.finish()
    report = report_of(gpudiag, recording.capture)
    assert (report["kernels"]["count"], report["launches"]["matched"]) == (3 * KERNELS, 3 * KERNELS)
    assert report["lost"] == {}
    assert names_in(tmp_path) == ["run.db"]


def test_torn_and_damaged_spools_are_counted(gpudiag: Gpudiag, tmp_path: Path) -> None:
    with Recording(tmp_path) as recording:
        for word in ("torn", "damaged", "whole"):
            recording.tell(word)
        assert "did not flush its last records" in " ".join(recording.finish().split())
    report = report_of(gpudiag, recording.capture)
    assert report["kernels"]["count"] >= 2 * KERNELS
    assert report["lost"].pop("spool.torn_bytes") > 0
    assert report["lost"] == {"spool.damaged_bytes": 100, "spool.unfinished_processes": 1}


def test_killed_program_keeps_what_it_wrote(gpudiag: Gpudiag, tmp_path: Path) -> None:
    with Recording(tmp_path) as recording:
        program = int(recording.tell("pid"))
        recording.tell("whole")
        os.kill(program, signal.SIGKILL)
        recording.finish(-signal.SIGKILL)
    assert report_of(gpudiag, recording.capture)["kernels"]["count"] == KERNELS
    assert ask(recording.capture, "SELECT exit_status FROM info") == 137


@pytest.mark.parametrize("earlier", [False, True])
def test_killed_collector_spares_the_program(gpudiag: Gpudiag, tmp_path: Path, earlier: bool) -> None:
    if earlier:
        (tmp_path / "run.db").write_bytes(EARLIER)
    with Recording(tmp_path) as recording:
        recording.tell("whole", 2)
        recording.wait_for_kernels(2 * KERNELS)
        recording.process.kill()
        eventually(lambda: not list(tmp_path.glob("gpudiag-*")))
        assert recording.tell("whole") == "no spool folder"
        recording.finish(-signal.SIGKILL)
    written, = tmp_path.glob("run.db.partial-??????" if earlier else "run.db")
    report = report_of(gpudiag, written)
    assert (report["kernels"]["count"], report["lost"]) == (2 * KERNELS, {"capture.unfinished": 1})
    assert not earlier or recording.capture.read_bytes() == EARLIER


@pytest.mark.parametrize("command", ["record", "import"])
def test_journal_of_a_killed_writer_does_not_reach_the_next_capture(gpudiag: Gpudiag, tmp_path: Path,
                                                                    command: str) -> None:
    capture, busy = tmp_path / "run.db", tmp_path / "busy.db"
    gpudiag("import", DATA / "demo.db.gz", "-o", busy)
    database = sqlite3.connect(busy, isolation_level=None)
    database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = 1; BEGIN; DELETE FROM kernel WHERE 1;")
    for suffix in ("", "-journal"):
        shutil.copy(f"{busy}{suffix}", f"{capture}{suffix}")
    database.close()
    assert report_of(gpudiag, capture)["kernels"]["count"] == kernels_in(busy) > 0

    gpudiag(command, "--force", "-o", capture, *(["--", "true"] if command == "record" else [DATA / "format1.db.gz"]))
    assert report_of(gpudiag, capture)["kernels"]["count"] == (0 if command == "record" else 39)


@pytest.mark.parametrize("replays", [0, 1])
def test_failed_run_leaves_an_earlier_capture(tmp_path: Path, replays: int) -> None:
    (tmp_path / "run.db").write_bytes(EARLIER)
    with Recording(tmp_path) as recording:
        for word in ["whole"] * replays + ["exit 1"]:
            recording.tell(word)
        errors = recording.finish(1)
    partial, = tmp_path.glob("run.db.partial-*")
    assert "run.db is left as it was" in errors and partial.name in errors
    assert (recording.capture.read_bytes(), kernels_in(partial)) == (EARLIER, replays * KERNELS)


@pytest.mark.parametrize("status", [0, -signal.SIGINT])
def test_finished_or_interrupted_run_replaces_an_earlier_capture(tmp_path: Path, status: int) -> None:
    (tmp_path / "run.db").write_bytes(EARLIER)
    with Recording(tmp_path) as recording:
        recording.tell("whole")
        if status != 0:
            os.killpg(recording.pid, -status)
            recording.process.wait(60)
        recording.finish(status)
    assert (names_in(tmp_path), kernels_in(recording.capture)) == (["run.db"], KERNELS)


@pytest.mark.parametrize("output,reason", [("absent/run.db", "No such file"), (".", "it is a folder"),
                                           ("/dev/null", "must be a regular file"), ("", "name is empty")])
def test_unwritable_output_is_refused_before_the_program_runs(gpudiag: Gpudiag, tmp_path: Path, output: str,
                                                              reason: str) -> None:
    assert reason in gpudiag("record", "-o", output, "--", "touch", "ran", status=2, cwd=tmp_path).stderr
    assert names_in(tmp_path) == []


def test_small_file_size_limit_is_refused(tmp_path: Path) -> None:
    with Recording(tmp_path, before=("prlimit", "--fsize=4096")) as recording:
        assert "files are limited to 4" in recording.finish(2)
    assert names_in(tmp_path) == []


def check_overfilled(report: Any, errors: str, replays: int) -> None:
    assert "cut short" in errors
    assert report["lost"]["capture.unwritten_records"] >= replays * KERNELS - report["kernels"]["count"] > 0


def test_file_size_limit_spares_the_program_and_the_earlier_capture(gpudiag: Gpudiag, tmp_path: Path) -> None:
    (tmp_path / "run.db").write_bytes(EARLIER)
    with Recording(tmp_path, before=("prlimit", f"--fsize={1 << 20}")) as recording:
        recording.tell("whole")
        recording.wait_for_kernels(KERNELS)
        assert recording.tell("whole", 80) == "done"
        errors = recording.finish()
    report = report_of(gpudiag, next(tmp_path.glob("run.db.partial-??????")))
    check_overfilled(report, errors, 81)
    assert report["kernels"]["count"] >= KERNELS
    assert recording.capture.read_bytes() == EARLIER


@pytest.fixture(name="small_disk")
def small_disk_fixture(tmp_path: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """The way to a disk of 1.5 MB, and the words that run a command where that is tmp_path/disk."""
    (tmp_path / "disk").mkdir()
    # The mount is private to this shell, and is reached through its /proc entry.
    with subprocess.Popen(["unshare", "-m", "sh", "-c", "mount -t tmpfs -o size=1500k tmpfs disk && echo ok && cat"],
                          cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout or not holder.stdout.readline():
            pytest.skip("mounting a tmpfs needs root")
        yield Path(f"/proc/{holder.pid}/cwd/disk"), ("nsenter", f"--target={holder.pid}", "--mount", "--root", "--wd")


def test_full_disk_spares_the_program_and_counts_the_loss(gpudiag: Gpudiag, tmp_path: Path, small_disk: Any) -> None:
    disk, inside = small_disk
    with Recording(tmp_path, output="disk/run.db", before=inside) as recording:
        recording.tell("whole", 80)
        errors = recording.finish()
    shutil.copy(disk / "run.db", tmp_path)
    assert "disk is full" in errors
    check_overfilled(report_of(gpudiag, recording.capture), errors, 80)


def test_disk_that_is_full_for_a_moment_costs_nothing(gpudiag: Gpudiag, tmp_path: Path, small_disk: Any) -> None:
    disk, inside = small_disk
    with Recording(tmp_path, output="disk/run.db", before=inside) as recording:
        recording.tell("whole")
        eventually(lambda: (disk / "run.db").exists())
        with pytest.raises(OSError):
            (disk / "other").write_bytes(bytes(2 << 20))
        recording.tell("whole", 3)
        time.sleep(0.6)  # Two attempts to write.
        (disk / "other").unlink()
        recording.tell("whole")
        assert "disk is full" not in recording.finish()
    shutil.copy(disk / "run.db", tmp_path)
    report = report_of(gpudiag, recording.capture)
    assert (report["kernels"]["count"], report["lost"]) == (5 * KERNELS, {})


def test_import_to_a_full_disk_leaves_nothing(gpudiag: Gpudiag, small_disk: Any) -> None:
    disk, inside = small_disk
    (disk / "other").write_bytes(bytes(1_200_000))
    result = subprocess.run([*inside, gpudiag.path, "import", DATA / "demo.db.gz", "-o", "disk/run.db"],
                            capture_output=True, text=True, check=False)
    assert (result.returncode, "disk is full" in result.stderr, names_in(disk)) == (2, True, ["other"])


@pytest.mark.parametrize("leaves,options", [(True, []), (False, []), (False, ["--max-size", "100M"])])
def test_reader_does_not_end_the_recording(gpudiag: Gpudiag, tmp_path: Path, leaves: bool, options: list[str]) -> None:
    with Recording(tmp_path, *options) as recording:
        recording.tell("whole")
        recording.wait_for_kernels(KERNELS)
        with contextlib.closing(sqlite3.connect(recording.capture)) as reader:
            rows = reader.execute("SELECT * FROM kernel")
            recording.tell("whole", 2)
            if leaves:
                time.sleep(0.6)  # Two attempts to write.
                assert len(rows.fetchall()) == KERNELS
                recording.wait_for_kernels(3 * KERNELS)
            recording.tell("whole")
            assert "locked" not in recording.finish()
            assert leaves or len(rows.fetchall()) == KERNELS
    report = report_of(gpudiag, recording.capture)
    assert (report["kernels"]["count"], report["lost"], names_in(tmp_path)) == (4 * KERNELS, {}, ["run.db"])


@pytest.mark.parametrize("replaced", [False, True])
def test_renaming_the_capture_does_not_end_the_recording(tmp_path: Path, replaced: bool) -> None:
    with Recording(tmp_path) as recording:
        recording.tell("whole")
        recording.wait_for_kernels(KERNELS)
        recording.capture.rename(tmp_path / "moved.db")
        if replaced:
            recording.capture.write_text("kept")
        recording.tell("whole", 2)
        errors = recording.finish()
    whole = next(tmp_path.glob("run.db.partial-*")) if replaced else recording.capture
    assert (kernels_in(whole), kernels_in(tmp_path / "moved.db")) == (3 * KERNELS, KERNELS)
    assert not replaced or (recording.capture.read_text() == "kept" and whole.name in errors)


@pytest.mark.parametrize("at_once", [5, 100])
def test_max_size_keeps_the_newest(gpudiag: Gpudiag, tmp_path: Path, at_once: int) -> None:
    with Recording(tmp_path, "--max-size", "2M") as recording:
        for told in range(at_once, 101, at_once):
            recording.tell("whole", at_once)
            if at_once < 100 and told % 25 == 0:
                eventually(lambda: ask(recording.capture, "SELECT count(*) FROM process") == told)
        recording.finish()
    assert recording.capture.stat().st_size <= 2 << 20
    report = report_of(gpudiag, recording.capture)
    kept = report["kernels"]["count"]
    assert report["lost"]["capture.evicted_records"] > 100 * KERNELS - kept > 0
    whole_runs = kept // KERNELS
    assert whole_runs > 0
    assert ask(recording.capture, "SELECT count(*) FROM kernel k JOIN stream s ON s.id = k.stream "
                                  f"WHERE s.process >= {100 - whole_runs}") == whole_runs * KERNELS


def test_live_in_a_pipe_is_plain_text(tmp_path: Path) -> None:
    with Recording(tmp_path, "--live", "--quiet") as recording:
        recording.tell("whole")
        assert recording.process.stderr
        assert "gpudiag: launch latency" in recording.process.stderr.readline()
        histogram = recording.process.stderr.readline() + recording.process.stderr.readline()
        assert " us" in histogram and "\033" not in histogram + recording.finish()


@pytest.mark.parametrize("earlier", [False, True])
def test_second_writer_is_refused_while_a_recording_runs(gpudiag: Gpudiag, tmp_path: Path, earlier: bool) -> None:
    if earlier:
        (tmp_path / "run.db").write_bytes(EARLIER)
    with Recording(tmp_path) as recording:
        recording.tell("whole")
        for second in (["record", "-o", "run.db", "--", "touch", "ran"],
                       ["import", DATA / "format1.db.gz", "-o", recording.capture]):
            assert "another gpudiag is writing it" in gpudiag(*second, status=2, cwd=tmp_path).stderr
        recording.tell("whole")
        recording.finish()
    assert (names_in(tmp_path), kernels_in(recording.capture)) == (["run.db"], 2 * KERNELS)


def test_killed_collector_does_not_keep_the_name(gpudiag: Gpudiag, tmp_path: Path) -> None:
    with Recording(tmp_path) as recording:
        recording.tell("whole")
        recording.wait_for_kernels(KERNELS)
        recording.process.kill()
        recording.process.wait()
        gpudiag("import", DATA / "format1.db.gz", "--force", "-o", recording.capture)
        eventually(lambda: names_in(tmp_path) == ["run.db"])
        recording.finish(-signal.SIGKILL)
    assert kernels_in(recording.capture) == 39
