"""Names and facts of binaries, without a recording, against binutils and LLVM."""

import os
import random
import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from symbol_tools import (
    NAMELESS,
    Frame,
    add_mini_debug_info,
    build_id,
    by_build_id,
    functions,
    library_flags,
    llvm_frames,
    run,
    split,
)

LIBC = Path(run("gcc", "-print-file-name=libc.so.6").strip()).resolve()


@pytest.fixture
def namer(program):
    return program("symbols/namer.c", *library_flags())


def parse_frames(output):
    rows = [[line.split("\t") for line in block.split("\n")] for block in output.split("\n\n")[:-1]]
    return [[Frame(name, file, int(line)) for name, file, line in frames] for frames in rows]


def lines_of(addresses):
    return "".join(f"{address:x}\n" for address in addresses)


@pytest.fixture
def name(namer):
    def ask(binary, addresses, *directories):
        output = run(namer, binary, *directories, input=lines_of(addresses))
        return parse_frames(output.split("\n", 1)[1])

    return ask


def addresses_in(binary, *names):
    spans = [span for key, span in functions(binary).items() if key.split(".")[0] in names]
    assert spans
    return [address for start, size in spans for address in range(start, start + size)]


def places(answers):
    return [[(os.path.normpath(f.file), f.line) for f in frames] for frames in answers]


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",), ("-fuse-ld=lld",), None])
def test_facts_are_those_of_readelf(namer, program, tmp_path, flags):
    binary, debug = tmp_path / "stripped", tmp_path / "some.debug"
    source = LIBC if flags is None else program("symbols/inlined.c", *flags)
    run("objcopy", "--remove-section=.gnu_debuglink", source, tmp_path / "whole")
    split(tmp_path / "whole", binary, debug, link=True)
    headers = run("readelf", "-lW", binary)
    loads = re.findall(r"LOAD +\S+ (\S+) \S+ \S+ (\S+)", headers)
    low, high = int(loads[0][0], 16), int(loads[-1][0], 16) + int(loads[-1][1], 16)
    is_pic, crc = int("type is DYN" in headers), zlib.crc32(debug.read_bytes())
    expected = f"{low} {high - low} {is_pic} {build_id(binary)} {crc} some.debug\n"
    assert run(namer, binary, input="") == expected


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-gdwarf-2", "-no-pie")),
        ("gcc", ("-gdwarf-4", "-gz")),
        ("gcc", ("-gdwarf64", "-static")),
        ("gcc", ("-flto",)),
        ("gcc", ("-Wl,--compress-debug-sections=zstd",)),
        ("clang", ()),
        ("clang", ("-gdwarf-4", "-fuse-ld=lld")),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_frames_are_those_of_llvm(name, program, tmp_path, compiler, flags):
    binary = program("symbols/inlined.c", *flags, compiler=compiler)
    addresses = addresses_in(binary, "main", "spin")
    run("objcopy", "--decompress-debug-sections", binary, tmp_path / "plain")
    found, expected = name(binary, addresses), llvm_frames(tmp_path / "plain", addresses)
    assert places(found) == places(expected)
    chains = [[frame.function for frame in frames] for frames in found]
    assert chains == [[frame.function.split(".")[0] for frame in frames] for frames in expected]
    assert ["innermost", "middle", "spin"] in chains


@pytest.mark.parametrize("compiler, linker", [("gcc", "bfd"), ("clang", "lld")])
def test_discarded_function_lends_nothing(name, program, compiler, linker):
    flags = ("-ffunction-sections", f"-fuse-ld={linker}")
    whole = program("symbols/inlined.c", *flags, compiler=compiler)
    collected = program("symbols/inlined.c", *flags, "-Wl,--gc-sections", compiler=compiler)
    assert functions(whole)["discarded"][1] > functions(collected)["spin"][0]
    found = name(collected, addresses_in(collected, "spin", "_start"))
    assert found == name(whole, addresses_in(whole, "spin", "_start"))


def test_libc_through_its_debug_package(name):
    debug = Path("/usr/lib/debug/.build-id") / re.sub("(..)(.*)", r"\1/\2.debug", build_id(LIBC))
    table, generator = functions(debug), random.Random(1)
    spans = generator.sample(sorted(table.values()), 400)
    addresses = [start + generator.randrange(size) for start, size in spans]
    found, expected = name(LIBC, addresses), llvm_frames(debug, addresses)
    for ours, theirs in zip(found, expected, strict=True):
        assert [(Path(f.file).name, f.line) for f in ours] == [
            (Path(f.file).name, f.line) for f in theirs
        ]
        assert [f.function for f in ours[:-1]] == [f.function for f in theirs[:-1]]
    wanted = ["malloc", "free", "read", "write", "__libc_start_call_main"]
    assert [f[-1].function for f in name(LIBC, [table[key][0] for key in wanted])] == wanted


def test_nothing_outside_a_symbol_has_its_name(name, program):
    binary = program("symbols/inlined.c", "-g0", "-falign-functions=256")
    start, size = functions(binary)["spin"]
    found = name(binary, [start - 1, start, start + size - 1, start + size])
    assert [frames[0].function for frames in found] == ["", "spin", "spin", ""]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-fuse-ld=lld",)),
        ("gcc", ("-fcf-protection", "-Wl,-z,ibtplt")),
        ("aarch64-linux-gnu-gcc", ()),
    ],
)
def test_plt_entries_are_named_as_objdump_does(name, program, compiler, flags):
    binary = program("symbols/shapes.c", *flags, compiler=compiler)
    listing = run(compiler.replace("gcc", "objdump"), "-d", binary)
    entries = re.findall(r"^\w+ <(\w+@plt)>:\n((?: .*\n)+)", listing, re.M)
    expected = {
        int(address, 16): label
        for label, body in entries
        for address in re.findall(r"^ +(\w+):", body, re.M)
    }
    assert "qsort@plt" in expected.values()
    assert [frames[0].function for frames in name(binary, expected)] == list(expected.values())


def test_plt_entry_of_an_indirect_function(name, program):
    binary = program("symbols/shapes.c", "-static")
    sections = run("readelf", "-SW", binary)
    start, size = re.search(r"\.plt +PROGBITS +(\w+) \w+ (\w+)", sections).groups()
    found = name(binary, range(int(start, 16), int(start, 16) + int(size, 16), 8))
    assert {"memset@plt", "strcmp@plt"} <= {frames[0].function for frames in found}


@pytest.mark.parametrize("offline", [False, True])
def test_names_that_dwz_moved_to_a_shared_file(name, program, tmp_path, offline):
    binary = program("symbols/inlined.c", "-gdwarf-4")
    one, other, shared = tmp_path / "one", tmp_path / "other", tmp_path / "shared.debug"
    shutil.copy(binary, one)
    shutil.copy(program("symbols/inlined.c", "-gdwarf-4", "-DSPIN=other"), other)
    run("dwz", "-m", shared, "--relative", one, other)
    addresses, directories = addresses_in(binary, "spin"), [tmp_path] * offline
    assert name(one, addresses, *directories) == name(binary, addresses)
    shared.unlink()
    os.mkfifo(shared)
    found = {frame.function for frames in name(one, addresses, *directories) for frame in frames}
    assert found - {"middle"} == {"", "spin"}


def test_debug_directory_matches_by_contents_only(name, program, tmp_path):
    binary, stripped = program("symbols/inlined.c"), tmp_path / "inlined"
    impostor, directory = program("symbols/inlined.c", "-DSPIN=other"), tmp_path / "debug"
    (directory / "deep").mkdir(parents=True)
    split(binary, stripped, tmp_path / "inlined.debug", link=True)
    for path in ("inlined", "inlined.debug", by_build_id(directory, binary)):
        shutil.copy(impostor, directory / path)
    os.mkfifo(directory / "pipe")
    (directory / "loop").symlink_to(directory)
    addresses = addresses_in(binary, "spin")
    assert name(stripped, addresses, directory) == [[NAMELESS]] * len(addresses)
    shutil.copy(binary, directory / "deep" / "any name")
    assert name(stripped, addresses, directory) == name(binary, addresses)


def test_32_bit_file(name, tmp_path):
    source = tmp_path / "narrow.c"
    source.write_text("int one(void) { return 1; }\nint two(void) { return 2; }\n")
    binary = tmp_path / "narrow.so"
    flags = ["--target=i386-linux-gnu", "-g", "-shared", "-nostdlib", "-fuse-ld=lld"]
    run("clang", *flags, source, "-o", binary)
    assert name(binary, [functions(binary)["two"][0]]) == [[Frame("two", str(source), 2)]]


@pytest.mark.parametrize("padding", [0, 2 << 20], ids=["small", "large"])
@pytest.mark.parametrize("change", ["deleted", "truncated", "rewritten"])
def test_file_changed_after_it_was_opened(namer, name, program, spawn, tmp_path, padding, change):
    binary, path = program("symbols/inlined.c"), tmp_path / "inlined"
    path.write_bytes(binary.read_bytes() + bytes(padding))
    before = path.stat()
    process = spawn(namer, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    if change == "deleted":
        path.unlink()
    elif change == "truncated":
        path.write_bytes(b"")
    else:
        other = program("symbols/inlined.c", "-DSPIN=twin").read_bytes()
        path.write_bytes(other.ljust(before.st_size, b"\0"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    addresses = addresses_in(binary, "spin")
    found = parse_frames(process.communicate(lines_of(addresses), timeout=60)[0])
    if padding and change != "deleted":
        assert found == [[Frame("spin", "", 0)]] * len(addresses)
    else:
        assert found == name(binary, addresses)


def damage(data, generator):
    """Changes a few words in the headers or in one section."""
    data = bytearray(data)
    table, count = struct.unpack_from("<Q", data, 40)[0], struct.unpack_from("<H", data, 60)[0]
    spans = [struct.unpack_from("<QQ", data, table + 64 * index + 24) for index in range(count)]
    spans = [span for span in spans if span[1]] + [(0, 1024), (table, 64 * count)] * 3
    start, size = generator.choice(spans)
    for _ in range(generator.choice([1, 2, 8, 32])):
        width, at = generator.choice([1, 1, 2, 4, 8]), start + generator.randrange(size)
        data[at:at + width] = generator.choice(
            [generator.randbytes(width), bytes(width), b"\xff" * width]
        )
    return data[:generator.randrange(len(data))] if generator.random() < 0.03 else data


def test_damaged_files_do_no_harm(namer, program, tmp_path):
    """WEFT_FUZZ_ROUNDS makes a longer run of it, which is best done with the sanitizers."""
    plain, mini = program("symbols/inlined.c"), tmp_path / "mini"
    add_mini_debug_info(plain, mini)
    binaries = [
        plain,
        program("symbols/inlined.c", "-gdwarf-4", "-gz"),
        program("symbols/inlined.c", compiler="clang"),
        program("symbols/shapes.c", "-gdwarf-4", "-fno-asynchronous-unwind-tables"),
        program("symbols/shapes.c", "-fuse-ld=lld"),
        mini,
    ]
    addresses, path = lines_of(range(0x1000, 0x2100, 7)).encode(), tmp_path / "damaged"
    for seed in range(int(os.environ.get("WEFT_FUZZ_ROUNDS", "150"))):
        path.write_bytes(damage(binaries[seed % len(binaries)].read_bytes(), random.Random(seed)))
        result = subprocess.run([namer, path], input=addresses, capture_output=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, b""), f"seed {seed}"
