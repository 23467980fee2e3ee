"""Times several copies of a program side by side. They take turns, so that a change in the machine hits all alike.

A program prints "ready", and then answers each line of input with the seconds that one turn took.
"""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, Optional


@dataclass
class Contender:
    name: str
    command: Sequence[object]
    env: dict[str, str] = field(default_factory=dict)
    # Stopped between its turns, so that its helpers cost the others nothing.
    freeze: bool = False
    # Another process, which runs only around this one's turns.
    companion_pid: Optional[int] = None
    seconds: list[float] = field(default_factory=list)
    output: str = ""
    process: Optional["subprocess.Popen[str]"] = None

    def start(self) -> None:
        self.process = subprocess.Popen(list(map(str, self.command)), env={**os.environ, **self.env}, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def read_until(self, wanted: str) -> str:
        """Profilers print lines of their own."""
        assert self.process and self.process.stdout
        for line in self.process.stdout:
            if line.strip() and line.strip().strip(wanted) == "":
                return line
        raise RuntimeError(f"{self.name} ended early")

    def set_running(self, running: bool) -> None:
        if self.freeze and self.process:
            os.killpg(self.process.pid, signal.SIGCONT if running else signal.SIGSTOP)
        if self.companion_pid:
            os.kill(self.companion_pid, signal.SIGCONT if running else signal.SIGSTOP)
            time.sleep(0.04)  # Its queued work starts, or drains.

    def take_turn(self) -> None:
        assert self.process and self.process.stdin
        self.set_running(True)
        print(file=self.process.stdin, flush=True)
        self.seconds.append(float(self.read_until("0123456789.")))
        self.set_running(False)

    def finish(self) -> None:
        if self.process:
            self.set_running(True)
            self.output = self.process.communicate("", timeout=300)[0]

    @property
    def median_s(self) -> float:
        return statistics.median(self.seconds)


def slowdown(contender: Contender, plain: Contender) -> list[float]:
    """For each round, how much longer its turn took, as a fraction."""
    return [ours / theirs - 1 for ours, theirs in zip(contender.seconds, plain.seconds)]


def take_turns(contenders: Sequence[Contender], rounds: int,
               before_round: Callable[[int], None] = lambda _: None) -> None:
    for contender in contenders:
        contender.start()
    try:
        for contender in contenders:
            contender.read_until("ready")
            contender.set_running(False)
        for number in range(rounds):
            before_round(number)
            for contender in contenders:
                contender.take_turn()
    finally:
        for contender in contenders:
            contender.finish()
