"""No slip on the command line, and no signal, costs a file or leaves one behind."""

import contextlib
import gzip
import os
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path
from typing import Any

import pytest

from made_up_machine import MadeUpMachine, eventually
from made_up_traces import kineto_with_launches
from recording import Recording, kernels_in
from replaying_program import KERNELS
from support import DATA, Gpudiag

CAPTURE = DATA / "format1.db.gz"
# Each writes `out`. Those that need hardware fail, and still write their JUnit file.
WRITERS = {
    "report": f"report {CAPTURE} --html out",
    "import": f"import {CAPTURE} -o out",
    "record": "record --no-probe -q -o out -- true",
    **{form: f"export {CAPTURE} --{form} -o out" for form in ("perfetto", "chrome", "csv", "flamegraph", "folded")},
    "view": f"export {CAPTURE} --csv --view launches -o out",
    "bundle": "bundle -o out",
    "log": "monitor -q -i 0.01 -n 1 --log out",
    "textfile": "monitor -q -i 0.01 -n 1 --textfile out",
    "linktest": "linktest --device ff:1f.7 --junit out",
    "retrain": "retrain --junit out",
    "margin": "margin --junit out",
    "doctor": "doctor --expect absent --junit out",
}
FOREIGN = {
    "a trace": b'{"schemaVersion": 1, "traceEvents": [{"ph": "X"}]}',
    "a program": b"#!/bin/sh\nexit 0\n",
    "a packed capture": CAPTURE.read_bytes(),
    "exists": b"[    1.0] NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n",
}


class Desk:
    """An empty folder, which is also TMPDIR, on a made-up machine."""

    def __init__(self, gpudiag: Gpudiag, parent: Path) -> None:
        self.gpudiag, self.folder = gpudiag, parent / "desk"
        self.out = self.folder / "out"
        self.folder.mkdir()
        self.env = {**MadeUpMachine(parent).env, "TMPDIR": str(self.folder)}

    def run(self, line: str, *first: str, status: Any = None, **options: Any) -> str:
        command, *words = line.split()
        return self.gpudiag(command, *first, *words, status=status, cwd=self.folder, env=self.env, **options).stderr

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture(name="desk")
def desk_fixture(gpudiag: Gpudiag, tmp_path: Path) -> Desk:
    return Desk(gpudiag, tmp_path)


@pytest.mark.parametrize("writer", WRITERS)
def test_only_force_replaces_what_another_wrote(desk: Desk, writer: str) -> None:
    for what, content in FOREIGN.items():
        desk.out.write_bytes(content)
        errors = desk.run(WRITERS[writer], status=2)
        assert what in errors and "--force" in errors
        assert (desk.out.read_bytes(), desk.names()) == (content, ["out"])
    assert "cannot write" not in desk.run(WRITERS[writer], "--force")
    assert desk.out.stat().st_size > 0 and FOREIGN["exists"] not in desk.out.read_bytes()


@pytest.mark.parametrize("writer", WRITERS)
def test_an_empty_file_and_earlier_output_are_replaced_through_a_link_in_the_same_mode(desk: Desk, writer: str) -> None:
    target = desk.folder / "target"
    target.touch(0o640)
    desk.out.symlink_to("target")
    for _ in range(2):
        os.utime(target, (0, 0))
        assert "cannot write" not in desk.run(WRITERS[writer])
        assert target.stat().st_mtime > 0 and target.stat().st_size > 0
        assert (stat.S_IMODE(target.stat().st_mode), desk.out.is_symlink()) == (0o640, True)
    assert desk.names() == ["out", "target"]


def test_every_option_that_writes_a_file_is_guarded(gpudiag: Gpudiag) -> None:
    for command in gpudiag.json("help")["commands"]:
        text = gpudiag(command["name"], "--help").stdout
        writes = any(f"{name} FILE" in text for name in ("--output", "--html", "--junit", "--log", "--transcript"))
        assert ("--force" in text) == writes, command["name"]


@pytest.mark.parametrize("line", ["report --html", "import -o", "export --chrome -o"])
def test_a_forgotten_name_does_not_cost_the_first_rank(desk: Desk, line: str) -> None:
    first, _ = (kineto_with_launches(3).write(desk.folder / f"rank{rank}.json") for rank in (0, 1))
    before = first.read_bytes()
    assert "name is missing after" in desk.run(f"{line} rank0.json rank1.json", status=2)
    assert first.read_bytes() == before


@pytest.mark.parametrize("line", ["import", "export --chrome"])
def test_a_forgotten_name_does_not_cost_a_rank_that_the_same_command_wrote(desk: Desk, line: str) -> None:
    for name in ("rank0", "rank1", "rank10"):
        desk.run(f"{line} {CAPTURE} -o {name}", status=0)
    before = (desk.folder / "rank0").read_bytes()
    assert "it is numbered like rank1" in desk.run(f"{line} -o rank0 rank1 rank10", status=2)
    assert (desk.folder / "rank0").read_bytes() == before
    for meant in ("-o all rank1 rank10", "-o all rank1 rank10", "rank1 -o rank0", "--force -o rank0 rank1"):
        desk.run(f"{line} {meant}", status=0)


def test_an_export_into_the_folder_of_its_traces_is_not_read_back(desk: Desk) -> None:
    kineto_with_launches(3).write(desk.folder / "rank0.json")
    for _ in range(2):
        desk.run("export . --chrome -o all.json", status=0)
        assert desk.gpudiag.json("report", desk.folder)["kernels"]["count"] == 3
    (desk.folder / "rank0.json").unlink()
    assert desk.gpudiag.json("report", desk.folder)["kernels"]["count"] == 3


@pytest.mark.parametrize("writer,start", [("log", '{"'), ("linktest", "<?xml"), ("doctor", "<?xml"),
                                          ("textfile", "# HELP"), ("report", "<!DOCTYPE"), ("csv", "kind,")])
def test_a_dash_is_standard_output_and_never_a_file(desk: Desk, writer: str, start: str) -> None:
    (desk.folder / "-").write_text("kept")
    words = ["-" if word == "out" else word for word in WRITERS[writer].split()]
    assert start in desk.gpudiag(*words, status=None, cwd=desk.folder, env=desk.env).stdout
    assert ((desk.folder / "-").read_text(), desk.names()) == ("kept", ["-"])


def test_a_missing_name_is_said(desk: Desk) -> None:
    assert "--json is an option" in desk.run(f"report {CAPTURE} --html --json", status=2)
    assert "the name after --html is empty" in desk.run(f"report {CAPTURE}", "--html", "", status=0)
    assert desk.names() == []


@pytest.mark.parametrize("line", ["monitor -i 0", "linktest --expect nonsense"])
def test_bad_usage_does_not_cost_the_file_that_force_would_replace(desk: Desk, line: str) -> None:
    desk.out.write_text("kept")
    desk.run(f"{line} --log out --force", status=2)
    assert desk.out.read_text() == "kept"


def test_the_program_is_not_replaced_by_its_recording(desk: Desk) -> None:
    shutil.copy("/bin/true", desk.folder / "app")
    assert "it is also an input" in desk.run("record -o app -- ./app", status=2)
    assert "it is a program" in desk.run("record -o app -- true", status=2)
    assert (desk.folder / "app").read_bytes() == Path("/bin/true").read_bytes()


@pytest.mark.parametrize("first,second", [("record", "import"), ("import", "record"), ("record", "report"),
                                          ("log", "textfile"), ("chrome", "import"), ("bundle", "csv")])
def test_another_commands_output_is_not_replaced(desk: Desk, first: str, second: str) -> None:
    desk.run(WRITERS[first])
    before = desk.out.read_bytes()
    assert "--force" in desk.run(WRITERS[second], status=2)
    assert desk.out.read_bytes() == before


def test_a_recording_of_the_first_release_is_known_as_one(desk: Desk) -> None:
    desk.out.write_bytes(gzip.decompress(CAPTURE.read_bytes()))
    assert "it is a recording" in desk.run(WRITERS["import"], status=2)
    desk.run(WRITERS["record"], status=0)


@pytest.mark.parametrize("line,cause", [
    ("import out -o ./out", "also an input"), ("doctor --expect out --junit out", "also an input"),
    ("margin out --html out", "also an input"), ("margin --html new --junit ./new", "name the same file"),
    ("record -o out -- ./out", "also an input"), ("record -o out -- sh out", "also an input"),
    (f"report {CAPTURE} --link out --html out", "also an input"),
    ("doctor --expect absent --junit out .", "also an input"),
    ("monitor --log new --textfile ./new", "name the same file")])
def test_force_does_not_allow_one_file_in_two_roles(desk: Desk, line: str, cause: str) -> None:
    desk.out.write_text("kept")
    assert cause in desk.run(line, "--force", status=2)
    assert (desk.out.read_text(), desk.names()) == ("kept", ["out"])


@pytest.mark.parametrize("earlier", [False, True])
def test_nothing_replaces_a_live_capture(desk: Desk, earlier: bool) -> None:
    if earlier:
        (desk.folder / "run.db").touch()
    with Recording(desk.folder) as recording:
        recording.tell("whole")
        recording.wait_for_kernels(KERNELS)
        desk.out.symlink_to(next(desk.folder.glob("run.db.partial-??????")) if earlier else "run.db")
        for line in WRITERS.values():
            assert "another gpudiag is writing it" in desk.run(line, "--force", status=2)
        recording.tell("whole")
        recording.finish()
    assert kernels_in(recording.capture) == 2 * KERNELS


def test_nothing_replaces_a_live_log(desk: Desk) -> None:
    with subprocess.Popen([desk.gpudiag.path, "monitor", "-q", "--log", "out"], cwd=desk.folder,
                          env=os.environ | desk.env) as monitor:
        try:
            eventually(lambda: desk.out.exists() and desk.out.stat().st_size > 0)
            for writer in ("csv", "record", "log"):
                assert "is writing it" in desk.run(WRITERS[writer], "--force", status=2)
        finally:
            monitor.terminate()


def test_a_recording_that_began_meanwhile_is_not_replaced(desk: Desk) -> None:
    with subprocess.Popen([desk.gpudiag.path, "export", "-", "--csv", "-o", "run.db"], cwd=desk.folder,
                          stdin=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        assert export.stdin
        # More than a pipe holds, so the export has begun to read when this returns.
        export.stdin.write(gzip.decompress(CAPTURE.read_bytes()))
        with Recording(desk.folder) as recording:
            recording.tell("whole")
            assert b"another gpudiag is writing it" in export.communicate()[1]
            recording.finish()
    assert (desk.names(), kernels_in(recording.capture)) == (["run.db"], KERNELS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
@pytest.mark.parametrize("line", ["report -", "export - --chrome -o out"])
def test_a_signal_leaves_no_unpacked_copy(desk: Desk, line: str, number: int) -> None:
    with subprocess.Popen([desk.gpudiag.path, *line.split()], cwd=desk.folder, env=os.environ | desk.env,
                          stdin=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert process.stdin
        process.stdin.write(gzip.decompress(CAPTURE.read_bytes()))
        eventually(lambda: list(desk.folder.glob("gpudiag-*/input.sqlite")))
        process.send_signal(number)
        assert process.wait(60) == -number
    assert desk.names() == []


@pytest.mark.parametrize("line", ["import ../long.json -o out", "export ../long.json --chrome -o out"])
def test_a_signal_leaves_no_half_written_output(desk: Desk, line: str) -> None:
    kineto_with_launches(20_000).write(desk.folder.parent / "long.json")
    with subprocess.Popen([desk.gpudiag.path, *line.split()], cwd=desk.folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not has_begun_to_write(desk):
            pass
        process.terminate()
    assert desk.names() in ([], ["out"]) and (process.returncode == 0) <= desk.out.exists()


def has_begun_to_write(desk: Desk) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any(path.stat().st_size > 0 for path in desk.folder.glob("out.partial-??????"))
    return False


@pytest.mark.parametrize("line", ["import ../long.json -o out", "export ../long.json --chrome -o out",
                                  "report ../long.json --html out", f"report {CAPTURE}"])
def test_a_limit_on_file_size_is_an_error_that_leaves_nothing(desk: Desk, line: str) -> None:
    kineto_with_launches(300).write(desk.folder.parent / "long.json")
    errors = desk.run(line, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert "File too large" in errors
    assert desk.names() == []
