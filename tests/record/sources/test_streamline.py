"""--streamline. Its sockets have fixed names, so each test has a network namespace of its own."""

import os
import subprocess
import sys

import pytest
import streamline_client
from app_support import field, lost, stop
from harness import WEFT, events, named, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")

CLIENT = sys.executable, "-S", streamline_client.__file__
RECORD = "unshare", "--net", WEFT, "record", "--only", "none", "--no-statedump", "--streamline"
VIEW = 1 << 32
STEP = streamline_client.STEP


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == status, result.stderr
    return result


def annotations(trace):
    return [event for event in events(trace) if event["event"].startswith("streamline:")]


def true_time(event):
    """A loaded machine may hold a message up for longer than the recorder waits."""
    return event["ts"] + event["fields"].pop("time_offset", 0)


@pytest.mark.parametrize("version", "345")
def test_every_kind_of_message(trace, version):
    before, after = map(int, run(*RECORD, "-o", trace, *CLIENT, "kinds", version).stdout.split())
    oven = {"group": "Kitchen", "channel": "Oven"}
    baker = {"group": "Staff/baker", "channel": "core 0"}
    red = {"colour": 0xFF0000}
    expected = [
        (1, "channel:begin", oven | red | {"text": "heating"}),
        (3, "channel", oven | {"dur": 2}),
        (3, "channel:begin", oven | {"text": "baking"}),
        (7, "channel", oven | {"dur": 4}),
        (8, "channel:begin", {"group": "group 0", "channel": "channel 9", "text": "unnamed"}),
        (9, "mark", {"text": "plain"}),
        (10, "mark", red | {"text": "red"}),
        (11, "image", {"data": "BM\0x", "text": "photo"}),
        (12, "Oven/heat", {"value": 180.5}),
        (13, "Shop/sold/core1", {"value": -(2**40) if version == "5" else 2**32 - 1}),
        (14, "channel:begin", baker | red | {"text": "kneading", "thread": 77}),
        (19, "channel", baker | {"dur": 5}),
        (20, "Orders/Bread/Rye:begin", red | {"span_id": VIEW + 5, "text": "loaf"}),
        *[
            (21, "Orders/Bread:begin", {"span_id": VIEW + 6, "text": "roll"}),
            (22, "dependency", {"from": VIEW + 5, "to": VIEW + 6}),
            (22, "dependency", {"from": VIEW + 4, "to": VIEW + 6}),
            (24, "Orders/Bread", {"span_id": VIEW + 6, "dur": 3}),
        ] * (version != "3"),
        (30, "Orders/Bread/Rye", {"span_id": VIEW + 5, "dur": 10}),
    ]
    found = [(true_time(event), event) for event in annotations(trace)]
    found.sort(key=lambda pair: pair[0])
    start = found[0][0] - STEP
    assert before - STEP < start < after + STEP
    for _, event in found:
        assert event["tid"] == event["pid"]
        if "dur" in event["fields"]:
            event["fields"]["dur"] = round(event["fields"]["dur"] / STEP)
    assert expected == [
        (round((time - start) / STEP), event["event"].removeprefix("streamline:"), event["fields"])
        for time, event in found
    ]


def test_threads_and_a_child_that_is_gone_at_once(trace):
    run(*RECORD, "-o", trace, *CLIENT, "family")
    found = annotations(trace)
    thread, child = named(found, "streamline:channel:begin")
    assert thread["fields"]["channel"] == f"channel 1 [{thread['tid']}]"
    assert child["fields"]["channel"] == "channel 1"
    assert child["tid"] == child["pid"] != thread["pid"]
    assert field(found, "streamline:Shop/queue", "value") == [4, 4]


def test_bad_messages_are_counted_and_the_rest_kept(trace):
    result = run(*RECORD, "-o", trace, *CLIENT, "faults")
    assert "the known handshakes are" in result.stderr and "at their own time" in result.stderr
    found = events(trace)
    assert sum(count or 0 for count in field(found, "lost", "count")) == 4
    ancient, fine = named(found, "streamline:mark")
    assert (ancient["fields"]["text"], fine["fields"]["text"]) == ("ancient", "fine")
    assert ancient["fields"]["time_offset"] < 0


def test_the_program_goes_on_while_the_output_is_blocked(spawn, tmp_path):
    command = "unshare", "--net", WEFT, "trace", "--json", "--streamline", "-o", "/dev/stdout"
    tracer = spawn(*command, *CLIENT, "flood", 20000, stdout=subprocess.PIPE, cwd=tmp_path)
    wait_until((tmp_path / "sent").exists, "20 MB to be sent")
    assert tracer.communicate(timeout=120)[0].count(b'"streamline:mark"') == 20000


def test_strangers_and_a_second_listener_are_refused(spawn, trace, tmp_path):
    target = spawn("sleep", "100")
    recorder = spawn(*RECORD, "-o", trace, "-p", target.pid, stderr=subprocess.PIPE, text=True)
    wait_until(trace.exists, "the recording")
    beside = "nsenter", "--net", "--target", str(recorder.pid)
    run(*beside, *CLIENT, "stranger")
    second = run(*beside, *RECORD[2:], "-o", tmp_path / "second", "true", status=125)
    assert "gatord or another weft already listens at @streamline-annotate" in second.stderr
    assert not lost(stop(recorder, trace)) and not annotations(trace)
    assert "is in another network namespace" in recorder.stderr.read()
