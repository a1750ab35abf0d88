"""weft sql and the Parquet export: how fast they read 10 M events, and in how much memory."""

import json
import shutil
from pathlib import Path

from harness import MEBIBYTE, WEFT, Bench, Command, Invalid, lossless, peak_memory, run

CALLS = 5_000_000
SUM_SECONDS = 3
SUM_MEGABYTES = 128
MILLIONS_A_SECOND = 2


def record_reads(bench: Bench, program: Path, calls: int) -> tuple[Path, int]:
    """A trace, and the bytes that its program says that it read."""
    trace = bench.folder / f"{calls}.weft"
    recorded = run(WEFT, "record", "--buffer", "64M", "-o", trace, "--", program, calls,
                   cwd=bench.folder)
    lossless(trace)
    return trace, int(recorded.output)


def sum_by_file(trace: Path, condition: str = "") -> Command:
    query = f"SELECT file, sum(ret) AS bytes FROM calls WHERE name = 'pread64' {condition}"
    return [WEFT, "sql", "--json", f"{query} GROUP BY file ORDER BY bytes DESC", trace]


def export(bench: Bench, trace: Path) -> Command:
    shutil.rmtree(bench.folder / "fleet", ignore_errors=True)
    return [WEFT, "export", "--format", "parquet", "-o", bench.folder / "fleet", trace]


def measure_speed(bench: Bench, trace: Path, total: int) -> None:
    events = lossless(trace)["events"]
    bench.heading(f"Queries over {events:,} events: reads of 64 files")
    ends = json.loads(
        run(WEFT, "sql", "--json", "SELECT min(ts) AS first, max(ts) AS last FROM calls",
            trace).output)
    middle, length = (ends["first"] + ends["last"]) // 2, ends["last"] - ends["first"]
    in_range = f"AND ts BETWEEN {middle} AND {middle + length // 100}"

    def whole() -> float:
        outcome = run(*sum_by_file(trace))
        rows = map(json.loads, outcome.output.splitlines())
        if sum(row["bytes"] for row in rows if "/table-" in row["file"]) != total:
            raise Invalid("the sum by file is not what the program read")
        return outcome.seconds

    seconds = bench.in_turn({
        "whole": whole,
        "part": lambda: run(*sum_by_file(trace, in_range)).seconds,
        "parquet": lambda: run(*export(bench, trace)).seconds,
    })
    bench.judge("a sum by file", f"{seconds['whole']:.2f} s", f"within {SUM_SECONDS} s",
                seconds["whole"] <= SUM_SECONDS)
    bench.judge("the same on 1% of the time", f"{seconds['part']:.3f} s", "within a tenth of that",
                seconds["part"] <= min(seconds["whole"], SUM_SECONDS) / 10)
    rate = events / seconds["parquet"] / 1e6
    bench.judge("export --format parquet", f"{rate:.1f} M events/s",
                f"at least {MILLIONS_A_SECOND}", rate >= MILLIONS_A_SECOND)
    size = sum(path.stat().st_size for path in (bench.folder / "fleet").rglob("*.parquet"))
    bench.show("its size, and the trace's",
               f"{size / events:.1f}, {trace.stat().st_size / events:.1f} bytes an event")


def judge_memory(bench: Bench, name: str, first: int, second: int) -> None:
    bench.judge(name, f"{first / MEBIBYTE:.0f}, {second / MEBIBYTE:.0f} MiB",
                f"within {SUM_MEGABYTES} MB, and a quarter and 4 MiB apart",
                max(first, second) <= SUM_MEGABYTES * 1e6 and second <= 1.25 * first + 4 * MEBIBYTE)


def measure(bench: Bench) -> None:
    program = bench.compile("readers.c")
    trace, total = record_reads(bench, program, CALLS)
    measure_speed(bench, trace, total)
    bench.heading("Peak memory, and on a trace ten times the size")
    small, _ = record_reads(bench, program, CALLS // 10)
    judge_memory(bench, "export --format parquet, 1 M events",
                 peak_memory(*export(bench, small))[0], peak_memory(*export(bench, trace))[0])
    large, _ = record_reads(bench, program, 10 * CALLS)
    judge_memory(bench, "a sum by file, 10 M events", peak_memory(*sum_by_file(trace))[0],
                 peak_memory(*sum_by_file(large))[0])
