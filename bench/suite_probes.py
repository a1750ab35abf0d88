"""Probes, beside bpftrace: the cost of a hit."""

import json
import platform
from functools import partial
from pathlib import Path

from harness import ROOT, WEFT, Bench, Invalid, lossless, run

CALLS = 50_000


def entry_script(program: Path, condition: str = "") -> str:
    return f'uprobe:{program}:place {condition} {{ printf("%d %d\\n", *(int64 *)arg0, arg1); }}'


def return_script(program: Path) -> str:
    return (f"uprobe:{program}:place {{ @price[tid] = arg1; @start[tid] = nsecs; }}"
            f'uretprobe:{program}:place {{ printf("%d %d %d\\n", @price[tid], retval,'
            " nsecs - @start[tid]); delete(@price[tid]); delete(@start[tid]); }")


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
        # With no event to write, both tracers cost the kernel's trap and next to nothing else.
        allowance, theirs = (1, theirs) if events else (1.03, f"within 3% of {theirs}")
        bench.judge(name, ours, theirs, costs["weft"] <= allowance * costs["bpftrace"])


def cost_of_counting(bench: Bench, program: Path, counter: Path) -> float:
    trace = bench.folder / "probes.weft"
    errors = run(WEFT, "record", "-o", trace, "--only", "none", "--bpf", counter, "--", program,
                 CALLS, cwd=program.parent).errors
    lossless(trace)
    [counts] = json.loads(run(WEFT, "report", "--json", trace).output)["maps"]
    if sum(entry["value"] for entry in counts["entries"]) != CALLS:
        raise Invalid(f"the map does not hold {CALLS} hits")
    return float(errors.split("each call: ")[1].split()[0])


def measure_counting(bench: Bench, program: Path) -> None:
    counter = bench.folder / "count.bpf.o"
    run("clang", "-target", "bpf", "-O2", "-g", "-I", ROOT / "include",
        f"-I/usr/include/{platform.machine()}-linux-gnu", "-o", counter,
        "-c", ROOT / "bench" / "programs" / "count.bpf.c")
    costs = bench.in_turn({
        "weft": partial(cost_of_counting, bench, program, counter),
        "bpftrace": partial(cost_under_bpftrace, program,
                            f"uprobe:{program}:place {{ @[arg0] = count(); }}"),
    }, 3 * bench.rounds)
    bench.judge("a user's function that counts in a map", f"{costs['weft']:,.0f} ns",
                f"bpftrace's {costs['bpftrace']:,.0f} ns", costs["weft"] <= costs["bpftrace"])


def measure(bench: Bench) -> None:
    program = bench.compile("probed.c")
    measure_hits(bench, program)
    measure_counting(bench, program)
