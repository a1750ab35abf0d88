"""Code without unwind rules: no caller is skipped in silence, and no JIT name is another's."""

import os
import platform

import pytest
from harness import named

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")


@pytest.fixture
def samples(record, program):
    def take(mode):
        binary = program("stacks/generated.c", "-fno-omit-frame-pointer")
        found = named(record("--only", "samples", "--", binary, mode), "sample")
        os.unlink(f"/tmp/perf-{found[-1]['pid']}.map")
        return found

    return take


def outcomes(samples, leaf):
    """For the samples in a function: its callers up to main, and why the stack is not complete."""
    found = set()
    for sample in samples:
        names = [frame["function"] for frame in sample["stack"]]
        if leaf in names:
            callers = names[names.index(leaf) + 1:names.index("main")]
            found.add((*callers, sample.get("stack_incomplete")))
    return found


@pytest.mark.parametrize(
    "mode, leaf, expected",
    [
        ("framed", "framed", ("caller", None)),
        ("frameless", "frameless", ("a caller may be missing",)),
        ("pointer", "bare_leaf", ("caller", None)),
        ("middle", "spin", ("bare_middle", "direct_caller", None)),
    ],
)
def test_a_caller_is_found_or_the_stack_is_marked(samples, mode, leaf, expected):
    assert outcomes(samples(mode), leaf) == {expected}


def test_a_reused_address_keeps_the_name_that_it_had(samples):
    names = {"runs_first": set(), "runs_second": set()}
    for sample in samples("reuse"):
        for frame, caller in zip(sample["stack"], sample["stack"][1:]):
            if frame["module"] == "[jit]" and caller["function"] in names:
                names[caller["function"]].add(frame["function"])
    assert names["runs_first"] - {"first|second"} == {"first"}
    assert names["runs_second"] - {"first|second"} == {"second"}
