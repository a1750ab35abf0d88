"""What the tests of unwinding and naming share: programs built on src/binary, and oracles."""

import json
import re
import subprocess
from collections import namedtuple

from harness import BUILD, ROOT

Frame = namedtuple("Frame", "function file line")
NAMELESS = Frame("", "", 0)


def run(*command, **options):
    words = [str(word) for word in command]
    options = {"stdout": subprocess.PIPE, "text": True, "timeout": 120} | options
    return subprocess.run(words, check=True, **options).stdout


def library_flags(build=BUILD):
    """For a program that calls the functions of src/binary."""
    options = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    flags = [] if sanitizers == "none" else [f"-fsanitize={sanitizers}"]
    flags += [f"-I{ROOT / 'src'}", build / "libweft-internal.a"]
    return flags + [f"-l{name}" for name in "dw elf lzma z zstd xxhash iberty".split()]


def functions(binary):
    """From nm: the address and size of each function that has a size."""
    lines = re.findall(r"^(\w+) (\w+) [tTW] (.*)", run("nm", "-S", binary), re.M)
    return {name: (int(address, 16), int(size, 16)) for address, size, name in lines}


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary))[1]


def by_build_id(directory, binary):
    """Where the binary's debug file belongs under the directory, whose folders this makes."""
    digits = build_id(binary)
    path = directory / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def split(binary, stripped, debug, link=False):
    run("objcopy", "--only-keep-debug", binary, debug)
    links = [f"--add-gnu-debuglink={debug}"] if link else []
    run("objcopy", "--strip-all", *links, binary, stripped)


def add_mini_debug_info(binary, stripped):
    """As Fedora does."""
    symbols = stripped.with_suffix(".symbols")
    split(binary, stripped, symbols)
    run("strip", "--strip-debug", symbols)
    run("xz", symbols)
    run("objcopy", "--add-section", f".gnu_debugdata={symbols}.xz", stripped)


def llvm_frames(binary, addresses):
    text = "".join(f"{address:#x}\n" for address in addresses)
    output = run("llvm-symbolizer", "--output-style=JSON", "-f=short", "-e", binary, input=text)
    return [
        [Frame(one["FunctionName"], one["FileName"], one["Line"]) for one in answer["Symbol"]]
        for answer in map(json.loads, output.splitlines())
    ]
