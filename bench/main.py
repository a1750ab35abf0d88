"""Measures weft beside its peers. Exits with 1 if a target is missed."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from harness import Bench, Invalid


def main() -> int:
    suites = sorted(path.stem[len("suite_"):] for path in Path(__file__).parent.glob("suite_*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(suites)}")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender")
    causes = parser.add_argument_group("the causes suite")
    causes.add_argument("--case", action="append", metavar="GLOB", help="only these; may repeat")
    causes.add_argument("--light", action="store_true", help="record with --light")
    kept = causes.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the traces and truths")
    kept.add_argument("--judge", type=Path, metavar="FOLDER", help="judge kept traces again")
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in suites:
            parser.error(f"there is no suite '{name}'; the suites are: {', '.join(suites)}")
    if os.geteuid() != 0:
        parser.error("the kernel's tracers need root; run it with sudo")
    os.environ.pop("DEBUGINFOD_URLS", None)

    print(f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs; "
          f"medians of {arguments.rounds} runs")
    missed: list[str] = []
    for name in arguments.suites or suites:
        with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder:
            bench = Bench(Path(folder), arguments.rounds, missed, arguments)
            try:
                importlib.import_module(f"suite_{name}").measure(bench)
            except Invalid as cause:
                missed.append(f"the {name} suite was cut short: {cause}")
    print("\nMissed:\n  " + "\n  ".join(missed) if missed else "\nEvery target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
