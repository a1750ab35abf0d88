"""Compiling a user's BPF object, and reading its maps back."""

import json
import subprocess
from pathlib import Path

from harness import PROGRAMS, ROOT, weft


def compile_object(source, folder, *flags):
    """`source` is a path, or the name of a file in tests/programs/bpf."""
    source = PROGRAMS / "bpf" / source
    output = Path(folder) / source.with_suffix(".o").name
    subprocess.run(["clang", "-target", "bpf", "-O2", "-g", "-Wall", "-Werror", "-c", source,
                    "-I", ROOT / "include", "-I/usr/include/x86_64-linux-gnu", "-o", output,
                    *flags], check=True)
    return output


def reported_maps(trace):
    """Each map as a dictionary, and each global as its value."""
    found = {}
    for each in json.loads(weft("report", "--json", trace).stdout)["maps"]:
        entries = each["entries"]
        is_global = each["kind"] == "global"
        found[each["name"]] = (entries[0]["value"] if is_global
                               else {entry["key"]: entry["value"] for entry in entries})
    return found
