"""The stacks of Go programs, against the program's own runtime.Callers."""

import platform
import re
from collections import defaultdict

import pytest
from go_programs import RELEASES, STRIPPED, build_go
from harness import events, named, weft
from stack_checks import is_complete

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="Go is unwound by its table on x86-64 only")

BUILDS = {
    "stripped": [STRIPPED],
    "external-pie": ["-buildmode=pie", STRIPPED + " -linkmode=external"],
    "plain": [],
    "unoptimised": ["-gcflags=-N -l"],
    "pie": ["-buildmode=pie", STRIPPED],
    "external": [STRIPPED + " -linkmode=external"],
    "lld-pie": ["-buildmode=pie", STRIPPED + " -linkmode=external -extldflags=-fuse-ld=lld"],
}
USUAL = ["stripped", "external"]


def user_frames(event):
    return [frame for frame in event.get("stack", []) if frame["module"] != "[kernel]"]


def functions(event):
    return [frame["function"] for frame in user_frames(event)]


def record_calls(trace, command):
    """What the program printed, and its calls of getpriority by their numbers."""
    result = weft("record", "-o", trace, "--only", "syscalls", "-s", "getpriority",
                  "--stacks", "getpriority", "--", command)
    calls = named(events(trace), "syscall_entry_getpriority")
    return result.stdout, {call["fields"]["who"]: call for call in calls}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("build", [
    name if name in USUAL else pytest.param(name, marks=pytest.mark.slow) for name in BUILDS])
def test_frames_are_those_of_runtime_callers(tmp_path, trace, build, release):
    printed, calls = record_calls(
        trace, build_go(tmp_path, "callers", *BUILDS[build], release=release))
    expected = defaultdict(list)
    for number, function, file, line in map(str.split, printed.splitlines()):
        expected[int(number)].append((function, file, int(line)))
    assert sorted(expected) == sorted(calls) == list(range(1, 9))
    for number, call in calls.items():
        frames = [(frame["function"], frame["file"], frame["line"]) for frame in user_frames(call)]
        assert frames[functions(call).index("main.report") + 1:] == expected[number]
        assert is_complete(call)
        assert {frame["language"] for frame in user_frames(call)} == {"go"}


@pytest.mark.parametrize("release", RELEASES)
def test_stacks_cross_between_go_and_c(tmp_path, trace, release):
    _, calls = record_calls(trace, build_go(tmp_path, "crossings", "-ldflags=-w", release=release))
    own = re.compile(r"main\.(main|enter|callBack)|call_c|run_thread|on_signal|handle_signal")
    there_and_back = ["call_c", "main.callBack"]
    assert {number: list(filter(own.fullmatch, filter(None, functions(call))))
            for number, call in calls.items()} == {
        1: ["call_c", "main.enter", "main.main"],
        2: ["main.callBack", "call_c", "main.enter", "main.main"],
        3: [*there_and_back * 2, "call_c", "main.enter", "main.main"],
        4: ["main.callBack", "call_c", "run_thread"],
        5: ["on_signal", "handle_signal", "main.main"],
    }
    assert all(map(is_complete, calls.values()))
    assert not any(frame.get("language") for frame in user_frames(calls[3])
                   if frame["function"] == "call_c")


@pytest.mark.parametrize("release", RELEASES)
def test_samples_on_the_system_stack_belong_to_their_goroutine(tmp_path, record, release):
    split = build_go(tmp_path, "split", STRIPPED, release=release)
    samples = named(record("--only", "samples", "-F", "1999", "--", split, "8"), "sample")
    samples = [sample for sample in samples if user_frames(sample)]
    assert sum(map(is_complete, samples)) >= 0.99 * len(samples)
    counts = [sum(f"main.{name}" in functions(sample) for sample in samples)
              for name in ("sixty", "thirty", "ten")]
    assert [100 * count / sum(counts) for count in counts] == pytest.approx([60, 30, 10], abs=3)
    in_vdso = [sample for sample in samples if user_frames(sample)[0]["module"] == "[vdso]"]
    assert sum("main.work" in functions(sample) for sample in in_vdso) > 0.9 * len(in_vdso) > 50
    assert any({"runtime.systemstack", "main.work"} <= set(functions(s)) for s in samples)
