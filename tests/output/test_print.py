"""weft print and the lines of weft trace."""

import json
import os
import pty
import re
import subprocess

import pytest
from harness import ROOT, WEFT, events, info, named, wait_until, weft

SCRIPT = "echo hello > file; cat file missing; exit 0"


def to_bytes(text):
    return b"".join(bytes([ord(c) & 255]) if ord(c) >> 7 == 0x1DF else c.encode() for c in text)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    weft("record", "--only", "syscalls", "--data", 32, "--", "sh", "-c", SCRIPT, cwd=folder)
    return folder / "trace.weft"


def test_a_call_reads_as_in_strace(shell):
    text = weft("print", "--where", "comm == 'cat' && event ~ 'syscall*'", shell).stdout
    for call in [
        r'openat\(AT_FDCWD<.*>, "file", O_RDONLY\) = 3</.*/file>',
        r'read\(3</.*/file>, "hello\\n", \d+\) = 6',
        r'openat\(AT_FDCWD<.*>, "missing", O_RDONLY\) = -1 ENOENT \(No such file or directory\)',
    ]:
        assert re.search(rf"^  0\.\d{{9}} \[\d+\] cat \d+ +{call} <[\d.]+ [num]s>$", text, re.M)
    assert re.search(r"exit_group\(1\) = \?$", text, re.M)
    assert "\033" not in text


def test_where_shows_whole_calls_in_text_and_single_events_in_json(shell):
    for where in ['filename == "missing"', "ret == ENOENT && comm == 'cat'"]:
        text = weft("print", "--where", where, shell).stdout
        assert '"missing", O_RDONLY) = -1 ENOENT' in text
    failed = [event for event in events(shell) if event["fields"].get("ret", 0) < 0]
    assert events(shell, "--where", "ret < 0") == failed != []


def test_a_range_includes_both_ends(shell):
    everything = events(shell)
    first, last = everything[10]["ts"], everything[30]["ts"]
    start = info(shell)["start"]
    chosen = events(shell, "--from", f"{first - start}ns", "--to", f"{last - start}ns")
    assert chosen == [event for event in everything if first <= event["ts"] <= last]


def test_mistakes_are_bad_usage(shell):
    result = weft("print", "--where", "tid > 0 || filname ~ '*'", shell, status=2)
    assert result.stdout == ""
    assert "unknown field 'filname'" in result.stderr and "filename" in result.stderr
    piped = weft("print", "--where", "filname", "-", input=shell.read_bytes(), text=False, status=2)
    assert b"unknown field 'filname'" in piped.stderr
    assert "^" in weft("print", "--where", "ret <", shell, status=2).stderr
    assert "--from" in weft("print", "--from", "soon", shell, status=2).stderr
    assert "is after --to" in weft("print", "--to", "1s", "--from", "2s", shell, status=2).stderr


def test_colour_is_only_for_a_terminal(shell):
    def on_terminal(**environment):
        ours, theirs = pty.openpty()
        weft("print", "--where", 'filename == "missing"', shell, stdout=theirs, env=environment)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(4096)

    coloured = on_terminal(TERM="xterm")
    assert b"\033[31m-1 ENOENT" in coloured
    assert re.sub(rb"\033\[\d*m", b"", coloured) == on_terminal(TERM="xterm", NO_COLOR="1")


def test_output_that_cannot_be_written(shell):
    unread, closed = os.pipe()
    os.close(unread)
    assert weft("print", shell, stdout=closed).stderr == ""
    os.close(closed)
    with open("/dev/full", "w") as full:
        assert "No space left" in weft("print", shell, stdout=full, status=1).stderr


def test_no_byte_is_lost_or_reaches_the_terminal(program, trace, tmp_path):
    hostile = program("reports/hostile.c")
    weft("record", "--data", 256, "-o", trace, "--", hostile, cwd=tmp_path)
    for form in [[], ["--json"]]:
        output = weft("print", *form, trace).stdout
        assert re.sub("[\n\uefff]", "", output).isprintable()
    write = named(events(trace), "syscall_entry_write")[-1]
    assert to_bytes(write["fields"]["buf"]) == bytes(range(256))
    assert to_bytes(write["comm"]) == b"\033]0;<&\a\302\233\377\n"
    assert os.path.exists(to_bytes(write["files"][str(write["fields"]["fd"])]))


def test_no_call_is_paired_wrongly_when_events_are_lost(program, trace):
    calls = program("reports/calls.c")
    weft("record", "--only", "syscalls", "--buffer", "64K", "-o", trace, "--", calls, 150000)
    assert info(trace)["lost"] > 0
    entries, paired = {}, 0
    for line in weft("print", trace).stdout.splitlines():
        thread = line.split()[3]
        if entry := re.search(r"lseek\(.*, (\d+), SEEK_SET", line):
            entries[thread] = entry[1]
        if result := re.search(r"lseek.*\) = (\d+) <", line):
            assert entries.pop(thread) == result[1]
            paired += 1
    result = json.loads(weft("report", "--json", trace).stdout)
    assert [row["timed"] for row in result["syscalls"] if row["name"] == "lseek"] == [paired]
    assert result["lost"] == info(trace)["lost"] == sum(row["count"] for row in result["losses"])
    assert "Lost events" in weft("report", trace).stdout
    assert "events were lost" in weft("print", "--where", "ret == 1", trace).stderr


def test_a_blocked_call_shows_live(spawn, tmp_path):
    lines = tmp_path / "lines"
    tracer = spawn(WEFT, "trace", "-o", lines, "--", "cat", stdin=subprocess.PIPE)
    blocked = r"read\(0<pipe:.* <unfinished \.\.\.>\n"
    wait_until(lambda: lines.exists() and re.search(blocked, lines.read_text()), "the read")
    tracer.stdin.close()
    assert tracer.wait(60) == 0
    assert re.search(r"<\.\.\. read resumed>\) = 0", lines.read_text())


@pytest.mark.parametrize("command", [["print"], ["report"], ["report", "--json"]])
def test_every_kind_of_value_is_shown_safely(command):
    output = weft(*command, ROOT / "tests" / "traces" / "format-1.weft").stdout
    assert output.count("\n") > 1 and output.replace("\n", "").isprintable()
