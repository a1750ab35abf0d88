"""Reading trace.dat beside trace-cmd, and the cost of a kernel tracepoint beside perf."""

import importlib.util
from pathlib import Path
from types import ModuleType

from harness import MEBIBYTE, ROOT, WEFT, Bench, Command, Invalid, lossless, peak_memory, run

EVENTS = 100_000
CALLS = 1_000_000
TRACEPOINT = "raw_syscalls:sys_enter"


def load_writer() -> ModuleType:
    """By its path, since the tests have a harness of their own."""
    path = ROOT / "tests" / "support" / "trace_dat_files.py"
    spec = importlib.util.spec_from_file_location("files", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_switches(writer: ModuleType, path: Path, count: int) -> Path:
    """Four CPUs' context switches, as trace-cmd itself compresses them."""
    machine = writer.Machine()
    records = [writer.switch(machine, 100 + n, 100 + (n + 1) % 50) for n in range(50)]
    tracks = [
        machine.pages((10**9 + n * 4000 + cpu, records[n % 50]) for n in range(count // 4))
        for cpu in range(4)
    ]
    plain = path.with_suffix(".plain")
    plain.write_bytes(writer.TraceDat(machine, {"": tracks}).version_6())
    run("trace-cmd", "convert", "-i", plain, "-o", path, "--file-version=7", "--compression=zstd")
    if lossless(path)["events"] != count:
        raise Invalid("weft does not read every event")
    return path


def measure_printing(bench: Bench, name: str, path: Path) -> None:
    times = bench.in_turn({
        "weft": lambda: run(WEFT, "print", path, discard_output=True).seconds,
        "peer": lambda: run("trace-cmd", "report", "-i", path, discard_output=True).seconds,
    })
    bench.show(name, f"{times['weft']:.3f} s, trace-cmd report {times['peer']:.3f} s")
    ratio = times["peer"] / times["weft"]
    bench.judge(f"{name}, speed", f"{ratio:.1f}x", "no slower than trace-cmd", ratio >= 1)


def measure_reading(bench: Bench) -> None:
    bench.heading("Printing a trace.dat")
    writer = load_writer()
    small = write_switches(writer, bench.folder / "small.dat", EVENTS)
    large = write_switches(writer, bench.folder / "large.dat", 10 * EVENTS)
    measure_printing(bench, f"{10 * EVENTS:,} switches", large)
    for path in sorted((ROOT.parent / "shared" / "traces" / "tracedat").glob("x86_64-*")):
        measure_printing(bench, path.stem, path)
    less, more = (peak_memory(WEFT, "print", path)[0] / MEBIBYTE for path in (small, large))
    figures = f"{less:.1f}, {more:.1f} MiB"
    bench.judge("memory, and at ten times the size", figures, "flat", more < less + 2)


def measure_recording(bench: Bench) -> None:
    bench.heading(f"Time added by {TRACEPOINT} ({CALLS:,} getppid)")
    workload, trace = bench.compile("getppid.c"), bench.folder / "tracepoint.weft"

    def per_call(tracer: Command) -> float:
        return float(run(*tracer, workload, CALLS).output)

    def under_weft(chosen: str) -> float:
        nanoseconds = per_call([WEFT, "record", "--only", "none", "-o", trace, "-e", chosen, "--"])
        lossless(trace)
        return nanoseconds

    perf: Command = ["perf", "record", "-qN", "-m32M", "-o", "/dev/null", "-e", TRACEPOINT, "--"]
    times = bench.in_turn({
        "bare": lambda: per_call([]),
        "weft": lambda: under_weft(TRACEPOINT),
        "weft, filtered out": lambda: under_weft(f"{TRACEPOINT} if id < 0"),
        "perf": lambda: per_call(perf),
    })
    bare = times.pop("bare")
    for name, nanoseconds in times.items():
        bench.show(name, f"+{nanoseconds - bare:,.0f} ns")


def measure(bench: Bench) -> None:
    measure_reading(bench)
    measure_recording(bench)
