"""What the benchmark suites share: running peers in turn, and judging the results."""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
WEFT = BUILD / "weft"
MEBIBYTE = 1 << 20

Word = str | Path | int
Command = Sequence[Word]


class Invalid(Exception):
    """A run whose figure must not count, as when events were lost."""


@dataclass
class Outcome:
    output: str
    errors: str
    seconds: float


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def run(*command: Word, discard_output: bool = False, **options: Any) -> Outcome:
    """Runs a command, which must succeed, and times it."""
    start = time.perf_counter()
    result = subprocess.run(
        words(command),
        stdout=subprocess.DEVNULL if discard_output else subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        timeout=600,
        **options,
    )
    seconds = time.perf_counter() - start
    if result.returncode != 0:
        raise Invalid(f"{command[0]} ended with {result.returncode}: {result.stderr.strip()}")
    return Outcome(result.stdout or "", result.stderr, seconds)


@contextmanager
def background(*command: Word, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command for the length of the block, then asks it to end and waits for it."""
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.DEVNULL)
    with subprocess.Popen(words(command), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise Invalid(f"gave up waiting for {what}")
        time.sleep(0.02)


def lossless(trace: Path) -> dict[str, Any]:
    """The trace's `weft info --json`. A figure counts only if nothing was lost."""
    facts: dict[str, Any] = json.loads(run(WEFT, "info", "--json", trace).output)
    if facts["lost"]:
        raise Invalid(f"weft lost {facts['lost']:,} events")
    return facts


def resident_bytes(smaps: list[str]) -> tuple[int, int]:
    """In all, and in rings. A mapping that grows while it is listed may come many times."""
    sizes: dict[tuple[str, bool], int] = {}
    key = ("", False)
    for line in smaps:
        addresses = line.split(" ", 1)[0]
        if "-" in addresses:
            key = addresses.split("-")[0], "bpf-map" in line or "memfd:weft" in line
        elif line.startswith("Rss:"):
            sizes[key] = int(line.split()[1]) * 1024
    return sum(sizes.values()), sum(size for (_, is_ring), size in sizes.items() if is_ring)


def peak_memory(*command: Word) -> tuple[int, int]:
    """Runs a command. Returns its peak resident bytes, and how many of them were kernel rings."""
    peak = rings = 0
    with subprocess.Popen(
        words(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            try:
                lines = Path(f"/proc/{process.pid}/smaps").read_text().splitlines()
            except OSError:
                continue
            total, mapped = resident_bytes(lines)
            if total - mapped > peak - rings:
                peak, rings = total, mapped
            time.sleep(0.005)
    if process.returncode != 0:
        raise Invalid(f"{command[0]} ended with {process.returncode}")
    return peak, rings


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass
class Share:
    """The mean of the middle half of some ratios, and its standard error."""

    mean: float
    error: float

    @staticmethod
    def of(ratios: list[float]) -> "Share":
        ordered, quarter = sorted(ratios), len(ratios) // 4
        middle = ordered[quarter:len(ordered) - quarter]
        clipped = [min(max(ratio, middle[0]), middle[-1]) for ratio in ordered]
        spread = statistics.stdev(clipped) * len(ordered) ** 0.5 / len(middle)
        return Share(statistics.mean(middle), spread)

    def __str__(self) -> str:
        return f"{self.mean:.1%} ± {self.error * 100:.1f}"


@dataclass
class Bench:
    """A suite is a module suite_NAME.py with `def measure(bench: Bench) -> None`."""

    folder: Path
    rounds: int
    missed: list[str] = field(default_factory=list)
    options: argparse.Namespace = field(default_factory=argparse.Namespace)

    def in_turn(
        self, contenders: Mapping[str, Callable[[], float]], rounds: int | None = None
    ) -> dict[str, float]:
        """Each contender's median. They take turns, so that drift falls on all alike."""
        figures: dict[str, list[float]] = {name: [] for name in contenders}
        names = list(contenders)
        for turn in range(rounds or self.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                figures[name].append(contenders[name]())
        return {name: statistics.median(values) for name, values in figures.items()}

    def compile(self, source: str, *flags: Word) -> Path:
        """Builds a program of bench/programs."""
        program = self.folder / Path(source).stem
        compiler = shutil.which("cc") or "gcc"
        run(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-o", program,
            ROOT / "bench" / "programs" / source, *flags)
        return program

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def show(self, name: str, figure: str) -> None:
        print(f"  {name:<44} {figure}", flush=True)

    def judge(self, name: str, figure: str, target: str, met: bool) -> None:
        self.show(name, f"{figure:<14} {'met' if met else 'MISSED':<7} target: {target}")
        if not met:
            self.missed.append(f"{name}: {figure}, target {target}")
