"""Services: what a recording costs nginx, Redis and PostgreSQL while they are saturated."""

from collections.abc import Sequence
from statistics import median

from harness import WEFT, Bench, Command
from loads import Cost, Service, loaded_nginx, loaded_postgres, loaded_redis, tracing_costs

DEFAULT = "weft record"
PERF_CALLS = "perf, raw system calls"
TRACERS: dict[str, Command] = {
    DEFAULT: [WEFT, "record"],
    **{f"--only {sources}": [WEFT, "record", "--only", sources]
       for sources in ("syscalls", "requests", "samples", "sched,waits")},
    # With buffers as large as weft's: at its default size perf loses events.
    PERF_CALLS: ["perf", "record", "-qN", "-m", "16M",
                 "-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit"],
    "perf, DWARF samples": ["perf", "record", "-qN", "-F", 999, "--call-graph", "dwarf"],
}
TURNS = 7
FULL_ROUNDS = 5


def measure_service(bench: Bench, title: str, service: Service, tracers: Sequence[str]) -> Cost:
    """With fewer rounds, turns are shorter and only the default has them all. Returns its cost."""
    is_full = bench.rounds >= FULL_ROUNDS
    plan = {name: (TRACERS[name], TURNS if is_full or name == DEFAULT else bench.rounds)
            for name in tracers}
    bench.heading(f"{title}: throughput kept, and the tracer's share of a core")
    bench.show("untraced", f"{service.rate(0.3):,.0f} a second")
    costs = tracing_costs(service, plan, bench.folder / "output", 1 if is_full else 0.4)
    for name, cost in costs.items():
        bench.show(name, f"{median(cost.kept):<8.1%} {median(cost.core_shares):.1%}")
    return costs[DEFAULT]


def judge_kept(bench: Bench, server: str, cost: Cost, least: float) -> None:
    kept = median(cost.kept)
    bench.judge(f"{server} keeps by default", f"{kept:.1%}", f"at least {least:.0%}", kept >= least)


def measure(bench: Bench) -> None:
    with loaded_nginx(bench.folder) as nginx:
        cost = measure_service(bench, "nginx under wrk", nginx, list(TRACERS))
    judge_kept(bench, "nginx", cost, 0.8)
    share = median(cost.core_shares)
    bench.judge("the recorder's share of a core", f"{share:.1%}", "at most 6%", share <= 0.06)
    with loaded_redis() as redis:
        cost = measure_service(bench, "Redis under redis-benchmark", redis, [DEFAULT, PERF_CALLS])
    judge_kept(bench, "Redis", cost, 0.88)
    with loaded_postgres(bench.folder) as postgres:
        measure_service(bench, "PostgreSQL under pgbench", postgres, [DEFAULT, PERF_CALLS])
