"""Every source of names, through `weft record`."""

import bisect
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import pytest
from harness import PROGRAMS, events, named, weft
from symbol_tools import add_mini_debug_info, build_id, by_build_id, run, split

SOURCE = PROGRAMS / "symbols" / "inlined.c"
WITH_DWARF = ["innermost", "middle", "spin", "main"]


def stacks_of(all_events):
    samples = named(all_events, "sample")
    assert len(samples) >= 20
    return [sample["stack"] for sample in samples]


@pytest.fixture
def profile(record):
    def take(*command, **options):
        return stacks_of(record("--only", "samples", "--", *command, **options))

    return take


def hottest(stacks, binary):
    """The frames within the binary, short of _start, that most samples have."""
    module = str(binary)
    own = [[f for f in stack if f["module"] == module][:-1] for stack in stacks]
    chains = [[frame["function"] for frame in frames] for frames in own]
    return own[chains.index(max(chains, key=chains.count))]


def chain(stacks, binary):
    return [frame["function"] for frame in hottest(stacks, binary)]


def line_with(text):
    return next(n for n, line in enumerate(SOURCE.read_text().split("\n"), 1) if text in line)


@pytest.fixture
def binary(program):
    return program("symbols/inlined.c")


@pytest.fixture
def stripped(binary, tmp_path):
    """With its debug file at `elsewhere/inlined.debug`, where the recorder does not look."""
    (tmp_path / "elsewhere").mkdir()
    split(binary, tmp_path / "inlined", tmp_path / "elsewhere" / "inlined.debug", link=True)
    return tmp_path / "inlined"


@pytest.fixture
def debug_file(stripped):
    return stripped.parent / "elsewhere" / "inlined.debug"


def test_inlined_frames_files_and_lines(profile, binary):
    frames = hottest(profile(binary), binary)
    assert [frame["function"] for frame in frames] == WITH_DWARF
    assert {frame["file"] for frame in frames} == {str(SOURCE)}
    assert frames[0]["line"] in (line_with("i < 200000"), line_with("sink +="))
    calls = [line_with(f"the call of {name}") for name in WITH_DWARF[:-1]]
    assert [frame["line"] for frame in frames[1:]] == calls


def test_symtab(profile, program):
    binary = program("symbols/inlined.c", "-g0")
    assert chain(profile(binary), binary) == ["spin", "main"]


def test_dynsym_leaves_other_functions_as_offsets(profile, program, trace):
    binary = program("symbols/inlined.c", "-s", "-rdynamic")
    assert chain(profile(binary), binary) == [None, "main"]
    assert re.search(r";main;inlined\+0x\w+ ", weft("flame", "--folded", trace).stdout)


def test_mini_debug_info(profile, binary, tmp_path):
    mini = tmp_path / "mini"
    add_mini_debug_info(binary, mini)
    assert chain(profile(mini), mini) == ["spin", "main"]


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_debug_link_is_checked_by_crc(profile, stripped, debug_file, folder):
    (stripped.parent / folder).mkdir(exist_ok=True)
    copy = Path(shutil.copy(debug_file, stripped.parent / folder))
    assert chain(profile(stripped), stripped) == WITH_DWARF
    copy.write_bytes(copy.read_bytes() + b"\0")
    assert chain(profile(stripped), stripped) == [None, None]


def test_build_id_of_a_system_library(profile, binary):
    frames = [frame for stack in profile(binary) for frame in stack]
    files = {frame["file"] for frame in frames if frame["function"] == "__libc_start_call_main"}
    assert [Path(file).name for file in files] == ["libc_start_call_main.h"]


def test_build_id_under_the_targets_own_root(profile, stripped, debug_file, tmp_path):
    shutil.copy(debug_file, by_build_id(tmp_path / "debug", stripped))
    script = f"mount --bind {tmp_path}/debug /usr/lib/debug && {stripped} && sleep 2"
    assert chain(profile("unshare", "--mount", "sh", "-c", script), stripped) == WITH_DWARF


@pytest.fixture
def debuginfod(stripped, debug_file):
    """A server on loopback that has that one file, and notes what it is asked for."""
    wanted, data = f"/buildid/{build_id(stripped)}/debuginfo", debug_file.read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = data if self.path == wanted else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_debuginfod_only_where_it_is_set_up(profile, stripped, debuginfod, tmp_path):
    environment = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
    assert chain(profile(stripped, env=environment), stripped) == [None, None]
    assert not debuginfod.asked and not (tmp_path / "cache").exists()
    environment["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{debuginfod.server_port}"
    assert chain(profile(stripped, env=environment), stripped) == WITH_DWARF


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cplusplus(profile, program, compiler):
    binary = program("symbols/classes.cpp", compiler=compiler)
    add, total, checkout, main = chain(profile(binary), binary)
    assert (add, total, main) == ("shop::Cart<long>::add", "shop::Cart<long>::total", "main")
    assert re.fullmatch(r"main::(\{lambda\(\)#1\}|\$_0)::operator\(\)", checkout)


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc, which --all installs")
@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)])
def test_rust(profile, tmp_path, flags):
    binary = tmp_path / "traits"
    run("rustc", "-O", "-g", *flags, PROGRAMS / "symbols" / "traits.rs", "-o", binary)
    names = chain(profile(binary), binary)
    first = names.index("traits::shop::add")
    assert names[first + 1:first + 3] == [
        "<traits::shop::Cart as traits::shop::Total>::total",
        "traits::main",
    ]


def test_kernel_names_are_those_of_kallsyms(profile):
    stacks = profile("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=1500")
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    text = next(int(row[0], 16) for row in rows if row[2] == "_stext")
    starts = sorted(((int(row[0], 16) - text) % 2**64, row[2]) for row in rows)
    frames = {
        (frame["address"] - (index > 0), frame["function"])
        for stack in stacks[::10]
        for index, frame in enumerate(stack)
        if frame["module"] == "[kernel]" and not (frame["function"] or "bpf_").startswith("bpf_")
    }
    assert "vfs_read" in {function for _, function in frames}
    for address, function in frames:
        start, _ = starts[bisect.bisect(starts, (address, "~")) - 1]
        assert starts[bisect.bisect_left(starts, (start, function))] == (start, function)


@pytest.mark.parametrize("contained", [False, True])
def test_node(record, tmp_path, contained):
    command = ["node", "--perf-basic-prof", "-e", (PROGRAMS / "symbols" / "hot.js").read_text()]
    if contained:
        script = 'mount -t tmpfs none /tmp && exec "$@"'
        command = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh", *command]
    everything = record("--only", "samples", "--", *command, cwd=tmp_path)
    if not contained:
        os.unlink(f"/tmp/perf-{named(everything, 'sample')[-1]['pid']}.map")
    hot = [
        sample
        for sample in named(everything, "sample")
        if any("hotLoop" in (frame["function"] or "") for frame in sample["stack"])
    ]
    whole = [sample for sample in hot if "node::Start" in [f["function"] for f in sample["stack"]]]
    assert len(hot) > 50 and len(whole) > 0.95 * len(hot)


@pytest.mark.parametrize("key", ["build ID", "debug link"])
def test_debug_dir_names_frames_afterwards(profile, program, tmp_path, trace, key):
    stripped, directory = tmp_path / "inlined", tmp_path / "debug"
    directory.mkdir()
    if key == "build ID":
        binary = program("symbols/inlined.c")
        split(binary, stripped, by_build_id(directory, binary))
    else:
        binary = program("symbols/inlined.c", "-Wl,--build-id=none")
        split(binary, stripped, directory / "inlined.debug", link=True)
    assert chain(profile(stripped), stripped) == [None, None]
    stripped.unlink()
    assert chain(stacks_of(events(trace, "--debug-dir", directory)), stripped) == WITH_DWARF
    folded = weft("flame", "--folded", "--debug-dir", directory, trace).stdout
    assert ";__libc_start_call_main;main;spin;middle;innermost " in folded
    assert "absent" in weft("print", "--debug-dir", tmp_path / "absent", trace, status=1).stderr


@pytest.mark.parametrize(
    "section, expected",
    [
        (".debug_info", ["spin", "main"]),
        (".debug_abbrev", ["spin", "main"]),
        (".debug_line", WITH_DWARF),
        (".symtab", WITH_DWARF),
        (".shstrtab", [None, None]),
    ],
)
def test_damage_costs_symbols_and_nothing_else(profile, binary, tmp_path, section, expected):
    damaged = Path(shutil.copy(binary, tmp_path))
    found = re.search(rf"{section} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", binary))
    with damaged.open("r+b") as file:
        file.seek(int(found[1], 16))
        file.write(b"\xff" * int(found[2], 16))
    stacks = profile(damaged)
    assert chain(stacks, damaged) == expected
    assert "__libc_start_main" in [frame["function"] for frame in stacks[len(stacks) // 2]]
