"""System calls: the cost of recording them, the size of the trace, and reading it back."""

from collections.abc import Callable
from pathlib import Path

from harness import BUILD, MEBIBYTE, WEFT, Bench, Command, Invalid, lossless, peak_memory, run
from loads import redis_kept

CALLS = 1_000_000
WEFT_CALLS: Command = [WEFT, "record", "--only", "syscalls"]
# With buffers as large as weft's: at its default size perf loses events.
PERF: Command = [
    "perf", "record", "-qN", "-m", "16M", "-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit",
]


def weft_record(trace: Path) -> Command:
    return [*WEFT_CALLS, "-o", trace, "--"]


def perf_record(data: Path, *options: str) -> Command:
    data.unlink(missing_ok=True)
    return [*PERF, *options, "-o", data, "--"]


def perf_events(data: Path) -> int:
    statistics = run("perf", "report", "--stats", "-i", data).output
    if "LOST" in statistics:
        raise Invalid("perf lost events")
    line = next(line for line in statistics.splitlines() if "SAMPLE events" in line)
    return int(line.split()[2])


def measure_call(bench: Bench, workload: Path, trace: Path, data: Path) -> None:
    bench.heading(f"Time added to a call ({CALLS:,} getppid)")

    def per_call(tracer: Command, calls: int = CALLS) -> float:
        return float(run(*tracer, workload, calls).output)

    def under_weft(tracer: Command) -> float:
        nanoseconds = per_call(tracer)
        if lossless(trace)["counts"]["syscall_exit_getppid"] != CALLS:
            raise Invalid("weft's trace does not hold every call")
        return nanoseconds

    times = bench.in_turn({
        "bare": lambda: per_call([]),
        "floor": lambda: per_call([BUILD / "bench" / "floor"]),
        "weft, every source": lambda: under_weft([WEFT, "record", "-o", trace, "--"]),
        "weft": lambda: under_weft(weft_record(trace)),
        "perf": lambda: per_call(perf_record(data)),
        "strace": lambda: per_call(["strace", "-o", "/dev/null"], CALLS // 100),
    }, rounds=3 * bench.rounds)
    bare = times.pop("bare")
    bench.show("untraced", f"{bare:,.0f} ns")
    added = {name: time - bare for name, time in times.items()}
    for name, nanoseconds in added.items():
        bench.show(name, f"+{nanoseconds:,.0f} ns")
    of_floor, of_perf = added["weft"] / added["floor"], added["weft"] / added["perf"]
    bench.judge("weft / floor", f"{of_floor:.2f}", "at most 1.3", of_floor <= 1.3)
    bench.judge("weft / perf", f"{of_perf:.2f}", "at most 0.33", of_perf <= 1 / 3)


def measure_file(bench: Bench, workload: Path, trace: Path, data: Path) -> None:
    compressed = bench.folder / "compressed.data"
    run(*weft_record(trace), workload, CALLS)
    run(*perf_record(data), workload, CALLS)
    run(*perf_record(compressed, "-z"), workload, CALLS)
    events, perf_count = lossless(trace)["events"], perf_events(data)

    bench.heading("Bytes an event")
    size = trace.stat().st_size / events
    perf_size = compressed.stat().st_size / perf_events(compressed)
    bench.show("perf", f"{data.stat().st_size / perf_count:.1f}")
    bench.show("perf -z", f"{perf_size:.2f}")
    bench.show("weft", f"{size:.2f}")
    bench.judge("weft / perf -z", f"{size / perf_size:.2f}", "at most 0.5", size <= perf_size / 2)

    def rate(count: int, command: Command) -> Callable[[], float]:
        return lambda: count / run(*command, discard_output=True).seconds / 1e6

    bench.heading("Printing")
    rates = bench.in_turn({
        "perf script": rate(perf_count, ["perf", "script", "-i", data]),
        "weft print": rate(events, [WEFT, "print", trace]),
        "weft print --json": rate(events, [WEFT, "print", "--json", trace]),
    }, rounds=3)
    for name, millions in rates.items():
        bench.show(name, f"{millions:.2f} M events/s")
    ratio = rates["weft print"] / rates["perf script"]
    bench.judge("weft print / perf script", f"{ratio:.0f}", "at least 15", ratio >= 15)


def measure_memory(bench: Bench, workload: Path, trace: Path) -> None:
    bench.heading("Peak memory, beside the rings")
    for calls in (CALLS, 10 * CALLS):
        total, rings = peak_memory(*weft_record(trace), workload, calls)
        facts = lossless(trace)
        peaks = {"recorder": total - rings, "reader": peak_memory(WEFT, "print", trace)[0]}
        for name, size in peaks.items():
            bench.judge(f"{name}, {calls:,} calls", f"{size / MEBIBYTE:.1f} MiB", "under 64 MB",
                        size < 64e6)

    bench.heading("Printing the last hundredth of that trace with --from")
    offset = f"{(facts['end'] - facts['start']) * 99 // 100}ns"
    whole = run(WEFT, "print", trace, discard_output=True).seconds
    tail = run(WEFT, "print", "--from", offset, trace, discard_output=True).seconds
    bench.judge("share of the time for all of it", f"{tail / whole:.1%}", "under 5%",
                tail < whole / 20)


def measure_redis(bench: Bench) -> None:
    bench.heading("Redis throughput kept, with all payloads")
    kept = redis_kept({"perf": PERF, "weft": WEFT_CALLS}, bench.folder / "redis", 8 * bench.rounds)
    bench.show("perf", str(kept["perf"]))
    bench.judge("weft", str(kept["weft"]), "perf's or better",
                kept["weft"].mean >= kept["perf"].mean)


def measure(bench: Bench) -> None:
    workload = bench.compile("getppid.c")
    trace, data = bench.folder / "trace.weft", bench.folder / "perf.data"
    measure_call(bench, workload, trace, data)
    measure_file(bench, workload, trace, data)
    measure_memory(bench, workload, trace)
    measure_redis(bench)
