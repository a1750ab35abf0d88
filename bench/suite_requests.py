"""Requests: what finding them adds to nginx, and whether the counts are the load generator's."""

import json
import re
import signal
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import (
    WEFT, Bench, Command, Invalid, background, free_port, lossless, run, wait_until,
)
from loads import NGINX_CONNECTIONS, cpu_nanoseconds, idle_nginx, wrk


@contextmanager
def recording(trace: Path, pid: int, *options: str) -> Iterator[int]:
    trace.unlink(missing_ok=True)
    with background(WEFT, "record", "-o", trace, *options, "-p", pid) as recorder:
        wait_until(trace.exists, "the recording")
        yield recorder.pid
        recorder.send_signal(signal.SIGINT)
        recorder.wait()


def run_wrk(port: int) -> int:
    output = run(*wrk(port, 1)).output
    if "Non-2xx" in output or not (found := re.search(r"(\d+) requests in", output)):
        raise Invalid(f"wrk said: {output}")
    return int(found[1])


def measure_nginx(bench: Bench, trace: Path) -> None:
    with idle_nginx(bench.folder) as (nginx, port):
        def per_request(*pids: int) -> tuple[int, list[float]]:
            before = [cpu_nanoseconds(pid) for pid in pids]
            count = run_wrk(port)
            return count, [(cpu_nanoseconds(pid) - was) / count for pid, was in zip(pids, before)]

        bare, added, recorder_times = [], [], []
        for _ in range(4 * bench.rounds):
            bare.append(per_request(nginx)[1][0])
            with recording(trace, nginx, "--only", "requests") as recorder:
                count, (traced, recorder_time) = per_request(nginx, recorder)
            # wrk does not count the replies that are under way when it stops.
            if not 0 <= lossless(trace)["counts"]["request"] - count <= NGINX_CONNECTIONS:
                raise Invalid("the trace does not have wrk's count of requests")
            added.append(traced - bare[-1])
            recorder_times.append(recorder_time)
    bench.heading("CPU time for a request to nginx (wrk, a file of 600 bytes)")
    bench.show("nginx, untraced", f"{statistics.median(bare):,.0f} ns")
    cost = statistics.median(added)
    bench.judge("added to nginx", f"{cost:,.0f} ns", "at most 2,000", cost <= 2000)
    bench.show("the recorder", f"{statistics.median(recorder_times):,.0f} ns")
    bench.show("bytes in the trace", f"{trace.stat().st_size / count:.1f}")


def measure_redis(bench: Bench, trace: Path) -> None:
    bench.heading("Redis commands found, of redis-benchmark's")
    port, count = free_port(), 100_000
    server: Command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    log = bench.folder / "redis.log"
    with background(*server, "--logfile", log) as redis:
        wait_until(lambda: log.exists() and "Ready" in log.read_text(), "Redis")
        for depth in (1, 100):
            with recording(trace, redis.pid, "--only", "requests"):
                run("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-t", "set", "-n", count,
                    "-P", depth)
                run("redis-cli", "-h", "127.0.0.1", "-p", port, "ping")
            lines = run(WEFT, "print", "--json", trace).output.splitlines()
            found = sum(json.loads(line).get("fields", {}).get("name") == "SET" for line in lines)
            bench.judge(f"{depth} at a time", f"{found:,}", f"{count:,}", found == count)


def measure(bench: Bench) -> None:
    trace = bench.folder / "trace.weft"
    measure_nginx(bench, trace)
    measure_redis(bench, trace)
