"""Stacks through code without unwind tables or names, in fibers, and in code that was moved."""

import platform
import re
import subprocess

import pytest
import symbol_tools
from harness import WEFT, events, named, wait_until, weft
from stack_checks import functions, is_complete, user_frames, within
from symbol_tools import run

on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 code is read")


@on_x86_64
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
def test_musl(record, program, flags):
    binary = program("native/idle_and_busy.c", *flags, compiler="musl-gcc")
    found = record("--only", "samples,waits", "--", binary)
    busy = within(found, "fill", "sample") + within(found, "order", "sample")
    waits = within(found, "doze", "wait")
    assert len(busy) > 0.8 * len(named(found, "sample")) > 50
    assert len({event["tid"] for event in waits}) == 2
    for event in busy + waits:
        own = [name for name in functions(event) if name in ("work", "main")]
        assert own == (["work", "main"] if event["tid"] == event["pid"] else ["work"]), event
        assert is_complete(event), event


def test_a_stripped_function_is_one_row(record, trace, program, tmp_path):
    binary, stripped = program("native/huge_text.c", "-no-pie"), tmp_path / "bare"
    run("strip", "-o", stripped, binary)
    samples = named(record("--only", "samples", "--", stripped, "remap"), "sample")
    places = symbol_tools.functions(binary)
    start, size = places["spin"]
    leaves = [frame for event in samples for frame in user_frames(event)[:1]]
    inside = [frame for frame in leaves if frame["address"] in range(start, start + size)]
    assert len({frame["address"] for frame in inside}) > 1
    assert {frame["function"] for frame in inside} == {None}
    folded = weft("flame", "--folded", trace).stdout
    assert set(re.findall(r"bare\+(\w+)", folded)) <= {hex(at) for at, _ in places.values()}
    assert f"bare+{places['repeat'][0]:#x};bare+{start:#x}" in folded


def check_moved(found):
    samples = within(found, "spin", "sample")
    assert len(samples) > len(named(found, "sample")) / 2
    for event in samples:
        assert functions(event)[:3] == ["spin", "repeat", "main"] and is_complete(event), event


@pytest.mark.parametrize("way", ["remap", "refill"])
def test_moved_code(record, program, way):
    check_moved(record("--only", "samples", "--", program("native/huge_text.c"), way))


def test_other_code_in_its_place_gets_no_name(record, program):
    found = record("--only", "samples", "--", program("native/huge_text.c"), "other")
    assert not within(found, "spin", "sample")
    assert "[jit]" in {frame["module"] for event in found for frame in user_frames(event)}


def test_code_that_was_moved_before_the_recording(program, trace):
    command = [program("native/huge_text.c"), "remap", "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        options = ["--only", "samples", "-o", trace, "-p", str(target.pid)]
        with subprocess.Popen([WEFT, "record", *options], stdin=subprocess.DEVNULL) as recorder:
            try:
                wait_until(lambda: trace.exists() and trace.stat().st_size, "the recorder")
            finally:
                target.stdin.close()
            target.wait()
            recorder.wait(30)
    check_moved(events(trace))


@on_x86_64
@pytest.mark.slow
def test_boost_fiber(record, program):
    binary = program("native/fibers.cc", "-lboost_context", compiler="g++")
    samples = within(record("--only", "samples", "--", binary), "burn", "sample")
    assert len(samples) > 20
    for event in samples:
        names = [frame["function"] for frame in event["stack"]]
        assert names[names.index("burn") + 1:][:2] == [
            "shop::(anonymous namespace)::Till::count", "main::{lambda}::operator()"]
        assert names[-1] == "make_fcontext" and is_complete(event), event
