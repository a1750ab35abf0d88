"""Printing perf.data and CTF beside their own readers, and memory on ten times the size."""

import json
import resource
import shutil
import struct
from pathlib import Path

from harness import MEBIBYTE, WEFT, Bench, Command, peak_memory, run

CALLS = 300_000
CTF_EVENTS = 300_000
PACKET_EVENTS = 5000
METADATA = """/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = true; } := s32;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
typealias integer { size = 8; align = 8; encoding = UTF8; } := letter;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
clock { name = monotonic; freq = 1000000000; };
stream {
    packet.context := struct { u64 content_size; u64 packet_size; u32 cpu_id; };
    event.header := struct { integer { size = 64; map = clock.monotonic.value; } timestamp; };
};
event {
    name = "sched_switch";
    fields := struct {
        letter prev_comm[16]; s32 prev_tid; s32 prev_prio; s32 prev_state;
        letter next_comm[16]; s32 next_tid; s32 next_prio;
    };
};
"""


def cpu_seconds(*command: str | Path | int) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    run(*command, discard_output=True)
    return spent() - before


def compare(bench: Bench, what: str, path: Path, peer: Command, least: int) -> None:
    count = json.loads(run(WEFT, "info", "--json", path).output)["events"]
    name = " ".join(str(word) for word in peer[:2] if word != path)
    bench.heading(f"Printing {what}: {count:,} events, in CPU time")
    times = bench.in_turn({
        name: lambda: cpu_seconds(*peer),
        "weft print": lambda: cpu_seconds(WEFT, "print", path),
    })
    for reader, seconds in times.items():
        bench.show(reader, f"{seconds:.2f} s, {count / seconds / 1e6:.2f} M events/s")
    ratio = times[name] / times["weft print"]
    bench.judge(f"{name} / weft, {what}", f"{ratio:.1f}", f"at least {least}", ratio >= least)


def compare_memory(bench: Bench, what: str, small: Path, large: Path) -> None:
    less, more = (peak_memory(WEFT, "print", path)[0] / MEBIBYTE for path in (small, large))
    bench.judge(f"memory on 10 times the {what}", f"{less:.0f}, {more:.0f} MiB",
                "flat", more <= 1.25 * less + 4)


def perf_record(path: Path, options: Command, *command: str | Path | int) -> Path:
    """What perf loses does not matter here: both readers print the same file."""
    path.unlink(missing_ok=True)
    run("perf", "record", "-qN", "--no-bpf-event", "-o", path, *options, "--", *command)
    return path


def write_ctf(folder: Path, count: int) -> Path:
    """The scheduler's events on four CPUs, as LTTng's kernel tracer lays them out."""
    folder.mkdir()
    (folder / "metadata").write_text(METADATA)
    event = struct.Struct("<Q16s3i16s2i")
    bits = 8 * (24 + PACKET_EVENTS * event.size)
    for cpu in range(4):
        with open(folder / f"channel_{cpu}", "wb") as stream:
            for first in range(0, count // 4, PACKET_EVENTS):
                stream.write(struct.pack("<IQQI", 0xC1FC1FC1, bits, bits, cpu))
                stream.write(b"".join(
                    event.pack(1000 * n + cpu, b"server", n % 97, 20, 1, b"client", n % 89, 20)
                    for n in range(first, first + PACKET_EVENTS)
                ))
    return folder


def measure(bench: Bench) -> None:
    caller = bench.compile("getppid.c")
    calls: Command = ["-e", "raw_syscalls:sys_enter", "-m", "16M"]
    small = perf_record(bench.folder / "small.data", calls, caller, CALLS)
    compare(bench, "tracepoints", small, ["perf", "script", "-i", small], 3)
    # Memory follows the size of perf's rings, which only a long recording fills if they are large.
    small = perf_record(small, calls[:2], caller, CALLS)
    large = perf_record(bench.folder / "large.data", calls[:2], caller, 10 * CALLS)
    compare_memory(bench, "perf.data", small, large)
    large.unlink()

    clock: Command = ["-e", "cpu-clock", "-F", "25000", "-m", "16M"]
    for what, options in [("samples", clock), ("call chains", [*clock, "-g"])]:
        samples = perf_record(bench.folder / "samples.data", options, caller, 60 * CALLS)
        compare(bench, what, samples, ["perf", "script", "-i", samples], 3)

    small = write_ctf(bench.folder / "small", CTF_EVENTS)
    compare(bench, "CTF", small, ["babeltrace2", small], 1)
    large = write_ctf(bench.folder / "large", 10 * CTF_EVENTS)
    compare_memory(bench, "CTF", small, large)
    shutil.rmtree(large)
