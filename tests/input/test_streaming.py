"""Every reading command on a pipe, whole or cut; a slow reader; and several traces merged."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
import weft_format
from harness import WEFT, events, info, named, wait_until, weft
from library_support import INCLUDE, SHARED

COMMANDS = [
    ("print",), ("print", "--json"), ("info", "--json"), ("report", "--json"), ("top",),
    ("flame", "--folded", "--off-cpu"), ("profile", "--json"), ("why",),
    ("view", "-o", "-"), ("export", "--format", "perfetto", "-o", "-"),
]
MILLISECOND = 10**6


@pytest.fixture(scope="module")
def streamed(tmp_path_factory, program):
    """Recorded through a pipe, so that it has many chunks."""
    path = tmp_path_factory.mktemp("streamed") / "trace.weft"
    script = f"sleep 0.02; {program('record/calls.c')} 60 2 3000"
    path.write_bytes(weft("record", "-o", "-", "--", "sh", "-c", script, text=False).stdout)
    return path


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_pipe_gives_what_a_file_does_whole_or_cut(command, streamed, tmp_path):
    whole = streamed.read_bytes()
    cut = whole[: list(weft_format.chunks(whole))[-3].offset + 60]
    for data, status in ((whole, 0), (cut, 3)):
        (tmp_path / "file").write_bytes(data)
        with (tmp_path / "file").open("rb") as file:
            stored = weft(*command, "-", stdin=file, text=False, status=status)
        piped = weft(*command, "-i", "-", input=data, text=False, status=status)
        assert len(piped.stdout) > 100 and piped.stdout == stored.stdout
        assert (b"cut short" in piped.stderr) == bool(status)


def test_a_slow_reader_costs_counted_losses_and_nothing_else(program, spawn, trace):
    count = 1500000
    recorder = spawn(
        WEFT, "record", "-o", "-", "--only", "syscalls", "-s", "close", "--buffer", "64K", "--",
        program("record/calls.c"), count, 1, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    )
    # Not a byte is read until the target has done all its work.
    assert recorder.stderr.readline() == b"done\n"
    status = Path(f"/proc/{recorder.pid}/status").read_text()
    if b"libasan" not in Path(f"/proc/{recorder.pid}/maps").read_bytes():
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 100 * 1024
    trace.write_bytes(recorder.stdout.read())
    assert recorder.wait() == 0
    facts = info(trace)
    seen = facts["counts"]["syscall_entry_close"] + facts["counts"]["syscall_exit_close"]
    assert facts["complete"] and facts["lost"] > 0
    assert 2 * count <= seen + facts["lost"] < 2.01 * count


@pytest.mark.slow
def test_a_stalled_reader_keeps_neither_the_target_traced_nor_the_recorder_alive(program, spawn):
    recorder = spawn(
        WEFT, "record", "-o", "-", "--only", "syscalls", "--", program("record/calls.c"), 200000, 1,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    )
    assert recorder.stderr.readline() == b"done\n"

    def has_detached():
        command = ["grep", "-rqs", "link_type", f"/proc/{recorder.pid}/fdinfo"]
        return subprocess.run(command).returncode == 1

    wait_until(has_detached, "the programs to be detached")
    recorder.terminate()
    assert recorder.wait(60) == 125 and b"has stopped reading" in recorder.stderr.read()


@pytest.mark.parametrize("reader, answer", [("info", r"Complete +yes"), ("print", r"finish\n\Z")])
def test_ctrl_c_on_a_pipeline_still_gives_the_answer(spawn, program, tmp_path, reader, answer):
    target = spawn("sleep", "100")
    plugin = program("library/plugin.c", *SHARED, *INCLUDE)
    options = f"--plugin {plugin}" if reader == "print" else ""
    script = f"{WEFT} record -o - -p {target.pid} | {WEFT} {reader} {options} - >{tmp_path}/answer"
    master, terminal = pty.openpty()
    shell = spawn("setsid", "--ctty", "sh", "-c", f"trap : INT; {script}", stdin=terminal)

    def reader_bears_it():
        for pid in Path(f"/proc/{shell.pid}/task/{shell.pid}/children").read_text().split():
            caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
            if f"\0{reader}\0".encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                return int(caught, 16) >> (signal.SIGINT - 1) & 1

    wait_until(reader_bears_it, "the reader")
    os.write(master, b"\x03")
    assert shell.wait(60) == 0
    assert re.search(answer, (tmp_path / "answer").read_text())


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def moved(source, path, host, later=0):
    """The same trace from another machine, that much later; for None, without a wall clock."""
    header, *rest = weft_format.chunks(source.read_bytes())
    found = weft_format.sections(header)
    facts = weft_format.read_attributes(found[weft_format.ATTRIBUTES][0]) | {"host": host}
    offset = int(facts.pop("realtime_offset"))
    if later is not None:
        facts["realtime_offset"] = str(offset + later)
    texts = [text.encode() for pair in facts.items() for text in pair]
    parts = {
        weft_format.START: number(found[weft_format.START][0].number()),
        weft_format.ATTRIBUTES: number(len(facts)) + b"".join(number(len(t)) + t for t in texts),
    }
    payload = b"".join(number(tag) + number(len(part)) * 2 + part for tag, part in parts.items())
    path.write_bytes(b"".join(map(weft_format.seal, [header._replace(payload=payload), *rest])))
    return path


@pytest.fixture
def pair(streamed, tmp_path):
    """Two machines with the very same pids, whose calls overlap."""
    return moved(streamed, tmp_path / "b", "board", 1234), moved(streamed, tmp_path / "d", "desk")


def test_traces_merge_by_their_wall_clocks(streamed, pair):
    alone = events(streamed)
    expected = [event | {"host": "board", "ts": event["ts"] + 1234} for event in alone]
    expected += [event | {"host": "desk"} for event in alone]
    expected.sort(key=lambda event: event["ts"])
    assert events(pair[1], pair[0]) == expected
    piped = weft("print", "--json", "-", pair[1], input=pair[0].read_bytes(), text=False).stdout
    assert [json.loads(line) for line in piped.splitlines()] == expected

    start = info(streamed)["start"]
    span = [e for e in expected if 30 * MILLISECOND <= e["ts"] - start <= 90 * MILLISECOND]
    assert span and events(pair[1], "--from", "30ms", "--to", "90ms", pair[0]) == span


def test_calls_of_equal_pids_are_not_confused_in_text(streamed, pair):
    def durations(text, host=""):
        lines = (line for line in text.splitlines() if f"] {host}" in line)
        return sorted(found[1] for line in lines if (found := re.search(r"<(\d.* .?s)>$", line)))

    alone, merged = durations(weft("print", streamed).stdout), weft("print", *pair).stdout
    assert len(alone) > 200 and durations(merged, "board:") == durations(merged, "desk:") == alone


@pytest.mark.parametrize("command, key", [("report", "threads"), ("profile", "tasks")])
def test_threads_of_equal_pids_are_not_confused_in_analyses(streamed, pair, command, key):
    def rows(*traces):
        return json.loads(weft(command, "--json", *traces).stdout)[key]

    def text(some):
        return sorted(json.dumps(row, sort_keys=True) for row in some)

    alone = rows(streamed)
    expected = [row | {"host": host} for row in alone for host in ("board", "desk")]
    assert len(alone) >= 4 and text(rows(*pair)) == text(expected)


def test_machines_of_one_name_are_told_apart(streamed, tmp_path):
    traces = [
        moved(streamed, tmp_path / str(later), "localhost", later) for later in (0, 50, 10**9)
    ]
    times = [event["ts"] for event in named(events(streamed), "statedump:start")]
    found = named(events(traces[2], *traces[:2]), "statedump:start")
    merged = [(event["host"], event["ts"]) for event in found]
    # The first two are of one boot, so their clock is the same.
    expected = [("localhost", ts) for ts in times] * 2
    expected += [("localhost#2", ts + 10**9) for ts in times]
    assert times and sorted(merged) == sorted(expected)


def test_what_is_amiss_in_a_merge_is_named(streamed, pair, tmp_path):
    clockless = moved(streamed, tmp_path / "clockless", "old", None)
    assert f"{clockless} does not say what the wall clock" in weft("info", clockless, *pair).stderr
    assert "given twice" in weft("info", pair[0], pair[0], status=2).stderr
    assert "missing" in weft("info", pair[0], tmp_path / "missing", status=1).stderr
    pair[0].write_bytes(pair[0].read_bytes()[:-200])
    result = weft("info", "--json", *pair, status=3)
    assert f"{pair[0]} is incomplete" in result.stderr
    assert json.loads(result.stdout)["events"] == sum(info(t, None)["events"] for t in pair)
