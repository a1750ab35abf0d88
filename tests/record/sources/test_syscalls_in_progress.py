"""weft trace -p shows the calls that the threads are already in."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import WEFT, wait_until, weft
from syscall_checks import I386

BLOCKED = """
import os, sys, threading
threading.Thread(target=lambda: os.open(sys.argv[1], os.O_RDONLY), daemon=True).start()
print(flush=True)
os.read(0, 77)
"""


def start_blocked(spawn, folder):
    subprocess.run(["mkfifo", folder / "fifo"], check=True)
    process = spawn(sys.executable, "-c", BLOCKED, folder / "fifo", stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, bufsize=0)
    process.stdout.readline()
    places = list(Path(f"/proc/{process.pid}/task").glob("*/wchan"))
    wait_until(lambda: all(re.search("pipe|partner|fifo", path.read_text()) for path in places),
               "both threads to block")
    return process


def test_each_blocked_thread_s_call_is_shown_and_gets_no_duration(spawn, tmp_path):
    process, output = start_blocked(spawn, tmp_path), tmp_path / "lines"
    tracer = spawn(WEFT, "trace", "-o", output, "-p", process.pid)
    wait_until(lambda: output.exists() and output.read_text().count("unfinished") == 2, "the calls")
    process.stdin.write(b"hello")
    assert tracer.wait(60) == 0
    text = output.read_text()
    assert f'"{tmp_path}/fifo", O_RDONLY|O_CLOEXEC <unfinished ...>' in text
    assert re.search(r"read\(0<pipe:\[\d+\]>, 0x\w+, 77 <unfinished \.\.\.>", text)
    assert re.search(r'<\.\.\. read resumed>\) = 5 buf="hello"$', text, re.M)


def test_only_selected_calls_are_shown_and_json_marks_them(spawn, tmp_path):
    process = start_blocked(spawn, tmp_path)
    lines = weft("trace", "--json", "-s", "read", "-d", "100ms", "-p", process.pid).stdout
    calls = [event for event in map(json.loads, lines.splitlines()) if "syscall" in event["event"]]
    assert [(call["event"], call["tid"], call["attributes"]["in_progress"]) for call in calls] == [
        ("syscall_entry_read", process.pid, "true")]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for i386")
def test_the_call_of_a_32_bit_program_is_shown(spawn, program):
    process = spawn(program("syscalls/many_layouts.c", *I386), "wait")
    place = Path(f"/proc/{process.pid}/wchan")
    wait_until(lambda: re.search("unix|packets", place.read_text()), "the program to block")
    text = weft("trace", "-d", "100ms", "-p", process.pid).stdout
    assert re.search(r"recv\(3<[^>]*>, 0x\w+, 77, MSG_PEEK <unfinished", text)


def test_a_command_s_trace_starts_with_its_exec_and_has_no_state_dump():
    text = weft("trace", "--", "/bin/true").stdout
    assert 'execve("/bin/true"' in text.splitlines()[0]
    assert not re.search("statedump:|lib:load", text)
    assert "statedump:end" in weft("trace", "--where", "pid > 0", "--", "/bin/true").stdout
