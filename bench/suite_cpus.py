"""Many CPUs, simulated: the recorder is fed copies of the rings of one that ran nginx."""

import json
import os
import shlex
from collections import Counter
from statistics import median
from typing import Any

from harness import BUILD, MEBIBYTE, Bench, Invalid, lossless, run, words
from loads import idle_nginx, wrk

RINGS = BUILD / "bench" / "rings"
ROLES = {"rings": "the recorder's own", "weft-decode": "decoders", "weft-encode": "encoders",
         "weft-write": "the writer"}

Feeding = dict[str, Any]


def busiest(feedings: list[Feeding], role: str | None = None) -> float:
    """A thread's CPU time for each event of the whole."""
    return median(
        float(max((time for name, time in feeding["threads"] if role in (None, name)), default=0)
              / feeding["events"]) for feeding in feedings)


def total(feeding: Feeding) -> float:
    return float(feeding["total"] / feeding["events"])


def measure_machine(bench: Bench, pid: int, cpus: int) -> None:
    def feed(threads: str) -> Feeding:
        trace = bench.folder / "trace.weft"
        output = run(RINGS, "copies", bench.folder / "rings", pid, cpus, trace,
                     env=os.environ | {"WEFT_THREADS": threads}).output
        return dict(json.loads(output), counts=lossless(trace)["counts"])

    pairs = [(feed("1"), feed("")) for _ in range(bench.rounds)]
    if any(one["counts"] != many["counts"] for one, many in pairs):
        raise Invalid("the counts of events are not those of one thread")
    ones, manys = [one for one, _ in pairs], [many for _, many in pairs]
    rate = manys[0]["events"] / manys[0]["duration"] * 1000
    bench.heading(f"{cpus} simulated CPUs, {rate:.1f} million events a second: CPU time an event")
    bench.show("held to one thread, in all", f"{median(map(total, ones)):.0f} ns")
    bench.show("as the load needs, in all", f"{median(map(total, manys)):.0f} ns")
    counts = Counter(name for name, _ in manys[-1]["threads"])
    for role, title in ROLES.items():
        if counts[role]:
            many = f", the busiest of {counts[role]}" if title.endswith("s") else ""
            bench.show(f"  {title}{many}", f"{busiest(manys, role):.1f} ns")
    ratio = median(total(many) / total(one) for one, many in pairs)
    if cpus == 2:
        bench.judge("rounds on more than one thread", str(manys[-1]["spread_rounds"]), "none",
                    not manys[-1]["spread_rounds"])
    else:
        bench.judge(f"to one thread's, at {cpus}", f"{ratio:.2f}x", "at most 1.3x", ratio <= 1.3)
    if cpus == 64:
        most = busiest(manys)
        bench.judge("the busiest thread", f"{most:.1f} ns", "at most 25", most <= 25)


def measure(bench: Bench) -> None:
    with idle_nginx(bench.folder) as (pid, port):
        run(RINGS, "capture", bench.folder / "rings", pid, 64 * MEBIBYTE,
            shlex.join(words(wrk(port, 1))))
        for cpus in (2, 16, 64):
            measure_machine(bench, pid, cpus)
