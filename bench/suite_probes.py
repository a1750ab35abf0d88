"""Probes, beside bpftrace: a whole run on a tiny program, and the cost of a hit."""

from functools import partial
from pathlib import Path

from harness import MEBIBYTE, WEFT, Bench, Command, Invalid, lossless, run

CALLS = 50_000


def entry_script(program: Path, condition: str = "") -> str:
    return f'uprobe:{program}:place {condition} {{ printf("%d %d\\n", *(int64 *)arg0, arg1); }}'


def return_script(program: Path) -> str:
    return (f"uprobe:{program}:place {{ @price[tid] = arg1; @start[tid] = nsecs; }}"
            f'uretprobe:{program}:place {{ printf("%d %d %d\\n", @price[tid], retval,'
            " nsecs - @start[tid]); delete(@price[tid]); delete(@start[tid]); }")


def peak_bytes(bench: Bench, command: Command) -> float:
    """All that is resident, with the kernel's rings that the tracer maps."""
    report = bench.folder / "peak"
    run("time", "-f", "%M", "-o", report, *command)
    return int(report.read_text()) * 1024


def measure_whole_run(bench: Bench, program: Path) -> None:
    bench.heading("A whole run on a tiny program")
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
    bench.judge("weft: time", f"{times['weft']:.3f} s", "half of bpftrace's",
                times["weft"] <= times["bpftrace"] / 2)
    bench.judge("weft: memory", f"{sizes['weft'] / MEBIBYTE:.0f} MiB", "a third of bpftrace's",
                sizes["weft"] <= sizes["bpftrace"] / 3)


def cost_under_weft(bench: Bench, program: Path, spec: str, events: int) -> float:
    trace = bench.folder / "probes.weft"
    errors = run(WEFT, "record", "-o", trace, "--only", "none", "--probe", f"{program}:{spec}",
                 "--", program, CALLS).errors
    counts = lossless(trace)["counts"]
    if sum(count for name, count in counts.items() if name.startswith("probe:")) != events:
        raise Invalid(f"weft did not record {events} hits")
    return float(errors.split("each call: ")[1].split()[0])


def cost_under_bpftrace(program: Path, script: str) -> float:
    errors = run("bpftrace", "-e", script, "-c", f"{program} {CALLS}", discard_output=True).errors
    return float(errors.split("each call: ")[1].split()[0])


def measure_hits(bench: Bench, program: Path) -> None:
    bench.heading("The CPU time that a hit adds to the program")
    cases = {
        "two values": ("place order->id price", CALLS, entry_script(program)),
        "a filter that fails": ("place order->id price if price < 0", 0,
                                entry_script(program, "/(int64)arg1 < 0/")),
        "a return, with argument and duration": ("place%return price $retval", CALLS,
                                                 return_script(program)),
    }
    for name, (spec, events, script) in cases.items():
        costs = bench.in_turn({
            "weft": partial(cost_under_weft, bench, program, spec, events),
            "bpftrace": partial(cost_under_bpftrace, program, script),
        })
        ours, theirs = f"{costs['weft']:,.0f} ns", f"bpftrace's {costs['bpftrace']:,.0f} ns"
        bench.judge(name, ours, theirs, costs["weft"] <= costs["bpftrace"])


def measure(bench: Bench) -> None:
    program = bench.compile("probed.c")
    measure_whole_run(bench, program)
    measure_hits(bench, program)
