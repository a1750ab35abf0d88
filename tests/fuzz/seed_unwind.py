"""Tiny shared objects with each kind of unwind table."""

import subprocess
import tempfile
from pathlib import Path

SOURCE = """
int leaf(int);
static inline int twice(int x) { return leaf(x) + leaf(x + 1); }
int plain(int x) { return twice(x) * 3; }
int sized(int n) { char room[n]; return leaf((long)room); }
int aligned(int n) { _Alignas(64) char fixed[64]; char room[n]; return leaf(room - fixed); }
"""


def seeds():
    variants = (["-g"], ["-gdwarf-4", "-fno-asynchronous-unwind-tables"], ["-Wl,--no-eh-frame-hdr"])
    commands = [["gcc", *flags] for flags in variants]
    clang = ["clang", "-fuse-ld=lld", "-funwind-tables", "-Wl,--no-rosegment"]
    commands.append([*clang, "--target=i386-linux-gnu"])
    commands += [[*clang, "--target=arm-linux-gnueabihf", state] for state in ("-marm", "-mthumb")]
    for compiler in commands:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "seed.so"
            command = [*compiler, "-O2", "-shared", "-fPIC", "-nostdlib", "-o", output, "-xc", "-"]
            layout = "-Wl,-Ttext=0x1000,-z,max-page-size=16,-z,noseparate-code,-z,norelro"
            subprocess.run([*command, layout], input=SOURCE.encode(), check=True)
            yield output.read_bytes()
