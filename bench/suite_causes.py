"""How often a bare `weft why` names a stall that was planted in a real server. See causes/."""

import importlib
import inspect
import json
import subprocess
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from causes.cgroups import favoured
from causes.stage import Disturbed, Stage, Unavailable
from causes.truth import Answer, Truth
from harness import WEFT, Bench, Invalid, lossless

Case = Callable[[Stage], list[Answer]]
TRIES = 3


def all_cases() -> Iterator[tuple[str, Case]]:
    for path in sorted((Path(__file__).parent / "causes").glob("cases_*.py")):
        for name, case in vars(importlib.import_module(f"causes.{path.stem}")).items():
            if name.startswith("case_"):
                yield name.removeprefix("case_").replace("_", "-"), case


def record_once(bench: Bench, case: Case, trace: Path) -> None:
    """Leaves the trace, and its truth beside it."""
    truth = trace.with_suffix(".json")
    truth.unlink(missing_ok=True)
    with ExitStack() as priority:
        try:
            priority.enter_context(favoured())
        except Unavailable as cause:
            print(f"  {trace.stem:<22} needs an idle machine, since it {cause}")
        with Stage(bench.folder, trace, ["--light"] if bench.options.light else []) as stage:
            answers = case(stage)
    stage.check_stall()
    lossless(trace)
    Truth(inspect.getdoc(case) or "", stage.stall_seconds, answers).save(truth)


def record(bench: Bench, case: Case, trace: Path) -> None:
    """Only what the clients saw can lead to another try; `weft why` has not been asked yet."""
    for _ in range(TRIES - 1):
        try:
            return record_once(bench, case, trace)
        except Disturbed as cause:
            print(f"  {trace.stem:<22} recording again, since {cause}", flush=True)
    record_once(bench, case, trace)


def why(trace: Path, *options: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([str(WEFT), "why", *options, str(trace)], capture_output=True, text=True)


def judge(trace: Path) -> str:
    truth = Truth.load(trace.with_suffix(".json"))
    answer = json.loads(why(trace, "--json").stdout or "{}")
    verdict, cause = truth.verdict(answer), answer.get("cause") or {}
    print(f"  {trace.stem:<22} {verdict:<7}{truth.seconds * 1000:>5.0f} ms  "
          f"{answer.get('span') or 'the whole run'}: {cause.get('state')} in {cause.get('comm')} "
          f"({cause.get('pid')})", flush=True)
    if verdict != "right":
        said = why(trace)
        right = "".join(f"Right: {each}\n" for each in truth.answers)
        print(textwrap.indent(f"{truth.story}\n{right}{said.stdout}{said.stderr}", " " * 6))
    return verdict


def measure(bench: Bench) -> None:
    options = bench.options
    bench.heading("Planted causes, and what a bare `weft why` says")
    bench.folder.chmod(0o755)  # The databases run as users of their own.
    folder = (options.judge or options.keep or bench.folder).resolve()
    chosen = [(name, case) for name, case in all_cases()
              if any(fnmatch(name, pattern) for pattern in options.case or ["*"])]
    if not chosen:
        raise Invalid(f"no case matches; the cases are: {', '.join(dict(all_cases()))}")
    if options.keep:
        folder.mkdir(parents=True, exist_ok=True)

    verdicts: Counter[str] = Counter()
    for name, case in chosen:
        trace = folder / f"{name}.weft"
        try:
            if not options.judge:
                record(bench, case, trace)
            elif not trace.with_suffix(".json").exists():
                raise Unavailable(f"it is not in {folder}")
            verdicts[judge(trace)] += 1
        except Unavailable as cause:
            print(f"  {name:<22} skipped: {cause}", flush=True)
        except Invalid as cause:
            print(f"  {name:<22} not recorded: {cause}", flush=True)
            bench.missed.append(f"the case {name} was not recorded: {cause}")

    total, right, wrong = verdicts.total(), verdicts["right"], verdicts["wrong"]
    share = 1 if options.light else 0.9
    bench.judge("Right", f"{right} of {total}", f"{share:.0%}", 0 < share * total <= right)
    bench.show("Unsure", str(verdicts["unsure"]))
    bench.judge("Wrong", str(wrong), "none", wrong == 0)
