"""Samples, and stacks on any event: they are right, and reach the root or say that they do not."""

import collections
import os
import platform
import re
import subprocess
from pathlib import Path

import pytest
from harness import events, named, wait_until, weft
from stack_checks import (
    CALLERS,
    check_shapes,
    functions,
    is_complete,
    kernel_functions,
    user_frames,
    within,
)

PROFILE = ("--only", "samples,waits")
TRACER = re.compile(r"bpf_|__traceiter")


@pytest.fixture
def shapes(program):
    return program("stacks/shapes.c")


def test_a_known_split_comes_out_within_three_points(record, program):
    samples = named(record("--only", "samples", "--", program("stacks/split.c")), "sample")
    weights = collections.Counter()
    for sample in samples:
        for function in functions(sample):
            weights[function] += sample["fields"]["period"]
    total = sum(sample["fields"]["period"] for sample in samples)
    for function, share in (("sixty", 60), ("thirty", 30), ("ten", 10)):
        assert 100 * weights[function] / total == pytest.approx(share, abs=3)
    assert len(samples) == pytest.approx(999, rel=0.25)


def test_the_rate_can_be_chosen(record, program):
    found = record("--only", "samples", "-F", 200, "--", program("stacks/split.c"))
    assert len(named(found, "sample")) == pytest.approx(200, rel=0.3)


def test_a_rate_above_the_kernels_limit_is_refused(trace):
    limit = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    result = weft("record", "-o", trace, "-F", limit + 1, "--", "true", status=None)
    assert result.returncode != 0
    assert f"-F {limit + 1}" in result.stderr and "at most" in result.stderr


def test_only_the_target_is_sampled(record, program, spawn):
    spawn(program("stacks/split.c"))
    found = record("--only", "samples", "--", "sleep", "0.2")
    assert {event["pid"] for event in found} == {named(found, "sched_process_exec")[0]["pid"]}


def test_every_shape_reaches_the_root(record, shapes):
    check_shapes(record(*PROFILE, "--", shapes, *CALLERS), CALLERS)


@pytest.mark.parametrize("form", ["-pie -fPIE", "-no-pie -fno-PIE", "-static"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_every_toolchain(record, program, compiler, linker, form):
    built = program("stacks/shapes.c", f"-fuse-ld={linker}", *form.split(), compiler=compiler)
    wanted = ("large", "signalled", "t:variable")
    check_shapes(record(*PROFILE, "--", built, *wanted), wanted)


@pytest.mark.parametrize(
    "flags", ["-fno-asynchronous-unwind-tables", "-fno-asynchronous-unwind-tables -g0 -O0"]
)
def test_debug_frame_and_frame_pointers_stand_in_for_eh_frame(record, program, flags):
    built = program("stacks/shapes.c", *flags.split())
    found = within(record("--only", "waits", "--", built, "deep"), "leaf", "wait")
    assert found
    assert all(functions(event).count("descend") == 200 for event in found)
    assert all("main" in functions(event) for event in found)


def test_the_vdso_and_plt_stubs(record, shapes):
    sections = subprocess.check_output(["readelf", "-SW", shapes], text=True)
    stubs = re.search(r" \.plt +\w+ +(\w+) \w+ (\w+)", sections)
    start, size = int(stubs[1], 16), int(stubs[2], 16)
    samples = []
    # A stub is one instruction, and some runs never take an interrupt on it.
    for _ in range(40):
        found = record("--only", "samples", "-F", 4000, "--", shapes, "clocks", "stubs")
        samples += named(found, "sample")
        leaves = [(user_frames(sample)[0], sample) for sample in samples if user_frames(sample)]
        in_stub = [
            sample
            for leaf, sample in leaves
            if leaf["module"] == str(shapes) and start <= leaf["address"] < start + size
        ]
        if within(in_stub, "stubs", "sample"):
            break
    in_vdso = [sample for leaf, sample in leaves if leaf["module"] == "[vdso]"]
    assert within(in_vdso, "clocks", "sample") and within(in_stub, "stubs", "sample")
    assert all(is_complete(sample) and "main" in functions(sample) for sample in in_vdso + in_stub)


def test_a_stack_that_is_too_large_is_marked(record, shapes):
    found = within(record(*PROFILE, "--", shapes, "too_large"), "leaf", "sample", "wait")
    assert found
    assert all(functions(event)[-2:] == ["leaf", "too_large"] for event in found)
    assert not any(map(is_complete, found))


def test_a_coroutine_has_its_own_frames_only(record, shapes):
    found = record(*PROFILE, "--", shapes, "coroutine", "t:coroutine")
    found = within(found, "leaf", "sample", "wait")
    assert {event["comm"] for event in found} == {"coroutine", "t:coroutine"}
    for event in found:
        assert "coroutine_main" in functions(event) and "main" not in functions(event)


def test_without_room_for_its_memory_the_event_is_kept_and_marked(record, shapes):
    found = record("--only", "waits", "--buffer", "64K", "--", shapes, "deep")
    found = within(found, "leaf", "wait")
    assert found and not any(map(is_complete, found))
    assert all(functions(event)[-1] in ("leaf", "descend") for event in found)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for 32-bit x86")
def test_a_32_bit_task_gets_no_wrong_frames(record, program):
    built = program("stacks/narrow.c", "-m32", "-nostdlib", "-static")
    found = named(record(*PROFILE, "--", built), "sample", "wait")
    found = [event for event in found if event["comm"] == "narrow" and user_frames(event)]
    assert within(found, "work", "sample") and within(found, "work", "wait")
    assert all(functions(event) in (["work", "_start"], ["_start"]) for event in found)


@pytest.mark.parametrize("shape", ["deep", "t:large", "signalled"])
def test_stacks_agree_with_eu_stack(record, shapes, spawn, shape):
    target = spawn(shapes, shape, env={**os.environ, "STAY": "1"}, stdout=subprocess.PIPE)
    target.stdout.readline()
    states = Path(f"/proc/{target.pid}/task").glob
    wait_until(lambda: all(") S " in stat.read_text() for stat in states("*/stat")), "its sleep")
    found = record("--only", "waits", "-d", "50ms", "-p", target.pid)

    bases = {e["fields"]["path"]: e["fields"]["baddr"] for e in named(found, "statedump:bin_info")}
    ours = {
        event["tid"]: [bases[frame["module"]] + frame["address"] for frame in user_frames(event)]
        for event in named(found, "wait")
    }
    listing = subprocess.check_output(["eu-stack", "-n", "0", "-p", str(target.pid)], text=True)
    theirs = {
        int(tid): [int(address, 16) for address in re.findall(r"#\d+ +0x(\w+)", frames)]
        for tid, frames in re.findall(r"TID (\d+):\n((?:#.*\n)+)", listing)
    }
    assert theirs and ours == theirs


def test_kernel_frames_come_first(record):
    found = record("--only", "samples", "--", "dd", "if=/dev/zero", "of=/dev/null", "count=200000")
    inside = [event for event in named(found, "sample") if "vfs_read" in kernel_functions(event)]
    assert inside
    for event in inside:
        in_kernel = [frame["module"] == "[kernel]" for frame in event["stack"]]
        assert in_kernel == sorted(in_kernel, reverse=True) and not in_kernel[-1]
        assert is_complete(event)


def test_stacks_on_system_calls(record, shapes):
    found = record("--only", "syscalls", "--stacks", "clock_nanosleep", "--", shapes, "large")
    (call,) = [event for event in found if "stack" in event]
    assert call["event"] == "syscall_entry_clock_nanosleep"
    assert functions(call)[-6:-3] == ["leaf", "large", "main"] and is_complete(call)
    assert not any(map(TRACER.match, kernel_functions(call)))


def test_stacks_on_scheduler_events(shapes, trace):
    wanted = "sched_switch,sched_process_fork"
    weft("record", "-o", trace, "--only", "sched", "--stacks", wanted, "--", shapes, "forked")
    found = events(trace)
    (fork,) = named(found, "sched_process_fork")
    assert "forked" in functions(fork) and is_complete(fork)
    switches = within(found, "leaf", "sched_switch")
    assert switches and all(map(is_complete, switches))
    assert all("schedule" in kernel_functions(event)[0] for event in switches)
    assert not any(TRACER.match(name) for e in [fork, *switches] for name in kernel_functions(e))
