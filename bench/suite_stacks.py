"""The memory that each reader takes where every sample has a deep stack of its own."""

import json
import os
import subprocess
from pathlib import Path

from harness import WEFT, Bench, Command, Invalid, run, words

SAMPLES = 40_000
FREQUENCY = 10_000
LIMIT = 200e6


def record(bench: Bench, program: Path, samples: int) -> tuple[Path, int]:
    trace = bench.folder / f"maze-{samples}.weft"
    run(WEFT, "record", "-o", trace, "--only", "samples", "-F", FREQUENCY, "--buffer", "128M", "--",
        program, samples * 1100 // FREQUENCY)
    count: int = json.loads(run(WEFT, "report", "--json", trace).output)["samples"]
    if count < samples:
        raise Invalid(f"the trace has only {count:,} samples")
    return trace, count


def cost(command: Command) -> tuple[int, float]:
    """Its peak resident bytes, and its seconds of CPU time."""
    with subprocess.Popen(words(command), stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise Invalid(f"weft {command[1]} ended with {process.returncode}")
    return usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime


def measure(bench: Bench) -> None:
    program = bench.compile("maze.c")
    for scale in (1, 10):
        trace, count = record(bench, program, scale * SAMPLES)
        bench.heading(f"Peak memory, for {count:,} samples with 200 frames that no other has")
        readers: dict[str, Command] = {
            "report": ["report"], "flame --folded": ["flame", "--folded"], "flame": ["flame"],
            "profile": ["profile"], "top": ["top"], "view": ["view", "-o", "-"],
        }
        for kind in ("weft", "pprof", "perfetto", "ctf"):
            output = str(bench.folder / f"{scale}.ctf") if kind == "ctf" else "-"
            readers[f"export, {kind}"] = ["export", "--format", kind, "-o", output]
        for name, arguments in readers.items():
            peak, seconds = cost([WEFT, *arguments, trace])
            bench.judge(f"{name} ({seconds:.1f} s of CPU)", f"{peak / 1e6:.0f} MB",
                        f"{scale * LIMIT / 1e6:.0f} MB", peak <= scale * LIMIT)
