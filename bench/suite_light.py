"""A light recording: what it costs nginx, what it writes, and whether its memory stays flat."""

import json
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import (
    MEBIBYTE, WEFT, Bench, Invalid, Word, background, lossless, resident_bytes, run, wait_until,
)
from loads import NGINX_CONNECTIONS, cpu_nanoseconds, idle_nginx, loaded_nginx, wrk

TURNS = 7
MEMORY_MOST = 64_000_000
GROWTH_MOST = MEBIBYTE
REQUESTS = 1_000_000
PROCESSES = 100_000
# A light recording's file is written after a second, and from then on this often.
WRITE_SECONDS = 15


@contextmanager
def recording(trace: Path, pid: int, *options: Word) -> Iterator[int]:
    """Gives the recorder's pid, once it has had the time to read its symbols."""
    trace.unlink(missing_ok=True)
    log = trace.with_suffix(".log")
    with (log.open("w") as errors,
          background(WEFT, "record", "--light", *options, "-o", trace, "-p", pid,
                     stderr=errors) as recorder):
        wait_until(lambda: trace.exists() or "keeping" in log.read_text(), "the recording")
        time.sleep(1.5)
        yield recorder.pid
        recorder.send_signal(signal.SIGINT)
        recorder.wait()
    if ", 0 lost" not in log.read_text():
        raise Invalid(log.read_text())
    lossless(trace)


def memory_of(pid: int) -> int:
    """What is resident, and the kernel's maps whole, whether or not they are mapped."""
    total, mapped = resident_bytes(Path(f"/proc/{pid}/smaps").read_text().splitlines())
    maps = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        facts = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        if "map_id" in facts:
            maps[facts["map_id"]] = int(facts["memlock"])
    return total - mapped + sum(maps.values())


def judge_memory(bench: Bench, what: str, early: int, late: int) -> None:
    bench.judge(f"memory after {what}", f"{late / 1e6:.1f} MB", "at most 64 MB",
                late <= MEMORY_MOST)
    bench.judge("its growth after the first fifth", f"{(late - early) / 1e6:.2f} MB",
                "at most 1 MiB", late - early <= GROWTH_MOST)


def measure_cost(bench: Bench, trace: Path) -> None:
    """Each turn is set against the untraced time on both sides of it."""
    seconds = 1 if bench.rounds > 3 else 0.5
    kept, shares = [], []
    with loaded_nginx(bench.folder) as nginx:
        before = nginx.rate(seconds)
        for _ in range(TURNS):
            with recording(trace, nginx.pids[0]) as recorder:
                used, start = cpu_nanoseconds(recorder), time.perf_counter_ns()
                traced = nginx.rate(seconds)
                shares.append((cpu_nanoseconds(recorder) - used) / (time.perf_counter_ns() - start))
            after = nginx.rate(seconds)
            kept.append(2 * traced / (before + after))
            before = after
    bench.heading("nginx under wrk, with --light")
    bench.show("untraced", f"{before:,.0f} a second")
    bench.judge("throughput kept", f"{median(kept):.1%}", "at least 95%", median(kept) >= 0.95)
    bench.judge("the recorder's share of a core", f"{median(shares):.1%}", "at most 2%",
                median(shares) <= 0.02)


def measure_requests(bench: Bench, trace: Path) -> None:
    def load(seconds: int) -> int:
        output = run(*wrk(port, seconds)).output
        if "Non-2xx" in output or not (found := re.search(r"(\d+) requests in", output)):
            raise Invalid(f"wrk said: {output}")
        return int(found[1])

    with idle_nginx(bench.folder) as (pid, port), recording(trace, pid) as recorder:
        # The first chunk with stacks has their symbols read, and the second is a typical one.
        counts, sizes, early = [load(WRITE_SECONDS)], [trace.stat().st_size], memory_of(recorder)
        while len(counts) < 2 or sum(counts) < REQUESTS:
            counts.append(load(WRITE_SECONDS))
            sizes.append(trace.stat().st_size)
        late = memory_of(recorder)
    (row,) = json.loads(run(WEFT, "report", "--json", trace).output)["requests"]
    # wrk does not count the replies that are under way when it stops.
    bench.judge("requests counted", f"{row['count']:,}", f"wrk's {sum(counts):,}",
                0 <= row["count"] - sum(counts) <= NGINX_CONNECTIONS * len(counts))
    hourly = (sizes[-1] - sizes[0]) / (len(sizes) - 1) * 3600 / WRITE_SECONDS
    bench.judge("written in an hour", f"{hourly / 1e6:.1f} MB", "under 10 MB", 0 < hourly < 10e6)
    judge_memory(bench, "a million requests", early, late)


def measure_processes(bench: Bench, trace: Path) -> None:
    def spawn(count: int) -> int:
        assert spawner.stdin and spawner.stdout
        spawner.stdin.write(b"%d\n" % count)
        if not spawner.stdout.readline():
            raise Invalid("cannot start a process")
        # Those that have ended are remembered for a moment.
        time.sleep(2.5)
        return memory_of(recorder)

    with (background(bench.compile("spawner.c", "-static"), bufsize=0, stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE) as spawner,
          recording(trace, spawner.pid, "--ring", "256K") as recorder):
        early, late = spawn(PROCESSES // 5), spawn(PROCESSES - PROCESSES // 5)
    bench.heading("Short processes, with --light and --ring")
    judge_memory(bench, f"{PROCESSES:,} of them", early, late)


def measure(bench: Bench) -> None:
    trace = bench.folder / "trace.weft"
    measure_cost(bench, trace)
    measure_requests(bench, trace)
    measure_processes(bench, trace)
