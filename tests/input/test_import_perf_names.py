"""perf.data: the names of code in kernel modules, BPF programs and JIT compilers."""

import os
import re
from collections import Counter
from pathlib import Path

import foreign_writers as made
import pytest
from harness import WEFT, events, weft
from reference_readers import perf_script, run

KERNEL, KERNEL_CONTEXT, KSYMBOL = 1, 2**64 - 128, 17
TEXT, MODULE, PROGRAM = 0xFFFFFFFF81000000, 0xFFFFFFFFC0100000, 0xFFFFFFFFC0800000
BUILD_ID = bytes(range(1, 21))


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def functions(event):
    return [frame["function"] for frame in event["stack"]]


def kernel_mapping(perf, *arguments, **options):
    record = perf.mapping(*arguments, **options)
    misc = KERNEL | ("build_id" in options) << 14
    return record[:4] + perf.pack("H", misc) + record[6:]


@pytest.mark.parametrize("listed_at, wanted", [
    (MODULE, ["nat_leaf", "nat_caller"]), (MODULE + 0x5000, [None, None]),
], ids=["same place", "another boot"])
def test_modules_and_programs(tmp_path, listed_at, wanted):
    cache = tmp_path / ".debug/.build-id" / BUILD_ID[:1].hex() / BUILD_ID[1:].hex()
    cache.mkdir(parents=True)
    (cache / "kallsyms").write_text(
        f"{TEXT:x} T _text\n{TEXT:x} T _stext\n{TEXT + 0x100:x} T core\n{TEXT + 0x900:x} T _etext\n"
        f"{listed_at + 0x80:x} t nat_leaf\t[nf_nat]\n{listed_at + 0x10:x} T nat_caller\t[nf_nat]\n"
        f"{listed_at + 0x84:x} t stranger\t[nf_nat_ftp]\n")
    perf = made.Perf()
    # The second returns to the first byte after its function.
    chain = [MODULE + 0x88, MODULE + 0x80, PROGRAM + 5, TEXT + 0x110]
    sample = perf.sample(9, chain).replace(perf.pack("Q", made.USER_CONTEXT),
                                           perf.pack("Q", KERNEL_CONTEXT))
    (tmp_path / "perf.data").write_bytes(perf.file(b"".join([
        kernel_mapping(perf, b"[kernel.kallsyms]_text", TEXT, 0x900, TEXT, build_id=BUILD_ID),
        kernel_mapping(perf, b"/lib/modules/6.1/nf-nat.ko.xz", MODULE, 0x2000),
        perf.side(KSYMBOL, perf.pack("QIHH", PROGRAM, 64, 1, 0) + b"bpf_prog_1_hook\0", 1),
        sample,
    ])))
    assert functions(*events(tmp_path / "perf.data")) == [*wanted, "bpf_prog_1_hook", "core"]


def test_jit_code_whose_address_was_used_again(tmp_path):
    perf, pid = made.Perf(), 2**22 + os.getpid()  # no process has that id
    (tmp_path / "perf.data").write_bytes(perf.file(
        perf.mapping(b"//anon", 0x7000, 0x1000, tid=pid)
        + perf.sample(9, [0x7001, 0x7118, 0x7900], tid=pid)))
    names = Path(f"/tmp/perf-{pid}.map")
    try:
        names.write_bytes(b"7110 20 old\r\n0x7000 0x10 a name\r\n7100 80 new")
        assert functions(*events(tmp_path / "perf.data")) == ["a name", "old|new", None]
        os.chown(names, 54321, -1)
        result = weft("print", tmp_path / "perf.data")
        assert "another user's" in result.stderr and "a name" not in result.stdout
    finally:
        names.unlink()


def leaves_agree(path, pattern):
    """Of the samples that perf names so. Returns how many there are."""
    theirs = [line.strip().partition(" ")[2]
              for line in perf_script(path, "ip,sym", "-G").splitlines()]
    ours = [functions(event)[0] or "" for event in events(path)]
    assert len(ours) == len(theirs)
    pairs = Counter((our, their) for our, their in zip(ours, theirs) if re.match(pattern, their))
    assert all(their in our.split("|") for our, their in pairs), pairs
    return pairs.total()


@pytest.mark.slow
def test_node_as_perf_names_it(tmp_path):
    script = """function hot(n) { let x = 0; while (n--) x = (x * 31 + n) % 1009; return x; }
                while (process.cpuUsage().user < 500000) hot(1e6); console.log(process.pid)"""
    pid = run("perf", "record", "-e", "cpu-clock:u", "-F", "999", "-o", "perf.data", "node",
              "--perf-basic-prof", "-e", script, cwd=tmp_path, text=True).stdout.strip()
    try:
        assert leaves_agree(tmp_path / "perf.data", r"\w+:[*~^]hot") > 100
    finally:
        Path(f"/tmp/perf-{pid}.map").unlink()


def check_bpf_names(path):
    """By perf's list of loads: its own names go stale once a program takes another's place."""
    loaded, ours, named = [], iter(events(path)), 0
    for line in perf_script(path, "ip,sym", "-G", "--show-bpf-events").splitlines():
        if load := re.search(r"KSYMBOL addr (\w+) len (\d+) .* flags 0x0 name (\S+)", line):
            loaded.append((int(load[1], 16), int(load[2]), load[3]))
        elif "PERF_RECORD_" not in line:
            address, _, theirs = line.strip().partition(" ")
            our = functions(next(ours))[0]
            if re.match(r"bpf_prog_[\da-f]{16}", theirs):
                at = int(address, 16)
                assert our == [name for start, size, name in loaded if 0 <= at - start < size][-1]
                named += 1
    assert named > 10 and next(ours, None) is None


@pytest.mark.slow
def test_bpf_programs_as_perf_names_them(tmp_path):
    run("perf", "record", "-e", "cpu-clock", "-F", "2000", "-o", "perf.data", WEFT, "record",
        "--only", "syscalls", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000",
        cwd=tmp_path)
    check_bpf_names(tmp_path / "perf.data")
