"""--goroutines: the waits of goroutines, and what `why` makes of them."""

import json
import platform

import pytest
from go_programs import RELEASES, STRIPPED, build_go
from harness import named, weft
from why_answers import why

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="works on x86-64 only")


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module",
                params=[STRIPPED, pytest.param("-ldflags=", marks=pytest.mark.slow)])
def parks(request, release, tmp_path_factory):
    return build_go(tmp_path_factory.mktemp("go"), "parks", request.param, release=release)


def within(all_events, function):
    return [event for event in all_events
            if function in (frame["function"] for frame in event.get("stack", []))]


def test_a_parked_goroutine_is_a_wait_with_its_stack_and_waker(record, trace, parks):
    recorded = record("--goroutines", "--", parks, "mutex")
    waits = [wait for wait in named(recorded, "wait") if "goroutine" in wait["fields"]]
    [waiter] = within(waits, "main.lookUp")
    [holder] = within(waits, "time.Sleep")
    assert waiter["fields"]["goroutine"] == 1 and waiter["fields"]["lock"]
    assert waiter["fields"]["waker_goroutine"] == holder["fields"]["goroutine"]
    assert holder["fields"]["duration"] >= 200e6
    assert not holder["fields"].get("lock") and not holder["fields"].get("waker_goroutine")
    [release] = within(named(recorded, "goroutine_wakeup"), "sync.(*Mutex).Unlock")
    assert within([release], "main.refresh") and release["tid"] == waiter["fields"]["waker_tid"]
    assert [wait["fields"]["open"] for wait in within(waits, "main.abandoned")] == [True]
    # No thread waited there.
    report = json.loads(weft("report", "--json", trace).stdout)
    assert all(wait["stack"][0]["module"] == "[kernel]"
               for wait in report["waits"] + report["idle_waits"])
    assert "runtime.gopark " not in weft("flame", "--off-cpu", "--folded", trace).stdout


@pytest.mark.parametrize("way, states, words", [
    ("mutex", {"timer"}, ["sync.Mutex from main.lookUp()", "held by goroutine", "main.refresh()",
                          "time.Sleep()"]),
    ("queue", {"running", "runnable"}, ["sync.Mutex from main.lookUp()", "main.refresh()"]),
    ("channel", {"running", "runnable"}, ["channel from main.main()", "main.produce()"]),
    ("timer", {"timer"}, ["channel from main.main()"]),
])
def test_why_follows_a_goroutine_to_what_it_waited_for(record, trace, parks, way, states, words):
    record("--goroutines", "--", parks, way)
    assert why(trace)["cause"]["state"] in states
    text = " ".join(weft("why", trace).stdout.split())
    assert all(word in text for word in words), text


def test_a_program_that_is_not_go_is_refused(trace):
    result = weft("record", "-o", trace, "--goroutines", "--", "true", status=125)
    assert "no Go program" in result.stderr
