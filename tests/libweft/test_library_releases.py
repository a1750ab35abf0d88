"""What was built against the headers of release 0.2.0, or written for them, keeps working."""

import json
import os
import subprocess

import app_support
import pytest
import weft_format
from harness import events, named, weft
from library_support import INCLUDE, RELEASED_INCLUDE, SHARED, STRICT, link, output
from library_support import FIRST_TRACE as FIRST


@pytest.fixture(scope="module")
def dump(program):
    binary = program("library/dump.c", *RELEASED_INCLUDE, *STRICT, *link())

    def run(*arguments, status=0, **variables):
        result = subprocess.run(
            [binary, *arguments], capture_output=True, text=True, env=os.environ | variables
        )
        assert result.returncode == status, result.stderr
        return parse(result.stdout), result.stderr

    return run


@pytest.fixture(scope="module")
def plugin(program):
    return program("library/dump.c", *RELEASED_INCLUDE, *SHARED)


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def test_every_part_of_an_event_can_be_read(dump):
    (host, *shown, end), _ = dump(FIRST)
    assert (host, end) == ("loom", "end")
    assert shown[0]["fields"] == {
        "u": 2**64 - 1, "i": -(2**63), "yes": 1, "real": (0.1).hex(), "single": "0x1.8p+0",
        "text": 'caf\xc3\xa9 "\n', "data": "\0\xff\x01", "digest": "\xde\xad", "colour": "RED",
        "access": 11, "mode": 0o644, "wait": 1500, "quiet": 1,
    }
    assert [event["comm"] for event in shown[1:5]] == ["fifteen-letters", "\x1b[31m\xfe", None, ""]
    for event, expected in zip(shown, events(FIRST), strict=True):
        for key in ("ts", "event", "cpu", "pid", "tid"):
            assert event[key] == (-1 if expected[key] is None else expected[key])
        if event["event"] not in ("shop:scalars", "counter"):
            assert event["fields"] == expected["fields"]
        assert event["unit"] == expected.get("attributes", {}).get("unit")
        assert event["file_3"] == expected.get("files", {}).get("3")
        assert event["complete"] == ("stack" in expected and "stack_incomplete" not in expected)
        assert event["stack"] == [
            [frame[key] for key in ("module", "address", "function", "file")] + [frame["line"] or 0]
            for frame in expected.get("stack", [])
        ]


def test_a_pattern_and_a_range_select(dump):
    shown, _ = dump(FIRST, "1000000", "2004078284", PATTERN="[ls][oa]*")
    assert [event["event"] for event in shown[1:-1]] == ["lost"] + ["sample"] * 3


def test_samples_alone_are_read_through_the_shortcut(dump):
    samples = [event for event in dump(FIRST)[0][1:-1] if event["event"] == "sample"]
    assert len(samples) == 8 and dump(FIRST, PATTERN="sample")[0][1:-1] == samples


def test_damage_gives_a_gap_the_rest_and_an_error(dump, trace):
    chunks = list(weft_format.chunks(FIRST.read_bytes()))
    trace.write_bytes(b"".join(map(weft_format.seal, chunks[:3] + chunks[4:])))
    whole, _ = dump(FIRST)
    shown, message = dump(trace, status=3)
    assert shown == whole[:6] + ["gap"] + whole[10:]
    assert "is damaged" in message


def test_errors_are_returned(dump, tmp_path):
    assert "No such file" in dump(tmp_path / "missing", status=1)[1]
    shown, message = dump(FIRST, status=1, FAIL_AT="shop:bare")
    assert (len(shown), message) == (4, "met shop:bare\n")
    assert "sizeof(struct weft_hooks)" in dump(FIRST, status=2, NO_SIZE="1")[1]
    assert "newer release" in dump(FIRST, status=2, LATER_MEMBER="1")[1]


def test_a_plugin_sees_what_a_program_sees(dump, plugin):
    text = weft("print", "--plugin", plugin.name, FIRST, cwd=plugin.parent).stdout
    assert parse(text) == dump(FIRST)[0][1:]


def test_where_applies_to_a_plugin(plugin):
    *shown, _ = parse(weft("print", "--plugin", plugin, "--where", "count < 10", FIRST).stdout)
    assert [event["fields"]["count"] for event in shown] == [3, 1]


def test_a_plugin_on_a_live_trace(plugin):
    where = ("--where", 'event == "sched_process_exit"')
    result = weft("trace", "--plugin", plugin, *where, "--", "sh", "-c", "exit 7", status=7)
    exited, end = parse(result.stdout)
    assert (exited["fields"]["exit_code"], end) == (7, "end")


@pytest.mark.parametrize("body", ["weft_input_add_hooks(input, 0)", "0"])
def test_a_plugin_for_release_0_1_is_told_what_to_do(tmp_path, body):
    source = ("void *weft_input_add_hooks(void *, void *);"
              f"void *weft_plugin_init(void *input) {{ return {body}; }}")
    path = tmp_path / "old.so"
    subprocess.run(["gcc", *SHARED, "-xc", "-", "-o", path], input=source, text=True, check=True)
    message = weft("print", "--plugin", path, FIRST, status=1).stderr
    assert f"{path} was written for release 0.1" in message and "define weft_plugin" in message


def test_the_same_source_builds_with_the_present_header(program, dump):
    rebuilt = program("library/dump.c", *INCLUDE, *STRICT, *link())
    assert parse(output(rebuilt, FIRST)) == dump(FIRST)[0]


@pytest.mark.parametrize("include", [RELEASED_INCLUDE, INCLUDE], ids=["binary", "source"])
def test_the_programs_of_the_released_manual(program, record, trace, tmp_path, include):
    recorded = record("-s", "read", "--", "head", "-c", "5000", "/dev/zero", text=False)
    total = sum(event["fields"]["ret"] for event in named(recorded, "syscall_exit_read"))
    assert total >= 5000
    flags = (*include, *STRICT, "-Wno-unused-parameter")
    reader = program("library/release-0.2/bytes.c", *flags, *link())
    assert output(reader, trace) == f"{total} bytes\n"
    counter = program("library/release-0.2/count.c", *flags, *SHARED)
    assert weft("print", "--plugin", counter, trace).stdout == f"{len(recorded)} events\n"
    sensor = program("library/release-0.2/sensor.c", *flags, *link())
    assert output(sensor, cwd=tmp_path) == "sensor:reading 7 41.5\n"


def test_tracepoints_of_the_released_header_work_with_this_library(program, record):
    crowd = program("stress/crowd.c", *RELEASED_INCLUDE, *app_support.SHARED[1:])
    ticks = named(record("--only", "app", "--", crowd, "threads", 2), "test:tick")
    assert sorted(tick["fields"]["round"] for tick in ticks) == sorted(2 * list(range(5)))
