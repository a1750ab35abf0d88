"""--tree, and the line that says that recording has begun."""

import os
import pty
import signal
import subprocess
from collections import Counter

import pytest
from harness import WEFT, events, named
from users import each_back_end  # noqa: F401


def test_a_family_that_keeps_growing_is_recorded_whole_and_once(user):
    family = user.spawn(user.program("record/brood.c"), stdout=subprocess.PIPE, text=True)
    assert family.stdout.readline() == "ready\n"
    recorder = user.start_recording("--tree", "-p", family.pid, "--only", "syscalls,sched")
    family.send_signal(signal.SIGUSR1)
    members = Counter(map(int, family.stdout))
    assert recorder.wait(60) == 0
    recorded = events(user.trace)
    assert Counter(e["pid"] for e in named(recorded, "syscall_entry_getppid")) == members

    # With two sets of perf events, a thread would leave the CPU twice in a row.
    is_running = {}
    for switch in (e["fields"] for e in named(recorded, "sched_switch")):
        for tid, runs in ((switch["prev_tid"], False), (switch["next_tid"], True)):
            if tid in members:
                assert user.is_root or is_running.get(tid) != runs
                is_running[tid] = runs
    assert is_running.keys() == members.keys()


def test_weft_is_no_part_of_the_tree_that_it_runs_in(trace):
    script = f"sleep 5 & echo $$ $!; {WEFT} record --tree -p $$ -d 0.1s -o {trace}; kill $!"
    result = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    attached = {e["pid"] for e in named(events(trace), "sched_process_attach")}
    assert attached == set(map(int, result.stdout.split()))
    assert "already has" not in result.stderr


@pytest.mark.parametrize("command", ["record", "trace"])
def test_a_terminal_is_told_when_recording_has_begun(command, spawn, tmp_path):
    target = spawn("sh", "-c", "read line; exec /bin/true", stdin=subprocess.PIPE)
    ours, theirs = pty.openpty()
    recorder = spawn(WEFT, command, "--only", "syscalls", "-o", tmp_path / "out", "-p", target.pid,
                     stderr=theirs)
    os.close(theirs)
    with open(ours) as terminal:
        assert terminal.readline() == "weft: recording 1 process; press Ctrl-C to stop\n"
        target.stdin.close()
        assert recorder.wait(60) == 0
    out = tmp_path / "out"
    assert "execve" in (str(events(out)) if command == "record" else out.read_text())
