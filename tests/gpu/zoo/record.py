"""Runs the programs, and keeps each one's trace and its own step time in a folder."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from zoo.cases import ATTACH, CAPTURE, CUDA, NSYS, PROFILER, SAMPLE, Case

PLAIN = "plain"  # No recorder, and so no trace.
SUFFIXES = {CAPTURE: "db", PROFILER: "json", NSYS: "sqlite", SAMPLE: "sample.db", ATTACH: "attach.db"}
LIMIT_S = 180


def trace_name(case: Case, variant: str, kind: str) -> str:
    return f"{case.name}.{variant}.{SUFFIXES[kind]}"


def time_name(case: Case, variant: str, kind: str) -> str:
    return f"{case.name}.{variant}.{kind}.time"


class Run:
    """One program, started in `work`, where all names are relative so that traces hold no path."""

    def __init__(self, case: Case, variant: str, kind: str, work: Path, env: dict[str, str]) -> None:
        self.work, self.time_name, self.time = work, time_name(case, variant, kind), ""
        self.trace = "" if kind == PLAIN else trace_name(case, variant, kind)
        program = [*case.command.split(), variant]
        command = {
            PLAIN: [*program, "--turns"],
            PROFILER: [*program, "--turns", "--profile", self.trace] + ["--whole"] * case.whole,
            CAPTURE: ["gpudiag", "record", "-q", "-o", self.trace, "--", *program],
            SAMPLE: ["gpudiag", "record", "-q", "--sample", "-o", self.trace, "--", *program, "--seconds",
                     str(6 + case.queue_s)],
            ATTACH: [*program, "--turns", "--seconds", str(2 + case.queue_s)],
            NSYS: ["nsys", "profile", "-t", "cuda,nvtx,osrt", "--sample=none", "--cpuctxsw=none", "--export=sqlite",
                   "-o", self.trace.removesuffix(".sqlite"), *program],
        }[kind]
        self.attaches, self.env = kind == ATTACH, env
        self.log = work / f"{self.time_name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=work, env=env, text=True, stdin=subprocess.PIPE,
                                            stdout=subprocess.PIPE, stderr=log)
        self.watchdog = threading.Timer(LIMIT_S, self.process.terminate)
        self.watchdog.daemon = True
        self.watchdog.start()

    def read(self, start: str) -> str:
        assert self.process.stdout
        return next((line[line.index(start):] for line in self.process.stdout if start in line), "")

    def take_turn(self) -> None:
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)
        self.read_time()
        if self.attaches:
            with self.log.open("a") as log:
                subprocess.run(["gpudiag", "record", "-q", "--pid", str(self.process.pid), "--duration", "1.2s", "-o",
                                self.trace], cwd=self.work, env=self.env, stderr=log, check=False)
            self.read("done")

    def read_time(self) -> None:
        self.time = self.read('{"step_ns"')

    def release(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def keep(self, folder: Path) -> Optional[str]:
        """Waits for the end, and returns what went wrong."""
        assert self.process.stdout
        printed = self.process.stdout.read()
        status = self.process.wait()
        self.watchdog.cancel()
        if status != 0 or not self.time or not (self.work / self.trace).exists():
            return f"{self.time_name}: exit {status}\n{printed[-500:]}{self.log.read_text()[-1500:]}"
        if self.trace:
            shutil.move(self.work / self.trace, folder / self.trace)
        (folder / self.time_name).write_text(self.time)
        return None


def record(cases: Sequence[Case], kind: str, folder: Path, gpudiag: Path, nvcc: str = "nvcc",
           extra_env: Optional[dict[str, str]] = None, with_fixes: bool = True) -> list[str]:
    """Runs the cases that have this kind of trace, and returns the failures.

    Without an outside recorder, programs start up side by side and then run their loops in turn. gpudiag and nsys
    watch the whole GPU, so under them a program is alone from start to end.
    """
    env = {**os.environ, "OMP_NUM_THREADS": "4", "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **(extra_env or {})}
    env["PATH"] = os.pathsep.join([str(gpudiag.resolve().parent), str(Path(sys.executable).parent), env["PATH"]])
    jobs = [(case, variant) for case in cases if kind in (PLAIN, *case.kinds)
            for variant in case.variants[:None if with_fixes and kind not in (SAMPLE, ATTACH) else 1]]
    in_turns = kind in (PLAIN, PROFILER, ATTACH)
    together = min(len(os.sched_getaffinity(0)), 12) if in_turns else 1
    failures: list[str] = []
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(shutil.copytree(Path(__file__).parent / "programs", name, dirs_exist_ok=True))
        if env.pop("PYTHONDONTWRITEBYTECODE", None):  # Or each program may compile all of PyTorch's modules again.
            env.setdefault("PYTHONPYCACHEPREFIX", str(work / "bytecode"))
        if any(case.command.startswith(CUDA) for case, _ in jobs):
            subprocess.run([nvcc, "-arch=native", "-O2", "with_cuda.cu", "-o", "with_cuda"], cwd=work, check=True)
        for first in range(0, len(jobs), together):
            runs = [Run(case, variant, kind, work, env) for case, variant in jobs[first:first + together]]
            if in_turns:
                for run in [run for run in runs if run.read("ready")]:
                    run.take_turn()
            else:
                runs[0].read_time()
            for run in runs:
                run.release()
            for run in runs:
                failure = run.keep(folder)
                print(failure or f"{run.time_name}: {run.time.strip()}", file=sys.stderr, flush=True)
                failures += [failure] if failure else []
    return failures
