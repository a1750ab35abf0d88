"""Without root: system calls through ptrace, against strace -f."""

import os
import shutil
import tempfile
from pathlib import Path

from harness import WEFT, Bench, Command, Invalid, lossless, run

NOBODY = 65534
AS_NOBODY: Command = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
CALLS = 20_000


def compare(bench: Bench, folder: Path, title: str, workload: Command) -> None:
    """Each tracer writes to a file, and is timed from its start to its end."""
    bench.heading(title)
    weft, output = folder / "weft", folder / "output"

    def seconds(tracer: Command) -> float:
        output.unlink(missing_ok=True)
        outcome = run(*AS_NOBODY, *tracer, *workload, discard_output=True, cwd=folder)
        if "record" in tracer and "ptrace" not in lossless(output)["attributes"]["rootless"]:
            raise Invalid("weft could not use ptrace")
        if "trace" in tracer and "were lost" in outcome.errors:
            raise Invalid("weft lost events")
        return outcome.seconds

    times = bench.in_turn({
        "untraced": lambda: seconds([]),
        "strace -f": lambda: seconds(["strace", "-f", "-o", output]),
        "weft trace": lambda: seconds([weft, "trace", "-o", output, "--"]),
        "weft record --only syscalls":
            lambda: seconds([weft, "record", "--only", "syscalls", "-o", output, "--"]),
        "weft record": lambda: seconds([weft, "record", "-o", output, "--"]),
    })
    for name, time in times.items():
        bench.show(name, f"{time * 1000:,.0f} ms")
    for name in [name for name in times if name.startswith("weft")]:
        ratio = times[name] / times["strace -f"]
        # A whole recording also has samples, stacks and switches, so strace is no peer of it.
        if name == "weft record":
            bench.show(f"{name} / strace -f", f"{ratio:.2f}")
        else:
            bench.judge(f"{name} / strace -f", f"{ratio:.2f}", "at most 1", ratio <= 1)


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as name:
        folder = Path(name)
        os.chown(folder, NOBODY, NOBODY)
        shutil.copy(WEFT, folder)
        getppid = shutil.copy(bench.compile("getppid.c"), folder)
        compare(bench, folder, f"{CALLS:,} getppid", [getppid, CALLS])
        compare(bench, folder, "Files: find and stat in /usr/include",
                ["find", "/usr/include", "-size", "+0"])
        compare(bench, folder, "Processes: 200 short ones",
                ["sh", "-c", "for i in $(seq 200); do /bin/true; done"])
