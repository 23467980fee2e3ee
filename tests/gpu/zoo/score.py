"""Holds gpudiag's reports on kept traces against the labels, and against what each fix really won. Needs no GPU."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from zoo.cases import ATTACH, CAPTURE, SAMPLE, Case
from zoo.record import time_name, trace_name

TOLERANCE = 0.25
TARGETS = {"named": 0.9, "saving": 0.8, "healthy": 1.0, SAMPLE: 0.9, ATTACH: 0.9}


def ms(value_ns: Optional[float]) -> str:
    return "-" if value_ns is None else f"{value_ns / 1e6:.2f}"


@dataclass(frozen=True)
class Result:
    case: Case
    kind: str
    step_ns: int  # By the program's own clock, under the same recorder.
    fixed_step_ns: Optional[int]
    report: dict[str, Any]  # Has only "error" if gpudiag gave none.
    full: Optional["Result"] = None  # For a lighter kind: the capture of the same program.

    @property
    def first(self) -> dict[str, Any]:
        return dict(next(iter(self.report.get("findings", [])), {}))

    @property
    def has_word(self) -> bool:
        advice = [self.first.get("summary", ""), *self.first.get("evidence", []), *self.first.get("remedies", [])]
        return re.search(self.case.word, " ".join(advice), re.IGNORECASE) is not None

    @property
    def won_ns(self) -> Optional[int]:
        return None if self.fixed_step_ns is None else self.step_ns - self.fixed_step_ns

    @property
    def host_findings(self) -> list[str]:
        return [finding["id"] for finding in self.report.get("findings", []) if finding["id"].startswith("host.")]

    @property
    def checks(self) -> dict[str, bool]:
        """The targets that this trace counts towards. A saving is right only if its finding is."""
        if self.kind in (SAMPLE, ATTACH):
            same = self.full and "error" not in self.report and self.first.get("id") == self.full.first.get("id")
            return {self.kind: bool(same)} if self.full else {}
        if not self.case.ids:
            return {"healthy": "error" not in self.report and not self.host_findings}
        if self.kind not in self.case.evidence:
            return {}
        found, saving_ns = self.first.get("id"), self.first.get("step_saving_ns")
        named = found in self.case.ids and (found != "gpu.compute-bound" or self.has_word)
        if self.won_ns is None:
            return {"named": named}
        close = saving_ns is not None and abs(saving_ns - self.won_ns) <= TOLERANCE * self.won_ns
        return {"named": named, "saving": named and close}

    def __str__(self) -> str:
        found_ns = (self.report.get("steady") or {}).get("step_ns")
        ratio = f"x{found_ns / self.step_ns:.2f}" if found_ns else ""
        notes = [f"{name} {'ok' if passed else 'MISS'}" for name, passed in self.checks.items()] or ["no evidence"]
        if not self.case.ids:
            notes += self.host_findings
        elif self.checks and self.first.get("id") not in self.case.ids:
            notes.append(f"wants {' or '.join(self.case.ids)}")
        elif self.checks and not self.has_word:
            notes.append(f"lacks /{self.case.word}/")
        return (f"{self.case.name:18} {self.kind:8} {self.first.get('id', '-'):20} "
                f"step {ms(found_ns):>6} of {ms(self.step_ns):>6} ms {ratio:6} "
                f"saves {ms(self.first.get('step_saving_ns')):>6} of {ms(self.won_ns):>6} ms  "
                f"{', '.join(notes)} {self.report.get('error', '')}").rstrip()


def own_step_ns(folder: Path, case: Case, variant: str, kind: str) -> Optional[int]:
    path = folder / time_name(case, variant, kind)
    return int(json.loads(path.read_text())["step_ns"]) if path.exists() else None


def report(gpudiag: Path, trace: Path) -> dict[str, Any]:
    run = subprocess.run([gpudiag, "report", "--json", trace], capture_output=True, text=True, check=False)
    try:
        return dict(json.loads(run.stdout))
    except ValueError:
        return {"error": f"exit {run.returncode}: {' '.join(run.stderr.split())[:200]}"}


def score(cases: Sequence[Case], folder: Path, gpudiag: Path) -> list[Result]:
    """One result for each mistaken or healthy trace in the folder, which may be gzipped."""
    results: list[Result] = []
    for case in cases:
        for kind in case.kinds:
            step_ns = own_step_ns(folder, case, case.variants[0], kind)
            name = trace_name(case, case.variants[0], kind)
            if step_ns is not None:
                trace = folder / (f"{name}.gz" if (folder / f"{name}.gz").exists() else name)
                full = next((known for known in results if (known.case, known.kind) == (case, CAPTURE)), None)
                results.append(Result(case, kind, step_ns, own_step_ns(folder, case, "fixed", kind),
                                      report(gpudiag, trace), full))
    return results


def tally(results: Sequence[Result], target: str) -> tuple[int, int]:
    """How many traces meet the target, and how many count towards it."""
    checks = [result.checks[target] for result in results if target in result.checks]
    return sum(checks), len(checks)
