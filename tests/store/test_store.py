"""The file format, damage to it, and weft info."""

import json
import os
import subprocess
from collections import Counter

import pytest
import weft_format
from harness import ROOT, events, info, weft

FIRST = ROOT / "tests" / "traces" / "format-1.weft"
DATA = FIRST.read_bytes()
EXPECTED = [json.loads(line) for line in FIRST.with_suffix(".jsonl").read_text().splitlines()]
CHUNKS = list(weft_format.chunks(DATA))
CONTRACT = ("ts", "cpu", "pid", "tid", "comm", "event", "fields", "files", "stack")


def contract_of(all_events):
    return [{key: event[key] for key in CONTRACT if key in event} for event in all_events]


def read_independently(chunks):
    return weft_format.events(b"".join(map(weft_format.seal, chunks)))


def test_format_1_opens_for_ever():
    assert events(FIRST) == EXPECTED


def test_the_documented_format_is_enough_to_read_format_1():
    assert weft_format.events(DATA) == contract_of(EXPECTED)


def test_the_documented_format_is_enough_to_read_a_recording(record, trace):
    work = "ls -l /usr/bin >/dev/null; i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"
    recorded = record("--data", "16", "--", "sh", "-c", work)
    data = trace.read_bytes()
    assert len(recorded) > 1000
    assert weft_format.events(data) == contract_of(recorded)

    chunks = list(weft_format.chunks(data))
    modules = {
        module["path"]: module["build_id"]
        for chunk in chunks
        for cursor in weft_format.sections(chunk)[weft_format.STACKS]
        for module in weft_format.read_names_and_modules(cursor)[1]
    }
    (libc,) = [path for path in modules if "/libc.so" in path]
    assert f"Build ID: {modules[libc]}\n" in subprocess.check_output(
        ["readelf", "-n", libc], text=True
    )

    end = weft_format.sections(chunks[-1])[weft_format.END_MARK][0]
    assert (end.number(), end.number()) == (info(trace)["end"], chunks[-2].offset)
    assert weft_format.sections(chunks[-2])[weft_format.CHUNK_INDEX][0].table(3) == [
        (next(weft_format.read_events(chunk))["ts"], chunk.offset, chunk.sequence)
        for chunk in chunks
        if chunk.kind == weft_format.EVENTS
    ]


def test_the_documented_shortcut_leads_to_the_samples_among_system_calls(trace):
    command = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=20000")
    weft("record", "--only", "syscalls,samples", "-o", trace, "--", *command)
    compared = 0
    for chunk in weft_format.chunks(trace.read_bytes()):
        if weft_format.sections(chunk)[weft_format.SHORTCUT]:
            samples = [event for event in weft_format.read_events(chunk) if "stack" in event]
            assert list(weft_format.read_events(chunk, by_shortcut=True)) == samples
            compared += len(samples)
    assert compared


def test_info_as_json():
    assert info(FIRST) == {
        "events": len(EXPECTED),
        "counts": Counter(event["event"] for event in EXPECTED),
        "lost": 16,
        "uncounted_losses": 0,
        "lost_by_reason": {"ring full": 15, "too large": 1},
        "complete": True,
        "start": 5_000_000_000,
        "end": 8_000_000_000,
        "duration": 3_000_000_000,
        "bytes": len(DATA),
        "stacks": 9,
        "incomplete_stacks": 4,
        "attributes": {
            "host": "loom",
            "target": "./shop \x1b[2J\uefff",
            "sample_event": "cpu-clock",
            "sample_frequency": "1000",
        },
    }


def test_info_as_text_cannot_drive_the_terminal():
    text = weft("info", FIRST).stdout
    assert "\x1b" not in text and r"./shop \x1b[2J\xff" in text
    for line in ("Complete  yes", "Lost      16", "15  ring full", "40  shop:order", "(44.44%)"):
        assert line in text


def test_standard_input_may_be_a_pipe_or_a_file_at_any_position(trace):
    assert json.loads(weft("info", "--json", "-", input=DATA, text=False).stdout) == info(FIRST)
    trace.write_bytes(b"skipped" + DATA)
    with trace.open("rb", buffering=0) as file:
        file.seek(len("skipped"))
        lines = weft("print", "--json", "--from", "2s", "-", stdin=file).stdout.splitlines()
    assert list(map(json.loads, lines)) == [e for e in EXPECTED if e["ts"] >= 7_000_000_000]


@pytest.mark.parametrize("position", range(len(CHUNKS)))
def test_a_cut_or_a_changed_byte_is_reported_and_the_rest_is_read(trace, position):
    offset = CHUNKS[position].offset + weft_format.HEADER_SIZE + 2
    trace.write_bytes(DATA[:offset])
    assert contract_of(events(trace, status=3)) == read_independently(CHUNKS[:position])
    assert "is incomplete" in weft("info", trace, status=3).stderr

    changed = bytearray(DATA)
    changed[offset] ^= 1
    trace.write_bytes(changed)
    rest = read_independently(CHUNKS[:position] + CHUNKS[position + 1:])
    assert contract_of(events(trace, status=3)) == rest
    piped = weft("info", "--json", "-", input=changed, text=False, status=3)
    summary = json.loads(piped.stdout)
    assert b"damaged" in piped.stderr
    assert (summary["events"], summary["complete"]) == (len(rest), False)
    assert summary["attributes"]["host"] == "loom"


def test_damage_is_placed_in_the_file_and_in_time(trace):
    start, end = CHUNKS[3].offset, CHUNKS[4].offset
    trace.write_bytes(DATA[:start] + bytes(end - start) + DATA[end:])
    message = weft("info", trace, status=3).stderr
    assert f"bytes {start} to {end - 1} are unreadable" in message
    assert "events from 0.000000s to 1.001000s may be missing" in message


def test_a_range_of_a_trace_that_was_cut_is_still_reported_as_cut(trace):
    trace.write_bytes(DATA[:-1])
    assert events(trace, "--to", "1us", status=3) == EXPECTED[:5]


@pytest.mark.parametrize(
    "contents, message",
    [
        (b"", "is empty"),
        (b"#!/bin/sh\n", "is not a Weft trace"),
        (bytes(range(256)) * 4096, "is not a Weft trace"),
        (weft_format.seal(CHUNKS[0]._replace(version=3)), "newer format: version 3"),
    ],
    ids=["empty", "text", "binary", "newer"],
)
def test_what_is_not_a_readable_trace_says_why(trace, contents, message):
    trace.write_bytes(contents)
    result = weft("info", trace, status=1)
    assert message in result.stderr and str(trace) in result.stderr and not result.stdout


def test_paths_that_are_no_trace(tmp_path):
    assert "is a folder that holds no trace" in weft("info", tmp_path, status=1).stderr
    assert "No such file" in weft("info", tmp_path / "missing", status=1).stderr
    assert "is not a Weft trace" in weft("info", "/dev/zero", status=1).stderr


def test_false_headers_do_not_take_quadratic_time(trace, monkeypatch):
    """Checking each one's payload in full would mean hashing terabytes."""
    # ASan would check all that is left to search at each memmem, which is quadratic by itself.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":intercept_memmem=0")
    header = weft_format.seal(CHUNKS[2]._replace(payload=bytes(8 << 20)))[: weft_format.HEADER_SIZE]
    trace.write_bytes(DATA[: CHUNKS[2].offset] + header * 400_000 + DATA[CHUNKS[2].offset:])
    assert events(trace, status=3) == EXPECTED
