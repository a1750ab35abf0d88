"""The library: how fast a hook reads a file, how soon it sees a live event, and the idle cost."""

import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD, ROOT, WEFT, Bench, Command, Invalid, background, lossless, run

CALLS = 2_000_000
IDLE_SECONDS = 3
TICKS = "for i in $(seq 50); do sleep 0.037; done"


def measure_reading(bench: Bench, hooks: Path) -> None:
    trace, copy = bench.folder / "calls.weft", bench.folder / "calls.ctf"
    run(WEFT, "record", "--only", "syscalls", "--buffer", "64M", "-o", trace, "--",
        bench.compile("getppid.c"), CALLS)
    events = lossless(trace)["events"]
    run(WEFT, "export", "--format", "ctf", "-o", copy, trace)
    bench.heading(f"Counting {events:,} events of a file")

    def count(way: str) -> float:
        outcome = run(hooks, way, trace)
        if int(outcome.output) != events:
            raise Invalid(f"the program counted {outcome.output.strip()} events")
        return outcome.seconds

    times = bench.in_turn({
        "a hook": lambda: count("count"),
        "pulling": lambda: count("pull"),
        "babeltrace2 -o dummy": lambda: run("babeltrace2", "-o", "dummy", copy).seconds,
    })
    for name, seconds in times.items():
        bench.show(name, f"{events / seconds / 1e6:.1f} M/s")
    ratio = times["babeltrace2 -o dummy"] / times["a hook"]
    bench.judge("a hook against babeltrace2", f"{ratio:.1f}x", "10x or more", ratio >= 10)


def measure_delay(bench: Bench, hooks: Path) -> None:
    bench.heading("The longest time from an event to a live hook")
    cases: dict[str, Command] = {
        "system calls; the other CPUs are silent": ["syscalls", "taskset", 1, "sh", "-c", TICKS],
        "system calls, on all CPUs": ["syscalls", "sh", "-c", f"{TICKS} & {TICKS}; wait"],
        "every source, after the first second": ["", "sh", "-c", TICKS],
    }
    for name, case in cases.items():
        runs = [run(hooks, "delay", *case).output.split() for _ in range(min(bench.rounds, 3))]
        if any(int(figures[2]) for figures in runs):
            raise Invalid("events came out of order")
        first, later = (statistics.median(int(each[i]) for each in runs) / 1e6 for i in (0, 1))
        has_stacks = not case[0]
        longest = later if has_stacks else max(first, later)
        bench.judge(name, f"{longest:.0f} ms", "100 ms or less", longest <= 100)
        if has_stacks:
            bench.judge("  in the first second, as symbols load", f"{first:.0f} ms",
                        "100 ms or less", first <= 100)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def measure_idling(bench: Bench, hooks: Path) -> None:
    bench.heading("The CPU time of a live recording whose target is idle")
    cases: dict[str, Command] = {
        "weft trace": [WEFT, "trace", "--"],
        "a hook, with every source": [hooks, "delay", ""],
        "weft top": [WEFT, "top", "--"],
        "weft record -o - --interval 100ms": [WEFT, "record", "-o-", "--interval", "100ms", "--"],
        "weft record -o -": [WEFT, "record", "-o-", "--"],
    }
    for name, case in cases.items():
        with background(*case, "cat", stdin=subprocess.PIPE) as process:
            time.sleep(1.5)
            before, start = cpu_seconds(process.pid), time.perf_counter()
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(process.pid) - before) / (time.perf_counter() - start)
            process.communicate(timeout=60)
        if process.returncode:
            raise Invalid(f"{name} ended with {process.returncode}")
        bench.judge(name, f"{share:.2%}", "under 1% of a core", share < 0.01)


def measure(bench: Bench) -> None:
    folder = BUILD / "src" / "libweft"
    hooks = bench.compile(
        "hooks.c", f"-I{ROOT / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lweft"
    )
    measure_reading(bench, hooks)
    measure_delay(bench, hooks)
    measure_idling(bench, hooks)
