"""The frames of language runtimes: how whole their stacks are, and what they cost."""

import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import (MEBIBYTE, ROOT, WEFT, Bench, Command, Invalid, Share, background, lossless,
                     run, wait_until)

PROGRAMS = ROOT / "bench" / "programs"
RATE = 999
MEMORY_LIMIT = 256 * MEBIBYTE
GROWTH_LIMIT = 8 * MEBIBYTE


@dataclass
class Runtime:
    """Its program computes until it is ended, and writes a byte for each small unit of work."""

    language: str  # as frames have it
    tool: str  # must be on PATH
    command: Callable[[Bench], Command]  # may build the program first
    peer: Callable[[int], Command] | None = None  # another profiler, attached to that pid


def build_go(bench: Bench) -> Command:
    run("go", "build", "-ldflags=-s -w", "-o", bench.folder / "busy-go", PROGRAMS / "busy.go")
    return [bench.folder / "busy-go"]


def find_py_spy() -> str:
    """Debian lacks it, so it comes from conda-forge unless it is on PATH."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = cache / "weft-bench" / "py-spy" / "bin" / "py-spy"
    if not shutil.which("py-spy") and not program.exists() and shutil.which("micromamba"):
        run("micromamba", "create", "--yes", "--quiet", "--prefix", program.parents[1],
            "--override-channels", "-c", "conda-forge", "py-spy")
    return str(program) if program.exists() else "py-spy"


RUNTIMES = [
    Runtime("go", "go", build_go),
    Runtime("python", "python3", lambda _: ["/usr/bin/python3", PROGRAMS / "busy.py"],
            lambda pid: [find_py_spy(), "record", "--nonblocking", "--rate", RATE,
                         "--format", "raw", "-o", "/dev/null", "--pid", pid]),
    Runtime("javascript", "node", lambda _: ["node", PROGRAMS / "progress.js"]),
    Runtime("java", "javac", lambda _: ["java", PROGRAMS / "Busy.java"]),
]


def recorder(trace: Path, pid: int) -> Command:
    trace.unlink(missing_ok=True)
    return [WEFT, "record", "-o", trace, "--only", "samples", "-F", RATE, "-p", pid]


def judge_stacks(bench: Bench, runtime: Runtime, trace: Path) -> None:
    lossless(trace)
    events = map(json.loads, run(WEFT, "print", "--json", trace).output.splitlines())
    samples = [event for event in events if event["event"] == "sample"]
    frames = [frame for sample in samples for frame in sample["stack"]
              if frame.get("language") == runtime.language]
    if len(frames) < len(samples) or not samples:
        raise Invalid(f"{len(samples)} samples have only {len(frames)} {runtime.language} frames")
    whole = sum("stack_incomplete" not in sample for sample in samples) / len(samples)
    has_name = sum(frame["function"] not in (None, "[unknown]") for frame in frames) / len(frames)
    bench.judge("Stacks that reach the root", f"{whole:.2%}", "99%", whole >= 0.99)
    bench.judge("The runtime's frames that are named", f"{has_name:.2%}", "99%", has_name >= 0.99)


def peak_bytes(folder: Path, command: Command) -> int:
    """From the kernel, by way of GNU time: a child of ours would start out with our own peak."""
    run("time", "-f", "%M", "-o", folder / "peak", *command)
    return int((folder / "peak").read_text()) * 1024


def judge_memory(bench: Bench, trace: Path, pid: int) -> None:
    short, long = (peak_bytes(bench.folder, [*recorder(trace, pid), "-d", length])
                   for length in ("3s", "12s"))
    bench.judge("The recorder's peak memory", f"{long / MEBIBYTE:.0f} MiB", "256 MiB",
                long < MEMORY_LIMIT)
    bench.judge("Its growth from 3 s to 12 s", f"{(long - short) / MEBIBYTE:.0f} MiB", "8 MiB",
                long - short < GROWTH_LIMIT)


def judge_speed(bench: Bench, runtime: Runtime, trace: Path, pid: int, progress: Path) -> None:
    """Each traced moment is set against the untraced moments just before and after it."""
    def rate(seconds: float) -> float:
        first, start = progress.stat().st_size, time.perf_counter()
        time.sleep(seconds)
        return (progress.stat().st_size - first) / (time.perf_counter() - start)

    def kept(command: Command, is_ready: Callable[[], bool]) -> float:
        before = rate(0.3)
        with background(*command):
            wait_until(is_ready, str(command[0]))
            time.sleep(0.3)
            traced = rate(0.6)
        return 2 * traced / (before + rate(0.3))

    peer = runtime.peer(pid) if runtime.peer else None
    if peer and not shutil.which(str(peer[0])):
        bench.show(str(peer[0]), "skipped: neither it nor micromamba is on PATH")
        peer = None
    ours, theirs = [], []
    for _ in range(max(2 * bench.rounds, 4)):
        ours.append(kept(recorder(trace, pid), trace.exists))
        theirs.append(kept(peer, lambda: True) if peer else 0)
    share = Share.of(ours)
    bench.judge(f"Speed kept at {RATE} Hz", str(share), "97%", share.mean >= 0.97)
    if peer:
        other = Share.of(theirs)
        bench.judge(f"Speed kept under {Path(str(peer[0])).name}", str(other),
                    "no more than under weft",
                    other.mean <= share.mean + share.error + other.error)


def measure(bench: Bench) -> None:
    trace, progress = bench.folder / "runtime.weft", bench.folder / "progress"
    for runtime in RUNTIMES:
        bench.heading(f"Stacks of a running {runtime.language} program")
        if not shutil.which(runtime.tool):
            bench.show(runtime.tool, "skipped: it is not on PATH")
            continue
        with (progress.open("wb") as output,
              background(*runtime.command(bench), stdout=output) as busy):
            wait_until(lambda: progress.stat().st_size > 100, "the program's first work")
            judge_memory(bench, trace, busy.pid)
            judge_stacks(bench, runtime, trace)
            judge_speed(bench, runtime, trace, busy.pid, progress)
