"""`debug` against transcripts from an H100, against a real debugger on host code, and against broken debuggers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

import pytest

from debug_cases import CASES, Debug, at
from support import DATA, Gpudiag

HOST_PROGRAM = r"""#include <stdio.h>
#include <unistd.h>
int total; enum { OFF, ON } off = OFF, on = ON;
int main(int count, char** words) {
  int value = 5;
  total = value + 1;
  for (int i = 1; i < count; ++i) printf("[%s]\n", words[i]);
  for (int c; (c = getchar()) != EOF;) putchar(c);
  fflush(stdout);
  while (count == 2) pause();
  return 9;
}
"""


def script(folder: Path, body: str) -> Path:
    path = folder / "cuda-gdb"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def replayer(tmp_path: Path) -> Path:
    return script(tmp_path, f"exec '{sys.executable}' '{Path(__file__).with_name('replay_debugger.py')}'")


@pytest.fixture(scope="module")
def host(gpudiag: Gpudiag, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., list[str]]:
    """The words that debug a C program. On host code, GDB does what cuda-gdb does."""
    debugger = shutil.which("cuda-gdb") or shutil.which("gdb")
    if debugger is None:
        pytest.skip("needs cuda-gdb or gdb")
    folder = tmp_path_factory.mktemp("host program")
    (folder / "my app.c").write_text(HOST_PROGRAM)
    subprocess.run(["cc", "-g", "my app.c", "-o", "my app"], check=True, cwd=folder)
    return lambda *options: ["--cuda-gdb", debugger, *map(str, options), "--", str(folder / "my app")]


@pytest.mark.parametrize("case", CASES)
def test_replayed_session(gpudiag: Gpudiag, replayer: Path, case: Callable[[Debug], None]) -> None:
    def debug(command: list[str], *options: object, status: int = 0) -> Any:
        return gpudiag.json("debug", "--cuda-gdb", replayer, "--timeout", 10, *options, "--", "true", *command[1:],
                            status=status, env={"REPLAY": str(DATA / f"debug/{case.__name__}.mi.gz")})
    case(debug)


def test_text_shows_the_warp_and_then_only_what_a_step_changed(gpudiag: Gpudiag, replayer: Path) -> None:
    text = gpudiag("debug", "--cuda-gdb", replayer, *at("branch"), "--block", 1, "--thread", 37, "--step", 2,
                   "--", "true", env={"REPLAY": str(DATA / "debug/chosen_lane.mi.gz")}).stdout
    stop, step = text.split("\n\n")[:2]
    assert "in block (1,0,0), thread (37,0,0)" in stop and "index = 101" in stop
    assert "0x22222222: lanes 1,5,9,13,17,21,25,29" in stop and "0xdddddddd: lanes 0,2-4," in stop
    assert "value = 1313" in step and "index = 101" not in step


def test_program_gets_its_arguments_and_input_untouched(gpudiag: Gpudiag, host: Any) -> None:
    words = ["a b", "$(echo x)", "", "x\ny", ">z", "'", '"', "*", "\\", "--json"]
    result = gpudiag("debug", "--json", *host("--break", "my app.c:6", "--finish"), *words, input="^done\n",
                     env={"SHELL": "/bin/false"})
    assert result.stderr == "".join(f"[{word}]\n" for word in words) + "^done\n"
    assert json.loads(result.stdout)["exit_status"] == 9


def test_expressions_stay_expressions(gpudiag: Gpudiag, host: Any) -> None:
    odd = ['value" -gdb-exit "', "shell true", "pause()", "value\\"]
    prints = [f"--print={expression}" for expression in [*odd, "value == 5", '"a\\"b"[1]']]
    [stop] = gpudiag.json("debug", *host("--break", "my app.c:6", *prints))["stops"]
    assert [entry["value"] for entry in stop["prints"]] == [None] * len(odd) + ["1", "34 '\"'"]


def test_watch_that_never_changes_is_a_failed_check(gpudiag: Gpudiag, host: Any) -> None:
    report = gpudiag.json("debug", *host("--break", "my app.c:6", "--watch", "value", "--step", 2), status=1)
    assert report["outcome"] == "unchanged"


@pytest.mark.parametrize("option", ["--if", "--watch"])
def test_unknown_name_is_an_error(gpudiag: Gpudiag, host: Any, option: str) -> None:
    assert "No symbol" in gpudiag("debug", *host("--break", "my app.c:6", option, "absent"), status=2).stderr


@pytest.mark.parametrize("condition, stops", [("off", 0), ("on", 1), ("-value", 1), ("value - 5", 0)])
def test_condition_is_true_unless_zero(gpudiag: Gpudiag, host: Any, condition: str, stops: int) -> None:
    report = gpudiag.json("debug", *host("--break", "my app.c:6", f"--if={condition}"), status=None)
    assert len(report["stops"]) == stops


def test_unknown_file_is_never_reached(gpudiag: Gpudiag, host: Any) -> None:
    report = gpudiag.json("debug", *host("--break", 'other" -t.cu:6'), status=1)
    assert (report["outcome"], report["exit_status"]) == ("not-reached", 9)


def test_prompt_takes_commands(gpudiag: Gpudiag, host: Any) -> None:
    text = gpudiag("debug", *host("--break", "my app.c:6", "-i"), input="next\nbogus\nprint total").stdout
    assert "$1 = 6" in text and "Undefined command" in text


def test_timeout_shows_where_the_program_is(gpudiag: Gpudiag, host: Any) -> None:
    report = gpudiag.json("debug", *host("--break", "my app.c:11", "--timeout", 4), "wait", status=1)
    assert (report["outcome"], report["stops"][0]["backtrace"][-1]["line"]) == ("timeout", 10)


def test_ctrl_c_shows_where_the_program_is_and_ends_it(gpudiag: Gpudiag, host: Any) -> None:
    with subprocess.Popen([gpudiag.path, "debug", *host("--break", "my app.c:11"), "wait"], text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout is not None and process.stdout.readline() == "[wait]\n"
        os.killpg(process.pid, signal.SIGINT)
        assert "Interrupted at" in process.stdout.read()  # Ends only when the program has.
    assert process.returncode == 1


@pytest.mark.parametrize("body, message", [
    ("exec sleep 60", "did not answer -gdb-set within"),
    ("yes '~\"chatter\"'", "did not answer -gdb-set within"),
    ("echo 'libpython3.so: cannot open' >&2", "ended unexpectedly: libpython3.so: cannot open"),
    ("printf '1^done,a='; printf %01000d 0 | tr 0 '['; echo", "ended unexpectedly"),
])
def test_broken_debugger_is_a_clear_error(gpudiag: Gpudiag, tmp_path: Path, body: str, message: str) -> None:
    assert message in gpudiag("debug", "--cuda-gdb", script(tmp_path, body), "--timeout", 1, "--break", "a.cu:1",
                              "--", "true", status=2, timeout=20).stderr


@pytest.mark.skipif(Path("/usr/local/cuda/bin/cuda-gdb").exists(), reason="cuda-gdb is in its usual place")
def test_missing_debugger_is_a_clear_error(gpudiag: Gpudiag) -> None:
    result = gpudiag("debug", "--break", "a.cu:1", "--", "/bin/true", status=2,
                     env={"PATH": "", "CUDA_HOME": "", "CUDA_PATH": ""})
    assert "cannot find cuda-gdb" in result.stderr and "--cuda-gdb" in result.stderr


@pytest.mark.parametrize("options, message", [
    (["--break", "main"], "not FILE:LINE"),
    (["--break", "a.cu:0"], "not FILE:LINE"),
    (["--break", "a\n-gdb-exit\n.cu:1"], "not FILE:LINE"),
    (["--block", "1,2,3,4"], "--block takes"),
    (["--thread", "1 || 1"], "--thread takes"),
    (["--lane", "32"], "from 0 to 31"),
    (["--stops", "0"], "at least 1"),
    (["--print", "x\n-gdb-exit"], "control characters"),
    (["--print", '$_shell("true")'], "debugger's own"),
    (["--if", "index = 3"], "would change the program"),
    (["--watch", "x <<= 1"], "would change the program"),
    (["--print", "i++"], "would change the program"),
    (["--cuda-gdb", "/absent"], "No such file"),
])
def test_bad_usage(gpudiag: Gpudiag, options: list[str], message: str) -> None:
    assert message in gpudiag("debug", "--break", "a.cu:1", *options, "--", "true", status=2).stderr


def test_script_needs_its_interpreter(gpudiag: Gpudiag, replayer: Path) -> None:
    result = gpudiag("debug", "--cuda-gdb", replayer, "--break", "a.cu:1", "--", replayer, status=2)
    assert "name its interpreter" in result.stderr


def test_a_transcript_replaces_only_a_transcript(gpudiag: Gpudiag, tmp_path: Path) -> None:
    words = ["debug", "--cuda-gdb", script(tmp_path, "read line"), "-b", "a.cu:1", "--transcript", tmp_path / "out"]
    for _ in range(2):
        assert "cannot write" not in gpudiag(*words, "--", "true", status=2).stderr
        assert (tmp_path / "out").read_text().startswith("> ")
    shutil.copy("/bin/true", tmp_path / "out")
    assert "it is a program" in gpudiag(*words, "--", "true", status=2).stderr
    assert "it is also an input" in gpudiag(*words, "--force", "--", tmp_path / "out", status=2).stderr
