"""What the tests of probes' values share: building their programs, and running them under gdb."""

import json
import os
import subprocess

from harness import PROGRAMS, ROOT, wait_until
from symbol_tools import library_flags

ARM64_CLANG = ("--target=aarch64-linux-gnu", "-fuse-ld=lld")


def build(program, source, compiler, *flags):
    """`compiler` is gcc or clang, perhaps with "-arm64" after it."""
    name, _, machine = compiler.partition("-")
    if source.endswith(".cpp"):
        name = {"gcc": "g++", "clang": "clang++"}[name]
    if machine:
        flags += ("-static", *(ARM64_CLANG if name == "clang" else ()))
        name = "aarch64-linux-gnu-gcc" if name == "gcc" else name
    return program(f"variables/{source}", *flags, compiler=name)


def line_of(source, comment):
    """The place, as "FILE:LINE", of the line that has the comment."""
    lines = (PROGRAMS / "variables" / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if comment in line)}"


def under_gdb(program, directory, command, binary=None, arm64=False, **job):
    """Runs a job of gdb_probes.py. An arm64 program runs in QEMU's emulation of one process."""
    output, socket = directory / "result.json", directory / "gdb"
    fetcher = program("variables/fetcher.c", "-O0", *library_flags(), "-lm")
    job |= {"fetcher": str(fetcher), "binary": str(binary or command[0]), "output": str(output)}
    emulator = subprocess.Popen(["qemu-aarch64", "-g", socket, *command]) if arm64 else None
    try:
        if emulator:
            wait_until(socket.exists, "the emulator")
            job["socket"] = str(socket)
        # Without the C library's debug information, gdb starts several times faster.
        settings = [] if binary else ["-iex", "set debug-file-directory /nonexistent"]
        done = subprocess.run(
            ["gdb-multiarch" if arm64 else "gdb", "-nx", "-batch", "-iex", "set auto-load off"]
            + [*settings, "-x", ROOT / "tests" / "support" / "gdb_probes.py", "--args", *command],
            env=os.environ | {"WEFT_JOB": json.dumps(job)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
    finally:
        if emulator:
            emulator.kill()
            emulator.wait()
    assert output.exists(), done.stderr
    return json.loads(output.read_text())
