"""Starting and stopping: whole runs on programs that do next to nothing."""

from functools import partial
from pathlib import Path

from harness import MEBIBYTE, WEFT, Bench, Command, Invalid, lossless, run
from suite_probes import entry_script

TRACE_SECONDS = 0.105
RECORD_SECONDS = 0.185


def measure_true(bench: Bench) -> None:
    bench.heading("A whole run on `true`")
    trace = bench.folder / "start.weft"

    def traced() -> float:
        outcome = run(WEFT, "trace", "--", "true")
        if "exit_group(0)" not in outcome.output + outcome.errors:
            raise Invalid("weft trace did not report the last call")
        return outcome.seconds

    def recorded() -> float:
        trace.unlink(missing_ok=True)
        seconds = run(WEFT, "record", "-o", trace, "--", "true").seconds
        if {"rootless", "left_out"} & set(lossless(trace)["attributes"]):
            raise Invalid("weft record did not have every source")
        return seconds

    times = bench.in_turn({"weft trace": traced, "weft record": recorded}, 3 * bench.rounds)
    for name, target in (("weft trace", TRACE_SECONDS), ("weft record", RECORD_SECONDS)):
        bench.judge(name, f"{times[name]:.3f} s", f"{target} s", times[name] <= target)


def peak_bytes(bench: Bench, command: Command) -> float:
    """All that is resident, with the kernel's rings that the tracer maps."""
    report = bench.folder / "peak"
    run("time", "-f", "%M", "-o", report, *command)
    return int(report.read_text()) * 1024


def measure_whole_run(bench: Bench, program: Path) -> None:
    bench.heading("A whole probe run on a tiny program")
    commands: dict[str, Command] = {
        "weft": [WEFT, "trace", "--probe", f"{program}:place order->id price", "--", program],
        "bpftrace": ["bpftrace", "-e", entry_script(program), "-c", program],
    }

    def seconds(command: Command) -> float:
        outcome = run(*command)
        if "order->id=0 price=0" not in outcome.output and "\n0 0\n" not in outcome.output:
            raise Invalid(f"{command[0]} did not report the call")
        return outcome.seconds

    times = bench.in_turn({name: partial(seconds, command) for name, command in commands.items()},
                          3 * bench.rounds)
    sizes = {name: peak_bytes(bench, command) for name, command in commands.items()}
    bench.show("bpftrace", f"{times['bpftrace']:.3f} s, {sizes['bpftrace'] / MEBIBYTE:.0f} MiB")
    bench.judge("weft: time", f"{times['weft']:.3f} s", "a quarter of bpftrace's",
                times["weft"] <= times["bpftrace"] / 4)
    bench.judge("weft: memory", f"{sizes['weft'] / MEBIBYTE:.0f} MiB", "a third of bpftrace's",
                sizes["weft"] <= sizes["bpftrace"] / 3)


def measure(bench: Bench) -> None:
    measure_true(bench)
    measure_whole_run(bench, bench.compile("probed.c"))
