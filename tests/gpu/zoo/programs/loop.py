"""The command line and the timed loop that the Python programs share."""

import argparse
import gc
import itertools
import json
import sys
import time
from collections.abc import Sequence
from typing import Callable

Step = Callable[[int], object]
Program = Callable[[bool], Step]  # Starts up, with the fix or without it.


def options(programs: Sequence[Program]) -> argparse.ArgumentParser:
    by_name = {program.__name__: program for program in programs}
    parser = argparse.ArgumentParser()
    parser.add_argument("program", type=by_name.__getitem__, help=", ".join(by_name))
    parser.add_argument("steps", type=int, help="how many to time; a quarter as many come before them")
    parser.add_argument("variant", choices=["mistaken", "fixed", "healthy"])
    parser.add_argument("--turns", action="store_true", help="say 'ready' and wait for a line before using the GPU "
                        "in earnest, and wait for the end of the input before exiting")
    parser.add_argument("--rounds", action="store_true", help="say 'ready', and answer each line with the seconds "
                        "that the steps take")
    parser.add_argument("--seconds", type=float, default=0, help="go on for this long after the timed steps")
    return parser


def start_up(args: argparse.Namespace, wait: Callable[[], object]) -> Step:
    step: Step = args.program(args.variant != "mistaken")
    for number in range(3):
        step(number)
    wait()
    gc.collect()  # Or the imports' objects bring on a full collection in one variant's loop and not in the other's.
    return step


def await_turn(args: argparse.Namespace) -> None:
    if args.turns:
        print("ready", flush=True)
        sys.stdin.readline()


def await_end(args: argparse.Namespace) -> None:
    if args.turns:
        print("done", flush=True)
        sys.stdin.read()


def measure(step: Step, steps: int, wait: Callable[[], object]) -> None:
    for number in range(steps // 4):
        step(number)
    wait()
    start = time.perf_counter_ns()
    for number in range(steps // 4, steps // 4 + steps):
        step(number)
    wait()
    print(json.dumps({"step_ns": (time.perf_counter_ns() - start) // steps, "steps": steps}), flush=True)


def serve_rounds(step: Step, steps: int, wait: Callable[[], object]) -> None:
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for number in range(steps):
            step(number)
        wait()
        print(f"{time.perf_counter() - start:.6f}", flush=True)


def run(args: argparse.Namespace, wait: Callable[[], object]) -> None:
    step = start_up(args, wait)
    if args.rounds:
        serve_rounds(step, args.steps, wait)
        return
    await_turn(args)
    measure(step, args.steps, wait)
    end = time.monotonic() + args.seconds
    for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(2 * args.steps)):
        step(number)
    wait()
    await_end(args)
