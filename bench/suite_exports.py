"""weft export and weft profile: how fast they read a trace, and in how much memory."""

import shutil
from collections.abc import Callable
from pathlib import Path

from harness import MEBIBYTE, WEFT, Bench, Command, lossless, peak_memory, run
from loads import loaded_redis

CALLS = 500_000
FORMATS = ("ctf", "perfetto", "pprof", "weft")
MILLIONS_A_SECOND = 2


def ctf_copy(trace: Path) -> Path:
    """A CTF folder with the same events, beside the trace. For other suites too."""
    folder = trace.with_suffix(".ctf")
    run(*export("ctf", trace, folder))
    return folder


def export(kind: str, trace: Path, output: Path) -> Command:
    """The command, after making way for its output."""
    shutil.rmtree(output, ignore_errors=True)
    output.unlink(missing_ok=True)
    return [WEFT, "export", "--format", kind, "-o", output, trace]


def measure_speed(bench: Bench, title: str, trace: Path) -> None:
    events = lossless(trace)["events"]
    bench.heading(f"Exporting {title} ({events:,} events)")

    def rate(command: Callable[[], Command]) -> Callable[[], float]:
        return lambda: float(events / run(*command(), discard_output=True).seconds / 1e6)

    def exporter(kind: str) -> Callable[[], Command]:
        return lambda: export(kind, trace, bench.folder / "exported")

    contenders = {kind: rate(exporter(kind)) for kind in FORMATS}
    rates = bench.in_turn(contenders | {"profile": rate(lambda: [WEFT, "profile", trace])})
    for kind in FORMATS:
        bench.judge(kind, f"{rates[kind]:.1f} M events/s", f"at least {MILLIONS_A_SECOND}",
                    rates[kind] >= MILLIONS_A_SECOND)
    bench.show("weft profile", f"{rates['profile']:.1f} M events/s")


def measure_memory(bench: Bench, small: Path, large: Path) -> None:
    bench.heading("Peak memory, and on a trace ten times the size")

    def peak(kind: str, trace: Path) -> float:
        command: Command = [WEFT, "profile", trace]
        if kind in FORMATS:
            command = export(kind, trace, bench.folder / "exported")
        return float(peak_memory(*command)[0] / MEBIBYTE)

    for kind in (*FORMATS, "profile"):
        first, second = peak(kind, small), peak(kind, large)
        bench.judge(kind, f"{first:.1f}, {second:.1f} MiB", "within a quarter and 4 MiB",
                    second <= 1.25 * first + 4)


def measure(bench: Bench) -> None:
    workload = bench.compile("getppid.c")
    small, large, server = (bench.folder / f"{name}.weft" for name in ("small", "large", "server"))
    run(WEFT, "record", "-o", small, "--", workload, CALLS)
    run(WEFT, "record", "-o", large, "--", workload, 10 * CALLS)
    lossless(large)
    with loaded_redis() as redis:
        run(WEFT, "record", "-o", server, "-d", "3s", "-p", redis.pids[0])
    measure_speed(bench, "a loop of system calls", small)
    measure_speed(bench, "Redis under load, with every source", server)
    measure_memory(bench, small, large)
