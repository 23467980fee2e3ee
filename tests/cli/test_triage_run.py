"""`triage -- CMD` around a stand-in for a CUDA program."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

import pytest

from made_up_machine import GPU, GPU_PORT, NVIDIA, MadeUpMachine
from support import Gpudiag

HERE = Path(__file__).parent
PROGRAM = [sys.executable, str(HERE / "stand_in_program.py")]
TRAPPING = "launch=_Z8trappingPi"
SPINNING = "launch=_Z8spinningPViy"
Triage = Callable[..., Any]


@pytest.fixture
def env(stand_in_driver: Path, tmp_path: Path) -> dict[str, str]:
    (tmp_path / "kmsg").touch()
    (tmp_path / "tmp").mkdir()
    return {"LD_LIBRARY_PATH": str(stand_in_driver), "GPUDIAG_KMSG": str(tmp_path / "kmsg"),
            "TMPDIR": str(tmp_path / "tmp")}


@pytest.fixture
def triage(gpudiag: Gpudiag, env: dict[str, str]) -> Triage:
    def run(*actions: str, options: tuple[object, ...] = (), status: int = 1) -> Any:
        return gpudiag.json("triage", *options, "--", *PROGRAM, *actions, env=env, status=status)
    return run


def xid(code: int, address: str = "0000:00:06") -> str:
    return f"log=NVRM: Xid (PCI:{address}): {code}, pid=1, name=app"


def test_fault_comes_with_the_calls_around_its_launch(triage: Triage, env: dict[str, str]) -> None:
    report = triage("copy=4096", "launch=_Z7preparePi", TRAPPING, "launch=_Z9bystanderPi=1=50",
                    "say=noise", "dump=trap")
    assert [(call["number"], call["kernel"] or call["function"], call["culprit"]) for call in report["last_calls"]] == [
        (1, "cuMemcpyHtoDAsync", False), (2, "prepare(int*)", False), (3, "trapping(int*)", True),
        (4, "bystander(int*)", False), (5, "bystander(int*)", False), (53, "bystander(int*)", False)]
    assert (report["last_calls"][0]["bytes"], report["last_calls"][2]["block_size"]) == (4096, [64, 1, 1])
    assert (report["blame"], report["events"], report["exit_status"]) == ("program", [], 134)
    assert os.listdir(env["TMPDIR"]) == []


@pytest.mark.parametrize("actions, culprits", [
    ([TRAPPING, TRAPPING], []),
    ([TRAPPING, "sync", TRAPPING], [3]),
    ([TRAPPING, TRAPPING + "=7"], [1]),
    (["launch=_Z7preparePi=2=5000", TRAPPING], [5001]),
])
def test_launch_is_marked_only_if_it_can_be_told_apart(triage: Triage, actions: list[str], culprits: list[int]) -> None:
    calls = triage(*actions, "dump=trap")["last_calls"]
    assert [call["number"] for call in calls if call["culprit"]] == culprits


def test_calls_of_a_linked_program_are_logged(gpudiag: Gpudiag, stand_in_driver: Path, env: dict[str, str],
                                              tmp_path: Path) -> None:
    subprocess.run(["cc", "-x", "c", "-", "-o", tmp_path / "app", f"-L{stand_in_driver}", "-l:libcuda.so.1"],
                   check=True, input=b"int cuCtxSynchronize(void); int main(void) { return cuCtxSynchronize(); }")
    report = gpudiag.json("triage", "--", tmp_path / "app", env=env)
    assert [(call["function"], call["result"]) for call in report["last_calls"]] == [("cuCtxSynchronize", 0)]


@pytest.mark.parametrize("event, blame", [
    (xid(43), "program"), (xid(13), "program"), (xid(48), "hardware"), (xid(79), "hardware"),
    (xid(119), "unknown"), (xid(79, "0000:81:00"), "program"),
])
def test_xid_on_the_same_gpu_moves_the_blame(triage: Triage, event: str, blame: str) -> None:
    report = triage("sleep=0.2", TRAPPING, event, "dump=read")
    assert report["blame"] == blame
    assert [entry["kind"] for entry in report["events"]] == ["xid"]


def test_fault_of_another_program_is_not_shown_for_a_healthy_one(triage: Triage) -> None:
    assert triage("sleep=0.2", TRAPPING, xid(31), "sleep=0.3", status=0)["events"] == []


def test_gpu_that_left_the_bus_is_hardware_even_without_a_dump(triage: Triage) -> None:
    report = triage("sleep=0.2", TRAPPING, xid(79), "sync=719")
    assert (report["outcome"], report["fault"], report["blame"]) == ("fault", None, "hardware")


def test_fault_without_a_dump_is_not_passed_as_success(triage: Triage) -> None:
    report = triage(TRAPPING, "sync=700")
    assert (report["outcome"], report["blame"], report["exit_status"]) == ("fault", "unknown", 0)
    assert "cuCtxSynchronize returned CUDA error 700" in report["summary"]


def test_unreadable_kernel_log_is_not_a_clean_one(triage: Triage, env: dict[str, str]) -> None:
    env["GPUDIAG_KMSG"] += ".absent"
    report = triage("dump=trap")
    assert report["events"] is None and "not checked" in report["reason"]


def test_a_link_change_does_not_stand_in_for_the_kernel_log(gpudiag: Gpudiag, env: dict[str, str],
                                                            tmp_path: Path) -> None:
    machine = MadeUpMachine(tmp_path)
    env |= {"GPUDIAG_SYSFS": str(machine.sysfs), "GPUDIAG_KMSG": str(tmp_path / "absent")}
    widths = [machine.path_of(address) / "current_link_width" for address in (GPU_PORT, GPU)]
    narrow = 'for n in 8 4 2; do sleep 1; echo $n | tee "$1" > "$2"; done; shift 2; exec "$@"'
    report = gpudiag.json("triage", "--", "sh", "-c", narrow, "sh", *widths, *PROGRAM, "dump=trap", env=env, status=1)
    assert {event["kind"] for event in report["events"]} == {"link-change"}
    assert "hardware errors were not checked" in report["reason"]


def test_xid_is_not_decisive_where_gpus_differ_only_in_their_domain(triage: Triage, env: dict[str, str],
                                                                    tmp_path: Path) -> None:
    machine = MadeUpMachine(tmp_path)
    env["GPUDIAG_SYSFS"] = str(machine.sysfs)
    blames = []
    for domain in ("0001", "0002"):
        machine.add_device(f"{domain}:00:06.0", None, NVIDIA, 0x030200, 16, "nvidia")
        blames.append(triage("sleep=1.5", TRAPPING, xid(48, "0001:00:06"), "dump=read")["blame"])
    assert blames == ["hardware", "unknown"]


def test_unreadable_dump_is_kept(triage: Triage) -> None:
    report = triage("dump=trap=5000")
    assert (report["outcome"], report["blame"]) == ("fault", "unknown")
    assert Path(report["cores"][0]).stat().st_size == 5000


def test_saved_dump_can_be_read_again(triage: Triage, gpudiag: Gpudiag, tmp_path: Path) -> None:
    [core] = triage("dump=assert", options=("--save-cores", tmp_path / "cores"))["cores"]
    assert list((tmp_path / "cores").iterdir()) == [Path(core)]
    assert gpudiag.json("triage", "--core", core, status=1)["fault"]["exception"] == "assert"


def test_hang_shows_the_kernel_and_what_the_host_waits_in(triage: Triage) -> None:
    report = triage("listen=spin", SPINNING, "sync=0=60", options=("--hang-timeout", 2))
    assert (report["outcome"], report["blame"], report["exit_status"]) == ("hang", "program", None)
    assert (report["running_kernels"][0]["threads"], report["events"]) == (128, [])
    assert [threads["blocked_in"] for threads in report["host_threads"]][0] == "cuCtxSynchronize"
    assert [(call["culprit"], call["result"]) for call in report["last_calls"]] == [(True, 0), (False, None)]


def test_program_that_keeps_launching_has_not_hung(triage: Triage) -> None:
    report = triage(*[SPINNING, "sleep=0.3"] * 9, options=("--hang-timeout", 2), status=0)
    assert (report["outcome"], report["blame"]) == ("exited", "none")


def test_driver_that_never_answers_is_given_up_on(triage: Triage) -> None:
    report = triage("listen", "sync=0=60", options=("--hang-timeout", 2, "--dump-timeout", 0.2))
    assert report["blame"] == "unknown" and "wrote no core dump" in report["summary"]
    assert not Path(f"/proc/{report['host_threads'][0]['pid']}").exists()


def test_ctrl_c_reaches_triage_but_not_the_workers(gpudiag: Gpudiag, env: dict[str, str]) -> None:
    command = [gpudiag.path, "triage", "--", "sh", "-c", '"$@" & "$@"; wait', "sh",
               *PROGRAM, "listen=spin", SPINNING, "say=ready", "sync=0=60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True,
                          env={**os.environ, **env}) as process:
        assert process.stdout is not None and process.stdout.read(12).count("ready") == 2
        os.killpg(process.pid, signal.SIGINT)
        text = process.stdout.read()  # Ends only when every process has.
    assert process.returncode == 1
    assert text.count("128 threads of spinning") == 2 and text.count("<- running") == 2


def test_child_of_a_dumped_process_is_ended_too(gpudiag: Gpudiag, env: dict[str, str]) -> None:
    # The child holds the output open, so the run would time out if it lived on.
    report = gpudiag.json("triage", "--hang-timeout", 2, "--", "sh", "-c", 'sleep 60 & exec "$@"', "sh",
                          *PROGRAM, "listen=spin", "sync=0=60", env=env, status=1, timeout=30)
    assert "sleep" in [threads["name"] for threads in report["host_threads"]]


def test_hang_without_cuda_is_put_on_the_host(gpudiag: Gpudiag, env: dict[str, str]) -> None:
    report = gpudiag.json("triage", "--hang-timeout", 0.5, "--", "sleep", 60, env=env, status=1)
    assert "on the host" in report["summary"] and "nanosleep" in report["host_threads"][0]["blocked_in"]


def test_thread_that_is_stuck_in_the_kernel_is_not_blamed_on_the_program(gpudiag: Gpudiag, env: dict[str, str],
                                                                         tmp_path: Path) -> None:
    # The parent cannot be interrupted until its child has opened the pipe, which nobody writes to.
    os.mkfifo(tmp_path / "pipe")
    spawn = "import os; os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', 0, 0)])"
    report = gpudiag.json("triage", "--hang-timeout", 2, "--", sys.executable, "-c", spawn, env=env, status=1,
                          cwd=tmp_path)
    assert (report["host_threads"][0]["backtrace"], report["blame"]) == ([], "unknown")


def test_wait_in_the_driver_is_seen_without_the_name_of_the_call(gpudiag: Gpudiag, env: dict[str, str],
                                                                 tmp_path: Path) -> None:
    subprocess.run(["cc", "-shared", "-fPIC", "-s", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"], check=True,
                   input=b"int pause(void); __attribute__((constructor)) static void wait(void) { pause(); }")
    report = gpudiag.json("triage", "--hang-timeout", 1, "--", "env", f"LD_PRELOAD={tmp_path}/libcuda.so.1", "true",
                          env=env, status=1)
    assert (report["host_threads"][0]["blocked_in"], report["blame"]) == ("libcuda.so.1", "unknown")


def test_program_keeps_its_input_and_output(gpudiag: Gpudiag, env: dict[str, str]) -> None:
    text = gpudiag("triage", "--", "cat", input="hello\n", env=env).stdout
    assert text.startswith("hello\nThe program ended normally")
    assert gpudiag.json("triage", "--", "sh", "-c", "exit 7", env=env, status=1)["exit_status"] == 7


@pytest.mark.parametrize("arguments, message", [
    ([], "either a program or --core"),
    (["--core", "x", "--", "true"], "either a program or --core"),
    (["--core", "absent"], "No such file"),
    (["--", "./absent"], "cannot run ./absent"),
    (["--hang-timeout", "soon", "--", "true"], "soon"),
    (["--with-memory", "--", "true"], "needs --save-cores"),
    (["--save-cores", "/dev/null/x", "--", "true"], "cannot create"),
])
def test_bad_usage(gpudiag: Gpudiag, arguments: list[str], message: str) -> None:
    assert message in gpudiag("triage", *arguments, status=2).stderr
