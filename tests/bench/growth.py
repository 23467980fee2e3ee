"""How time and memory grow along each axis of the input: at a usual size, and at ten times that.

Exits with 1 if ten times the input costs more than n log n allows. Times are CPU time, the least of several runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from grown_inputs import (JOINS_BY_TIME, join_by_time, queries_of_manual, write_capture,  # noqa: E402
                          write_loading_threads, write_long_steps, write_lspci, write_rank_files,
                          write_rocprof_processes, write_split_model)
from support import BUILD, ROOT  # noqa: E402

# n log n gives 13 to 20 at these sizes, and a square 100.
MOST_GROWTH = 20
LEAST_CPU_S = 0.02  # Shorter times are too coarse to divide by.
Commands = dict[str, list[object]]


def analyses(source: Path, host_spans: bool = True) -> Commands:
    out = source.with_name("out")
    return {"report": ["report", source], "report --json": ["report", "--json", source],
            "report --html": ["report", source, "--force", "--html", out], "diff": ["diff", source, source],
            **{f"--flamegraph by {weight}": ["export", source, "--flamegraph", "--weight", weight, "--force", "-o", out]
               for weight in ("gpu", "delay", "idle") if host_spans or weight != "idle"},
            **{f"query {view}": ["query", source, f"SELECT count(*) FROM {view}"] for view in ("steps", "host_spans")},
            **queries(source)}


def queries(source: Path) -> Commands:
    return {f"SQL: {title}": ["query", source, sql] for title, sql in queries_of_manual().items()}


def joins(source: Path) -> Commands:
    return {f"SQL: {join[1]} within {join[0]}": ["query", source, join_by_time(*join)] for join in JOINS_BY_TIME}


def recording(folder: Path, processes: int) -> Commands:
    script = f'yes whole | head -n {processes} | PYTHONPATH="$1/tests" "$2" -B "$1/tests/cli/replaying_program.py"'
    return {"record": ["record", "--no-probe", "-o", folder / "out.db", "--", "sh", "-c", script, "sh", ROOT,
                       sys.executable]}


@dataclass
class Axis:
    unit: str
    usual: int
    commands: Callable[[Path, int], Commands]


AXES = {
    "processes": Axis("processes of 10,000 launches on one GPU", 10,
                      lambda folder, n: analyses(write_capture(folder / "in.db", n, 10_000, True, False))),
    "short-processes": Axis("processes of 50 launches on one GPU", 1000,
                            lambda folder, n: analyses(write_capture(folder / "in.db", n, 50, True, False))),
    "gpus": Axis("GPUs of 50 launches in one process", 1000,
                 lambda folder, n: analyses(write_capture(folder / "in.db", n, 50, False, True))),
    "ranks": Axis("rank files of 200 launches", 200,
                  lambda folder, n: analyses(write_rank_files(folder / "ranks", n, 20))),
    "ranges": Axis("ranges of 10 launches", 3000,
                   lambda folder, n: queries(write_capture(folder / "in.db", 1, 10 * n, False, False))),
    "joins": Axis("steps of 10 launches", 3000,
                  lambda folder, n: joins(write_capture(folder / "in.db", 1, 10 * n, False, False))),
    "threads": Axis("threads that each load a module", 2000,
                    lambda folder, n: analyses(write_loading_threads(folder / "in.sqlite", n), host_spans=False)),
    "long-steps": Axis("different kernels in each of 5 unmarked steps", 1500,
                       lambda folder, n: analyses(write_long_steps(folder / "in.json", n), host_spans=False)),
    "modules": Axis("GPUs with an nn.Module each, for 10 steps", 300,
                    lambda folder, n: analyses(write_split_model(folder / "in.json", n))),
    "rocprof": Axis("processes of 10 launches in one rocprofv3 file", 600,
                    lambda folder, n: analyses(write_rocprof_processes(folder / "in.json", n), host_spans=False)),
    "record": Axis("recorded processes of 503 launches", 20, recording),
    "doctor": Axis("GPUs in lspci", 250, lambda folder, n: {"doctor": ["doctor", write_lspci(folder / "lspci", n)]}),
}


def cost(words: list[object], repeats: int) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as errors, subprocess.Popen(
                [str(BUILD / "bin/gpudiag"), *map(str, words)], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
            if os.waitstatus_to_exitcode(status) not in (0, 1):
                errors.seek(0)
                sys.exit(f"gpudiag {words[0]} failed: {errors.read().decode()}")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def write_input(axis: str, folder: str, size: int) -> Commands:
    return AXES[axis].commands(Path(folder), size)


def measure(axis: str, usual: int, repeats: int) -> bool:
    print(f"{usual:,} and {10 * usual:,} {AXES[axis].unit}", flush=True)
    met = True
    with tempfile.TemporaryDirectory() as small_folder, tempfile.TemporaryDirectory() as large_folder:
        # A command's peak memory is at least that of the process that starts it, so another one writes the inputs.
        with ProcessPoolExecutor(1) as writer:
            small, large = writer.map(write_input, (axis, axis), (small_folder, large_folder), (usual, 10 * usual))
        for name in small:
            (small_s, small_mib), (large_s, large_mib) = cost(small[name], repeats), cost(large[name], repeats)
            times = large_s / max(small_s, LEAST_CPU_S), large_mib / small_mib
            met &= max(times) <= MOST_GROWTH
            print(f"{'ok    ' if max(times) <= MOST_GROWTH else 'MISSED'} {name[:40]:40} {small_s:5.2f} to "
                  f"{large_s:5.2f} s ({times[0]:4.1f} times), {small_mib:3.0f} to {large_mib:3.0f} MiB "
                  f"({times[1]:.1f} times)", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axes", choices=list(AXES), nargs="+", default=list(AXES))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this")
    options = parser.parse_args()
    met = True
    for name in options.axes:
        if name == "record" and not (ROOT / "tests/cli").is_dir():
            print("skipped record: its stand-in program is only in the source tree")
        else:
            met &= measure(name, max(AXES[name].usual // options.shrink, 1), options.repeats)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
