"""The profiler: how many stacks are whole, what they cost, and how fast they are read."""

import json
from pathlib import Path

from harness import MEBIBYTE, ROOT, WEFT, Bench, Command, Invalid, lossless, peak_memory, run
from loads import loaded_redis, redis_kept

PROGRAMS = ROOT / "bench" / "programs"
# perf does not mark stacks, so these, just under a thread's root, stand for it.
ROOT_FUNCTIONS = ("__libc_start_main", "start_thread", "_dl_start", "_dl_init", " _start", "clone")
PERF: Command = ["perf", "record", "-qN", "-F", 999, "--call-graph", "dwarf"]


def sqlite_speed(tracer: Command) -> float:
    with open(PROGRAMS / "queries.sql") as queries:
        return 1 / float(run(*tracer, "sqlite3", stdin=queries).output)


def weft_record(trace: Path, *options: str) -> Command:
    return [WEFT, "record", *options, "-o", trace, "--"]


def perf_record(data: Path) -> Command:
    data.unlink(missing_ok=True)
    return [*PERF, "-o", data, "--"]


def perf_script(data: Path) -> Command:
    """Without inlined frames, which take perf many times longer."""
    return ["perf", "script", "--no-inline", "-i", data]


def weft_stacks(trace: Path) -> list[bool]:
    """For each sample, whether its stack reaches the root."""
    lines = run(WEFT, "print", "--json", trace).output.splitlines()
    samples = [event for event in map(json.loads, lines) if event["event"] == "sample"]
    return ["stack" in sample and "stack_incomplete" not in sample for sample in samples]


def perf_stacks(data: Path) -> list[bool]:
    samples = run(*perf_script(data)).output.strip().split("\n\n")
    return [any(function in sample for function in ROOT_FUNCTIONS) for sample in samples]


def measure_files(bench: Bench, trace: Path, data: Path) -> None:
    ours, theirs = weft_stacks(trace), perf_stacks(data)
    if not ours or not theirs:
        raise Invalid("there are no samples")
    share = sum(ours) / len(ours)
    bench.show("stacks that reach the root: perf", f"{sum(theirs) / len(theirs):.2%}")
    bench.judge(f"weft, of {len(ours):,}", f"{share:.2%}", "at least 99.5%", share >= 0.995)

    size, perf_size = trace.stat().st_size / len(ours), data.stat().st_size / len(theirs)
    bench.show("bytes a sample: perf", f"{perf_size:,.0f}")
    bench.judge("weft, with symbols", f"{size:.1f}", "at most 1/50 of perf's",
                size <= perf_size / 50)

    times = bench.in_turn({
        "perf": lambda: run(*perf_script(data), discard_output=True).seconds,
        "weft": lambda: run(WEFT, "flame", "--folded", trace, discard_output=True).seconds,
    }, rounds=3)
    bench.show("to folded stacks: perf script", f"{times['perf']:.3f} s")
    bench.judge("weft flame --folded", f"{times['weft']:.3f} s", "at least 5x faster",
                5 * times["weft"] <= times["perf"])


def measure_sqlite(bench: Bench, trace: Path, data: Path) -> None:
    bench.heading("Profiling sqlite3")

    def under_weft(output: Path, *options: str) -> float:
        speed = sqlite_speed(weft_record(output, *options))
        lossless(output)
        return speed

    speeds = bench.in_turn({
        "untraced": lambda: sqlite_speed([]),
        "perf": lambda: sqlite_speed(perf_record(data)),
        "weft": lambda: under_weft(trace, "--only", "samples"),
        "everything": lambda: under_weft(bench.folder / "everything.weft"),
    }, rounds=2 * bench.rounds - 1)
    measure_files(bench, trace, data)
    kept = {tracer: speed / speeds["untraced"] for tracer, speed in speeds.items()}
    bench.show("speed kept: perf", f"{kept['perf']:.1%}")
    bench.judge("weft", f"{kept['weft']:.1%}", "perf's or better", kept["weft"] >= kept["perf"])
    bench.show("weft, every source", f"{kept['everything']:.1%}")


def measure_redis(bench: Bench, trace: Path, data: Path) -> None:
    bench.heading("Profiling redis-server")
    for tracer in (weft_record(trace, "--only", "samples"), perf_record(data)):
        with loaded_redis(tracer) as redis:
            redis.rate(5)
    lossless(trace)
    measure_files(bench, trace, data)
    kept = redis_kept({"perf": PERF, "weft": [WEFT, "record", "--only", "samples"]},
                      bench.folder / "redis", 6 * bench.rounds)
    bench.show("throughput kept: perf", str(kept["perf"]))
    bench.judge("weft", str(kept["weft"]), "perf's or better",
                kept["weft"].mean >= kept["perf"].mean)


def measure_memory(bench: Bench) -> None:
    bench.heading("The recorder's peak memory while profiling node, rings included")
    trace = bench.folder / "node.weft"
    peaks = []
    # The first seconds include the loading of symbols, which happens once.
    for seconds in (15, 45):
        peak, _ = peak_memory(*weft_record(trace), "node", PROGRAMS / "busy.js", seconds)
        lossless(trace)
        bench.judge(f"{seconds} s", f"{peak / MEBIBYTE:.1f} MiB", "under 256 MB", peak < 256e6)
        peaks.append(peak)
    growth = peaks[1] / peaks[0] - 1
    bench.judge("growth", f"{growth:.1%}", "flat: under 10%", growth < 0.1)


def measure(bench: Bench) -> None:
    trace, data = bench.folder / "samples.weft", bench.folder / "perf.data"
    measure_sqlite(bench, trace, data)
    measure_redis(bench, trace, data)
    measure_memory(bench)
