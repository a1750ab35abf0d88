"""What was built against the header of release 0.1, or written for it, keeps working."""

import json
import os
import subprocess

import app_support
import pytest
import weft_format
from harness import events, named, weft
from library_support import FIRST_INCLUDE, INCLUDE, LIBRARY, SHARED, STRICT, link, output
from library_support import FIRST_TRACE as FIRST


@pytest.fixture(scope="module")
def dump(program):
    binary = program("store/dump.c", *FIRST_INCLUDE, *STRICT, *link())

    def run(*arguments, status=0, **variables):
        result = subprocess.run(
            [binary, *arguments], capture_output=True, text=True, env=os.environ | variables
        )
        assert result.returncode == status, result.stderr
        return parse(result.stdout), result.stderr

    return run


@pytest.fixture(scope="module")
def plugin(program):
    return program("store/dump.c", *FIRST_INCLUDE, *SHARED)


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
    environment = os.environ | {"PATTERN": "sched_process_exit"}
    command = ("sh", "-c", "exit 7")
    result = weft("trace", "--plugin", plugin, "--", *command, env=environment, status=7)
    exited, end = parse(result.stdout)
    assert (exited["fields"]["exit_code"], end) == (7, "end")


def test_plugins_that_do_not_load(plugin, tmp_path):
    def message(path, status=1, **variables):
        environment = os.environ | variables
        return weft("print", "--plugin", path, FIRST, status=status, env=environment).stderr

    assert "No such file" in message(tmp_path / "missing.so")
    assert "has no weft_plugin" in message(LIBRARY)
    assert f"the plugin {plugin}: " in message(plugin, status=2, NO_SIZE="1")


def test_the_first_interface_can_be_asked_for(program, dump):
    rebuilt = program("store/dump.c", *INCLUDE, *STRICT, *link())
    assert parse(output(rebuilt, FIRST)) == dump(FIRST)[0]


def test_first_source_works_unchanged_with_either_header(program, record, trace):
    recorded = record("-s", "read", "--", "head", "-c", "5000", "/dev/zero", text=False)
    total = sum(e["fields"]["ret"] for e in recorded if e["event"] == "syscall_exit_read")
    assert total >= 5000
    for include in (FIRST_INCLUDE, INCLUDE):
        reader = program("library/first/bytes.c", *include, *STRICT, *link())
        plugin = program("library/first/bytes.c", *include, *STRICT, *SHARED)
        assert output(reader, trace) == f"{total} bytes\n"
        assert weft("print", "--plugin", plugin, trace).stdout == f"{total} bytes\n"


def test_first_hooks_listed_by_position_work_with_either_header(program, record, trace):
    recorded = record("-s", "read", "--", "head", "-c", "5000", "/dev/zero", text=False)
    expected = [len(recorded), len(named(recorded, "syscall_exit_read")), 0]
    for include in (FIRST_INCLUDE, INCLUDE):
        plugin = program("library/first/listed.c", *include, *STRICT, *SHARED)
        assert [*map(int, weft("print", "--plugin", plugin, trace).stdout.split())] == expected


def test_tracepoints_of_the_first_header_work_with_this_library(program, record):
    crowd = program("stress/crowd.c", *FIRST_INCLUDE, *app_support.SHARED[1:])
    ticks = named(record("--only", "app", "--", crowd, "threads", 2), "test:tick")
    assert sorted(tick["fields"]["round"] for tick in ticks) == sorted(2 * list(range(5)))
