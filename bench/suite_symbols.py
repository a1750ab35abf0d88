"""How long it takes to find a function and its variables in libc's debug information."""

from harness import WEFT, Bench, Invalid, run

LIMIT = 0.3


def resolve(place: str) -> float:
    result = run(WEFT, "list", "variables", f"libc:{place}")
    if "argument" not in result.output:
        raise Invalid(f"weft found no arguments at {place}")
    return result.seconds


def measure(bench: Bench) -> None:
    bench.heading("Resolving a place in libc's debug information")
    times = bench.in_turn({
        "weft": lambda: resolve("malloc"),
        "gdb": lambda: run("gdb", "-nx", "-batch", "-ex", "info scope malloc",
                           "/lib/x86_64-linux-gnu/libc.so.6").seconds,
    })
    bench.show("gdb", f"{times['gdb']:.3f} s")
    bench.judge("weft", f"{times['weft']:.3f} s", f"{LIMIT} s", times["weft"] <= LIMIT)
