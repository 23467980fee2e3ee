"""What recording costs a program on a GPU, beside Nsight Systems and torch.profiler."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Optional

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import BUILD  # noqa: E402
from turns import Contender, slowdown, take_turns  # noqa: E402
from workloads import PROGRAMS, WORKLOAD, has_gpu, nsys_environment  # noqa: E402

GPUDIAG = BUILD / "bin" / "gpudiag"


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nsys_env = nsys_environment()
        self.missed = False

    def gpudiag(self, *options: str, name: str = "run") -> list[object]:
        return [GPUDIAG, "record", "--quiet", "--no-probe", *options, "-o", self.folder / f"{name}.db", "--"]

    def nsys(self) -> list[object]:
        return ["nsys", "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true",
                "-o", self.folder / "run"]

    def run(self, *command: object) -> str:
        env = {**os.environ, **(self.nsys_env or {})} if command[0] == "nsys" else None
        # Each takes seconds. One that hangs is ended with its children, and named with status 124.
        bounded = ["timeout", "--kill-after=5", "120", *map(str, command)]
        return subprocess.run(bounded, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              check=True).stdout

    def workload(self, prefix: list[object], scenario: str) -> Any:
        lines = self.run(*prefix, WORKLOAD, *scenario.split()).splitlines()
        return json.loads(next(line[line.index("{"):] for line in lines if '{"kernels"' in line))

    def show(self, work: str, figures: str, met: Optional[bool]) -> None:
        self.missed |= met is False
        verdict = "no peer to compare with" if met is None else "target met" if met else "TARGET MISSED"
        print(f"{work}: {figures} ({verdict})", flush=True)

    def gpu_bound(self) -> None:
        """What CUPTI adds to a kernel differs between processes, so each figure is the median of several."""
        def loops_s(prefix: list[object]) -> list[float]:
            return sorted(self.workload(prefix, "burst count=40000 kernel_us=20")["loop_s"] for _ in range(7))

        def added(times_s: list[float]) -> str:
            least, middle, most = (time_s / plain - 1 for time_s in times_s[::3])
            return f"{middle:+.1%} ({least:+.1%} to {most:+.1%})"

        plain, ours = statistics.median(loops_s([])), loops_s(self.gpudiag())
        figures = f"{plain / 0.04:.2f} us a kernel; gpudiag {added(ours)}"
        if self.nsys_env:
            figures += f", nsys {added(loops_s(self.nsys()))}"
        self.show("GPU-bound", figures, statistics.median(ours) <= 1.01 * plain)

    def tiny_kernels(self) -> None:
        scenario = "burst count=1000000"
        plain, ours = self.workload([], scenario), self.workload(self.gpudiag(), scenario)
        report = json.loads(self.run(GPUDIAG, "report", "--json", self.folder / "run.db"))
        dropped = ours["kernels"] - report["launches"]["matched"]
        added_us = ours["loop_s"] - plain["loop_s"]
        figures = f"{plain['loop_s']:.2f} us a launch; gpudiag {added_us:+.2f} us, {dropped} dropped"
        met = None
        if self.nsys_env:
            peer_us = self.workload(self.nsys(), scenario)["loop_s"] - plain["loop_s"]
            figures += f"; nsys {peer_us:+.2f} us"
            met = added_us <= peer_us and dropped == 0
        self.show("1,000,000 tiny kernels", figures, met)
        added_mib = (ours["peak_rss_kib"] - plain["peak_rss_kib"]) / 1024
        self.show("Memory added to the program", f"{added_mib:.0f} MiB", added_mib < 64)

    def exit_to_report(self) -> None:
        scenario = "burst count=200000"
        end_s = self.workload([GPUDIAG, "record", "-o", self.folder / "run.db", "--"], scenario)["end_s"]
        summary_s = time.monotonic() - end_s
        self.run(GPUDIAG, "report", self.folder / "run.db")
        report_s = time.monotonic() - end_s
        figures = f"summary after {summary_s:.2f} s, full report after {report_s:.2f} s"
        if self.nsys_env:
            end_s = self.workload(self.nsys(), scenario)["end_s"]
            self.run("nsys", "stats", "--force-export=true", "-r", "cuda_kern_exec_sum", self.folder / "run.nsys-rep")
            figures += f"; nsys {time.monotonic() - end_s:.1f} s"
        self.show("From exit to report, 200,000 launches", figures, report_s < 1)

    def pytorch(self) -> None:
        if importlib.util.find_spec("torch") is None:
            print("PyTorch: skipped, since it is not installed")
            return
        steps = 10
        model: list[object] = [sys.executable, PROGRAMS / "torch_model.py", "--steps", steps, "--turns"]
        plain = [Contender("none", model) for _ in range(2)]
        ours = [Contender("gpudiag", self.gpudiag(name=f"run{copy}") + model) for copy in range(2)]
        peers = [Contender("torch.profiler", model + ["--profile", "-"])]
        if self.nsys_env:
            peers.append(Contender("nsys", self.nsys() + model, self.nsys_env))
        take_turns(plain + ours + peers, rounds=9)
        base_s = statistics.mean(copy.median_s for copy in plain)
        added = statistics.mean(copy.median_s for copy in ours) / base_s - 1
        figures = f"{base_s / steps * 1000:.1f} ms a step; gpudiag {added:+.0%}"
        figures += "".join(f", {peer.name} {peer.median_s / base_s - 1:+.0%}" for peer in peers)
        self.show("Launch-bound PyTorch", figures, added <= (min(peer.median_s for peer in peers) / base_s - 1) * 0.4)

    def host_samples(self) -> None:
        """Processes differ by more than the target, so each side has several."""
        if importlib.util.find_spec("torch") is None:
            print("Host samples: skipped, since PyTorch is not installed")
            return
        steps, copies = 60, 6
        program: list[object] = [sys.executable, PROGRAMS.parent / "zoo/programs/with_torch.py", "generate_one", steps,
                                 "mistaken", "--rounds"]
        plain = [Contender("none", program) for _ in range(2)]
        options_of: dict[str, list[str]] = {"on": [], "off": ["--no-host-samples"]}
        sides = [[Contender(name, self.gpudiag(*options, name=f"{name}{copy}") + program, freeze=True)
                  for copy in range(copies)] for name, options in options_of.items()]
        take_turns(plain + [contender for pair in zip(*sides) for contender in pair], rounds=12)
        base_s = statistics.mean(copy.median_s for copy in plain)
        on, off = (sorted(copy.median_s / base_s - 1 for copy in side) for side in sides)
        figures = f"{base_s / steps * 1000:.2f} ms a step" + "".join(
            f"; {name} {statistics.median(added):+.1%} ({added[0]:+.1%} to {added[-1]:+.1%})"
            for name, added in (("with", on), ("without", off)))
        self.show("Host samples, launch-bound decoding", figures,
                  statistics.median(on) - statistics.median(off) <= 0.02)

    def after_attach(self) -> None:
        """Processes differ by more than the target, so each is compared with itself, against one left alone."""
        core = max(os.sched_getaffinity(0))
        for work, scenario in (("tiny kernels", "burst count=50000"),
                               ("graphs of tiny kernels", "burst count=3000 graph=20"),
                               ("graphs of 5 us kernels", "burst count=500 graph=20 kernel_us=5")):
            program: list[object] = ["taskset", "-c", core, WORKLOAD, *scenario.split(), "turns=1"]
            ours, plain = Contender("attached", program), Contender("none", program)
            rounds = 12

            def attach_halfway(number: int) -> None:
                if number != rounds or ours.process is None:
                    return
                command = [GPUDIAG, "record", "-q", "--pid", ours.process.pid, "--duration", "1s", "-o",
                           self.folder / "run.db"]
                with subprocess.Popen(list(map(str, command))) as collector:
                    while collector.poll() is None:
                        ours.take_turn()
                        ours.seconds.pop()

            take_turns([ours, plain], 2 * rounds, before_round=attach_halfway)
            ratios = [1 + share for share in slowdown(ours, plain)]
            added = statistics.median(ratios[rounds:]) / statistics.median(ratios[:rounds]) - 1
            self.show(f"After an attach, {work}", f"{added:+.1%}", added <= 0.02)

    def sample(self) -> None:
        """A host's speed drifts by more than the target, so there are many turns, all on one core.

        Each turn is longer than the spacing of the windows, and so pays for at least its share of them. Long windows
        are rare, so the figure is that of all turns together.
        """
        core = max(os.sched_getaffinity(0))
        for work, scenario, copies, rounds in (("tiny kernels", "burst count=600000", 3, 5),
                                               ("20 us kernels", "burst count=70000 kernel_us=20", 1, 3),
                                               ("graph replays", "burst count=10000 graph=20 kernel_us=5", 1, 3)):
            program: list[object] = ["taskset", "-c", core, WORKLOAD, *scenario.split(), "turns=1"]
            pairs = [(Contender("sample", self.gpudiag("--sample", name=f"run{copy}") + program, freeze=True),
                      Contender("none", program)) for copy in range(copies)]
            take_turns([contender for pair in pairs for contender in pair], rounds)
            added = [share for pair in pairs for share in slowdown(*pair)]
            low, _, high = statistics.quantiles(added, method="inclusive")
            mean = statistics.mean(added)
            self.show(f"--sample, {work}", f"{mean:+.1%} (quartiles of {len(added)} turns: {low:+.1%}, {high:+.1%})",
                      mean <= 0.02)


def main() -> int:
    parts = ["gpu_bound", "tiny_kernels", "exit_to_report", "sample", "pytorch", "host_samples", "after_attach"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    chosen = parser.parse_args().only or parts
    if not has_gpu():
        print("skipped: needs an NVIDIA GPU")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in chosen:
            getattr(bench, part)()
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
