"""Records the zoo on a GPU, or scores traces that were kept. Exits with 1 if a program fails or a target is missed."""

import argparse
import re
import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from zoo.cases import ANY, ATTACH, CAPTURE, CASES, PROFILER, SAMPLE
from zoo.record import PLAIN, record
from zoo.score import TARGETS, score, tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--record", type=Path, metavar="FOLDER", help="keep traces and step times here")
    action.add_argument("--score", type=Path, metavar="FOLDER", help="print a line for each trace; needs no GPU")
    parser.add_argument("--gpudiag", type=Path, default=Path("build/bin/gpudiag"), metavar="PATH")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose name matches")
    parser.add_argument("--kinds", nargs="+", choices=[*ANY, SAMPLE, ATTACH, PLAIN], default=[PROFILER, CAPTURE],
                        help="what to record with; nsys must be on PATH, and plain gives only times")
    parser.add_argument("--no-fixes", action="store_true", help="record only the mistaken and healthy programs")
    args = parser.parse_args()
    cases = [case for case in CASES if re.search(args.only, case.name)]
    if not args.gpudiag.is_file():
        parser.error(f"{args.gpudiag} does not exist")
    if args.record:
        return int(any([record(cases, kind, args.record, args.gpudiag, with_fixes=not args.no_fixes)
                        for kind in args.kinds]))

    results = score(cases, args.score, args.gpudiag.resolve())
    if not results:
        parser.error(f"{args.score} has no traces of these cases")
    print(*results, sep="\n")
    missed = False
    for target, share in TARGETS.items():
        met, counted = tally(results, target)
        print(f"{target}: {met} of {counted}, target {share:.0%}")
        missed |= met < share * counted
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
