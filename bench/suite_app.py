"""Application events beside LTTng-UST: the cost of one, the rate, the file, and reading it."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import (
    BUILD, ROOT, WEFT, Bench, Command, Invalid, Word, background, free_port, lossless, run,
    wait_until, words,
)

EVENTS = 5_000_000
PACED_MILLIONS = 3
SUSTAINED_SECONDS = 10
SUSTAINED_MILLIONS = 10


def cost(*command: Word, **options: Any) -> float:
    """The nanoseconds of CPU time that the workload gives for one event."""
    return float(run(*command, **options).output.split()[0])


@dataclass
class Lttng:
    """A session daemon of the benchmark's own. Root's would be the whole machine's."""

    home: Path
    options: dict[str, Any]

    @property
    def trace(self) -> Path:
        return self.home / "trace"

    def command(self, *arguments: str | Path) -> str:
        outcome = run("lttng", "--no-sessiond", *arguments, **self.options)
        return outcome.output + outcome.errors

    def is_ready(self) -> bool:
        probe = ["lttng", "--no-sessiond", "list"]
        return subprocess.run(words(probe), capture_output=True, **self.options).returncode == 0

    def record(self, *workload: Path | int) -> float:
        """With buffers as large as weft's: at its default size LTTng discards events."""
        shutil.rmtree(self.trace, ignore_errors=True)
        self.command("create", "bench", "--output", self.trace)
        try:
            self.command("enable-channel", "-u", "--subbuf-size=4M", "--num-subbuf=8", "channel")
            self.command("enable-event", "-u", "-c", "channel", "bench:event")
            self.command("start")
            nanoseconds = cost(*workload, **self.options)
            if "discarded" in self.command("stop"):
                raise Invalid("LTTng discarded events")
        finally:
            self.command("destroy", "bench")
        return nanoseconds

    def count(self) -> int:
        counter = ["--component=sink.utils.counter", "--params=step=+0"]
        match = re.search(r"(\d+) Event messages", run("babeltrace2", self.trace, *counter).output)
        return int(match[1]) if match else 0


@contextmanager
def private_lttng() -> Iterator[Lttng]:
    before = set(Path("/dev/shm").glob("lttng-ust-wait-*"))
    with tempfile.TemporaryDirectory(prefix="weft-bench-lttng-") as home:
        options: dict[str, Any] = {"env": {**os.environ, "LTTNG_HOME": home, "HOME": home}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        lttng = Lttng(Path(home), options)
        try:
            port = f"--agent-tcp-port={free_port()}"
            with background("lttng-sessiond", "--no-kernel", port, **options):
                wait_until(lttng.is_ready, "lttng-sessiond")
                yield lttng
        finally:
            for left in set(Path("/dev/shm").glob("lttng-ust-wait-*")) - before:
                left.unlink()


def build(bench: Bench, destination: Path, *flags: str) -> Path:
    folders = [f"-I{ROOT / folder}" for folder in ("include", "src", "bench/programs")]
    shutil.move(bench.compile("app_events.c", "-pthread", *folders, *flags), destination)
    return destination


def under_weft(
    trace: Path, program: Path, events: int, threads: int, *rate: int, option: str = "--app"
) -> list[float]:
    """The nanoseconds an event, and the millions a second."""
    # Without a pace the program outruns the recorder, so the ring must hold most of the burst.
    room = [] if rate else ["--buffer", "256M"]
    record: Command = [WEFT, "record", "--only", "app", option, "bench", *room, "-o", trace, "--"]
    output = run(*record, program, events, threads, *rate).output
    if lossless(trace)["counts"]["bench:event"] != events * threads:
        raise Invalid("weft's trace does not hold every event")
    return [float(word) for word in output.split()]


def compare_costs(
    bench: Bench, lttng: Lttng, programs: dict[str, Path], trace: Path, *load: int
) -> float:
    times = bench.in_turn({
        "floor (reading the counter)": lambda: cost(programs["floor"], *load),
        "LTTng-UST": lambda: lttng.record(programs["lttng"], *load),
        "weft": lambda: under_weft(trace, programs["weft"], *load)[0],
    })
    if lttng.count() != load[0] * load[1]:
        raise Invalid("LTTng's trace does not hold every event")
    for name, nanoseconds in times.items():
        bench.show(name, f"{nanoseconds:.1f} ns")
    return times["LTTng-UST"] / times["weft"]


def measure_enabled(bench: Bench, lttng: Lttng, programs: dict[str, Path], trace: Path) -> None:
    for threads in (1, 2):
        bench.heading(f"An enabled event of two integers, on {threads} thread{'s' * (threads > 1)}"
                      f" ({EVENTS:,} each, in bursts, {PACED_MILLIONS} M/s each)")
        ratio = compare_costs(bench, lttng, programs, trace, EVENTS, threads, PACED_MILLIONS)
        name = f"LTTng-UST / weft, {threads} at once"
        bench.judge(name, f"{ratio:.1f}", "at least 6", ratio >= 6)
    bench.heading(f"The same in a first burst of {EVENTS:,}, into memory not yet touched")
    ratio = compare_costs(bench, lttng, programs, trace, EVENTS, 1)
    bench.judge("LTTng-UST / weft, first burst", f"{ratio:.1f}", "at least 6", ratio >= 6)


def measure_unchanged(bench: Bench, lttng: Lttng, program: Path, trace: Path) -> None:
    load = EVENTS // 5, 1, PACED_MILLIONS
    bench.heading(f"The program for LTTng-UST, not rebuilt ({load[0]:,} events, in bursts)")
    times = bench.in_turn({
        "lttng": lambda: lttng.record(program, *load),
        "weft --lttng": lambda: under_weft(trace, program, *load, option="--lttng")[0],
    })
    for name, nanoseconds in times.items():
        bench.show(name, f"{nanoseconds:.1f} ns")
    ratio = times["weft --lttng"] / times["lttng"]
    bench.judge("weft --lttng / lttng", f"{ratio:.2f}", "at most 1", ratio <= 1)


def measure_disabled(bench: Bench, lttng: Lttng, programs: dict[str, Path]) -> None:
    bench.heading("A disabled event, with the loop around it")
    times = bench.in_turn({
        "LTTng-UST": lambda: cost(programs["lttng"], 100 * EVENTS, 1, **lttng.options),
        "weft": lambda: cost(programs["weft"], 100 * EVENTS, 1),
    })
    bench.show("LTTng-UST", f"{times['LTTng-UST']:.2f} ns")
    bench.judge("weft", f"{times['weft']:.2f} ns", "under 1 ns", times["weft"] < 1)


def measure_rate(bench: Bench, program: Path, trace: Path) -> None:
    bench.heading(f"Sustained for {SUSTAINED_SECONDS} s without loss, at default buffers")
    events = SUSTAINED_SECONDS * SUSTAINED_MILLIONS * 1_000_000
    millions = under_weft(trace, program, events, 1, SUSTAINED_MILLIONS)[1]
    bench.judge("weft", f"{millions:.1f} M/s", f"{SUSTAINED_MILLIONS} M events/s",
                round(millions, 1) >= SUSTAINED_MILLIONS)


def measure_file(bench: Bench, lttng: Lttng, programs: dict[str, Path], trace: Path) -> None:
    lttng.record(programs["lttng"], EVENTS, 1, PACED_MILLIONS)
    under_weft(trace, programs["weft"], EVENTS, 1, PACED_MILLIONS)
    bench.heading("Bytes an event (a rising id, and a size of 10 scattered bits)")
    size = trace.stat().st_size / EVENTS
    peer = sum(path.stat().st_size for path in lttng.trace.rglob("*") if path.is_file()) / EVENTS
    bench.show("LTTng-UST", f"{peer:.1f}")
    bench.show("weft", f"{size:.2f}")
    bench.judge("weft / LTTng-UST", f"{size / peer:.3f}", "at most 0.2", size <= peer / 5)

    def rate(command: Command) -> Callable[[], float]:
        return lambda: EVENTS / run(*command, discard_output=True).seconds / 1e6

    bench.heading("Reading")
    rates = bench.in_turn({
        "babeltrace2": rate(["babeltrace2", lttng.trace]),
        "weft print": rate([WEFT, "print", trace]),
        "babeltrace2 -o dummy": rate(["babeltrace2", "-o", "dummy", lttng.trace]),
        "weft info": rate([WEFT, "info", trace]),
    }, rounds=3)
    for name, millions in rates.items():
        bench.show(name, f"{millions:.2f} M events/s")
    for ours, theirs in (("weft print", "babeltrace2"), ("weft info", "babeltrace2 -o dummy")):
        ratio = rates[ours] / rates[theirs]
        bench.judge(f"{ours} / {theirs}", f"{ratio:.1f}", "at least 10", ratio >= 10)


def measure(bench: Bench) -> None:
    library = BUILD / "src" / "libweft-trace"
    shared = [f"-L{library}", "-lweft-trace", f"-Wl,-rpath,{library}"]
    trace = bench.folder / "trace.weft"
    with private_lttng() as lttng:
        programs = {
            "weft": build(bench, bench.folder / "weft", *shared),
            "floor": build(bench, bench.folder / "floor", "-DFLOOR"),
            "lttng": build(bench, lttng.home / "lttng", "-DLTTNG", "-llttng-ust", "-ldl"),
        }
        measure_enabled(bench, lttng, programs, trace)
        measure_unchanged(bench, lttng, programs["lttng"], trace)
        measure_disabled(bench, lttng, programs)
        measure_file(bench, lttng, programs, trace)
    measure_rate(bench, programs["weft"], trace)
