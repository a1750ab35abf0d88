"""The stacks of i386 and 32-bit Arm programs."""

import os
import platform
import re
import struct
import subprocess
from pathlib import Path

import pytest
from foreign_writers import ATTR, IP, SAMPLE, TID, TIME, USER, Perf
from guest import LINUX_6_1_ARM64
from guest_jobs import Job, guest_job
from harness import PROGRAMS, events, named, wait_until
from stack_checks import check_shapes, functions, is_complete, user_frames, within
from syscall_checks import I386
from users import each_back_end, nobody_fixture, root_fixture  # noqa: F401

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for i386")
ARM = ["clang", "--target=arm-linux-gnueabihf", "-fuse-ld=lld", "-O2", "-D_GNU_SOURCE", "-pthread"]
ARM_LIBRARIES = Path("/usr/arm-linux-gnueabihf/lib")
SHAPES = ("plain", "deep", "large", "variable", "signalled", "forked", "t:large", "t:signalled")
CALLS = ("--only", "syscalls", "-s", "getppid", "--stacks", "syscall_entry_getppid")


def check_backtraces(all_events, printed, is_arm=False):
    calls = named(all_events, "syscall_entry_getppid")
    assert len(calls) == len(printed.splitlines()) == 6
    for call, line in zip(calls, printed.splitlines()):
        # Arm's start_thread has no tables and never returns, so nothing shows its caller.
        assert is_complete(call) or (is_arm and call["tid"] != call["pid"]), call
        callers = user_frames(call)[functions(call).index("report") + 1:]
        ours = [int(str(frame["address"]), 0) & ~1 for frame in callers]
        theirs = [int(word) & ~1 for word in line.split()]
        # On Arm, backtrace() leaves out the root, which has no entry in the index.
        assert theirs in (ours, ours[:-1]), call


@on_x86
def test_i386_stacks_equal_backtrace(user):
    built = user.program("stacks/backtraced.c", *I386)
    printed = user.run("record", *CALLS, "--", built).stdout
    check_backtraces(events(user.trace), printed)


@on_x86
@pytest.mark.parametrize("flags", [
    "-pie", pytest.param("-static", marks=pytest.mark.slow),
    pytest.param("-fno-asynchronous-unwind-tables", marks=pytest.mark.slow),
])
def test_every_i386_shape_reaches_the_root(record, program, flags):
    built = program("stacks/shapes.c", *I386, flags)
    check_shapes(record("--only", "samples,waits", "--", built, *SHAPES), SHAPES)


@on_x86
def test_i386_samples_without_root(nobody):
    built = nobody.program("stacks/shapes.c", *I386, "-pie")
    found = within(nobody.record("--only", "samples", "--", built, "plain"), "leaf", "sample")
    assert found and all(is_complete(event) and "main" in functions(event) for event in found)


@on_x86
def test_an_open_wait_in_the_i386_vdso(record, program, spawn):
    built = program("stacks/shapes.c", *I386, "-pie")
    target = spawn(built, "plain", env={**os.environ, "STAY": "1"}, stdout=subprocess.PIPE)
    target.stdout.readline()
    wait_until(lambda: ") S " in Path(f"/proc/{target.pid}/stat").read_text(), "its sleep")
    (wait,) = named(record("--only", "waits", "-d", "50ms", "-p", target.pid), "wait")
    # From glibc 2.41, pause makes its call through helpers that have no symbols.
    names = list(filter(None, functions(wait)))
    assert names[:5] == ["__kernel_vsyscall", "pause", "leaf", "plain", "main"]
    assert all(frame["function"] or "libc" in frame["module"] for frame in wait["stack"])
    assert is_complete(wait)


@on_x86
def test_i386_clone_which_has_no_rules(record, program):
    built = program("stacks/backtraced.c", *I386)
    found = record("--only", "syscalls", "--stacks", "syscall_entry_clone*", "--", built)
    clones = named(found, "syscall_entry_clone", "syscall_entry_clone3")
    assert clones and all(is_complete(event) and "main" in functions(event) for event in clones)


@on_x86
def test_an_i386_process_that_is_gone_before_the_recorder_runs(root):
    built = root.program("stacks/backtraced.c", *I386)
    script = f"kill -STOP $PPID; {built}; kill -CONT $PPID"
    printed = root.run("record", *CALLS, "--", "bash", "-c", script).stdout
    own = [event for event in events(root.trace) if event["comm"] == "backtraced"]
    check_backtraces(own, printed)
    assert functions(named(own, "syscall_entry_getppid")[0])[0] == "__kernel_vsyscall"


def perf_data_of_arm(built, dumps):
    """As `perf record --call-graph dwarf` would write it on a 32-bit board."""
    perf = Perf()
    registers_and_stack, feature, architecture = 3 << 12, 80, 6
    attr = perf.pack("II5Q", 1, 128, 0, 1000, IP | TID | TIME | registers_and_stack, 0, 0)
    attr = (attr.ljust(80, b"\0") + perf.pack("QI", 0xFFFF, 8192)).ljust(128, b"\0")
    headers = subprocess.check_output(["readelf", "-lnW", built], text=True)
    code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
    offset, start, size = (int(word, 16) for word in code.groups())
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1])
    records = [
        perf.record(ATTR, attr + perf.pack("Q", 1)),
        perf.record(feature, perf.pack("QI", architecture, 12) + b"armv7l".ljust(12, b"\0")),
        perf.mapping(bytes(built), start & ~4095, size + start % 4096, offset & ~4095, build_id),
    ]
    at = 0
    while at < len(dumps):
        *registers, size = struct.unpack_from("<17I", dumps, at)
        at += 68 + size
        body = perf.pack("QIIQ18Q", registers[15], 7, 7, at, 1, *registers, size)
        records.append(perf.record(SAMPLE, body + dumps[at - size:at] + perf.pack("Q", size), USER))
    return perf.magic() + perf.pack("Q", 16) + b"".join(records)


@pytest.mark.parametrize("flags", [
    "-mthumb", pytest.param("-marm -funwind-tables", marks=pytest.mark.slow),
    pytest.param("-mthumb -O0 -g", marks=pytest.mark.slow),
])
def test_arm_code_that_is_interrupted_anywhere(tmp_path, flags):
    built = tmp_path / "interrupted"
    source = PROGRAMS / "stacks/interrupted_arm.c"
    linking = ["-static", "-Wl,--build-id=sha1"]
    subprocess.run([*ARM, *flags.split(), *linking, "-w", "-o", built, source], check=True)
    # Otherwise QEMU takes signals only at jumps. The setting has had two names.
    stepping = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    dumps = subprocess.check_output(["qemu-arm", built], env=os.environ | stepping)
    (tmp_path / "perf.data").write_bytes(perf_data_of_arm(built, dumps))
    samples = events(tmp_path / "perf.data")
    own = {"compare", "sort", "allocate", "work", "main", "__libc_start_call_main"}
    paths = ([], ["allocate"], ["sort"], ["compare", "sort"])
    complete = [functions(sample) for sample in samples if is_complete(sample)]
    for stack in complete:
        assert [name for name in stack if name in own] in [
            [*path, "work", "main", "__libc_start_call_main"] for path in paths
        ], stack
    assert len(complete) > 0.8 * len(samples) > 1000


ARM_SCRIPT = f"""
weft record -o calls.weft {" ".join(CALLS)} -- backtraced_arm >calls
weft record -o shapes.weft --only samples,waits -F 250 -- shapes_thumb plain signalled variable
weft record -o maps.weft --only syscalls -s mmap2 -- backtraced_arm >/dev/null
su nobody -c 'weft record -o rootless.weft {" ".join(CALLS)} -- backtraced_arm' >rootless
"""


@guest_job(LINUX_6_1_ARM64)
def arm_results(guest, scratch):
    builds = {"backtraced_arm": ["-marm", "-funwind-tables"], "shapes_thumb": ["-mthumb"]}
    for name, flags in builds.items():
        source = PROGRAMS / "stacks" / f"{name.partition('_')[0]}.c"
        subprocess.run([*ARM, *flags, "-w", "-o", scratch / name, source], check=True)
    names = ("ld-linux-armhf.so.3", "libc.so.6", "libgcc_s.so.1")
    files = {f"/lib/{name}": (ARM_LIBRARIES / name).read_bytes() for name in names}
    files |= {f"/usr/bin/{name}": (scratch / name).read_bytes() for name in builds}
    return Job(ARM_SCRIPT, files=files)


@pytest.mark.parametrize("name", ["calls", "rootless"])
def test_arm_stacks_equal_backtrace(arm_results, name):
    printed = (arm_results / name).read_text()
    check_backtraces(events(arm_results / f"{name}.weft"), printed, is_arm=True)


def test_thumb_code_without_tables_reaches_the_root(arm_results):
    check_shapes(events(arm_results / "shapes.weft"), ("plain", "signalled", "variable"))


def test_an_address_above_2_gib_is_not_negative(arm_results):
    exits = named(events(arm_results / "maps.weft"), "syscall_exit_mmap2")
    assert exits and all(2**31 < event["fields"]["ret"] < 2**32 for event in exits)
