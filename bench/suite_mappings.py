"""What a target with very many mappings costs, and how soon a signal ends a busy recorder."""

import time
from functools import partial
from pathlib import Path

from harness import WEFT, Bench, Command, Word, background, lossless, run

MAPPINGS = 50_000
FORKS = 20
RATIO_LIMIT = 2
STOP_LIMIT = 2


def alone(target: Command) -> float:
    return run(*target).seconds


def recorded(target: Command, trace: Path) -> float:
    seconds = run(WEFT, "record", "-o", trace, "--", *target).seconds
    lossless(trace)
    return seconds


def time_to_stop(trace: Path, *arguments: Word) -> float:
    with background(WEFT, "record", "-o", trace, *arguments) as recorder:
        time.sleep(1)
        start = time.perf_counter()
        recorder.terminate()
        recorder.wait(60)
        return time.perf_counter() - start


def with_huge_debug_file(program: Path) -> Path:
    """A stripped copy whose debug link leads to 8 GiB of holes."""
    debug, stripped = program.with_name("huge.debug"), program.with_name("stripped")
    debug.write_bytes(program.read_bytes())
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", program, stripped)
    run("truncate", "--size=8G", debug)
    return stripped


def measure(bench: Bench) -> None:
    program, trace = bench.compile("mappings.c"), bench.folder / "mappings.weft"
    bench.heading(f"{MAPPINGS:,} mappings and {FORKS} forks, against the target's own time")
    for kind in ("elf", "jit", "plain", "shuffled"):
        target: Command = [program, kind, MAPPINGS, FORKS]
        times = bench.in_turn(
            {"alone": partial(alone, target), "weft": partial(recorded, target, trace)}
        )
        ratio = times["weft"] / times["alone"]
        bench.judge(kind, f"{ratio:.2f} times", f"{RATIO_LIMIT} times", ratio <= RATIO_LIMIT)

    bench.heading("From SIGTERM to the recorder's end")
    stripped = with_huge_debug_file(program)
    cases: dict[str, Command] = {
        "many mappings": ["--", program, "elf", MAPPINGS, 1000],
        "a command that ignores it": ["--", "sh", "-c", "trap '' TERM; sleep 4"],
        "a huge debug file": ["--probe", f"{stripped}:main", "--", stripped, "elf", 1, 1],
    }
    for name, arguments in cases.items():
        seconds = time_to_stop(trace, *arguments)
        bench.judge(name, f"{seconds:.2f} s", f"{STOP_LIMIT} s", seconds <= STOP_LIMIT)
