"""Nothing is lost in silence: a killed recorder, a full disk, and overload."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import WEFT, events, info, named, wait_until, weft

FIRST_DESCRIPTOR = 1000000
CLOSES = ("--only", "syscalls", "-s", "close")
WAITING = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": {"WAIT": "1"}}


def kernel_objects(pid):
    text = ""
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            text += entry.read_text()
        except OSError:
            pass
    return set(re.findall(r"^(prog|map|link)_id:\s+(\d+)", text, re.MULTILINE))


def exists_in_kernel(kind, number):
    """By what it prints, since bpftool 7.5 has a failing status for a link that it shows."""
    command = ["/usr/sbin/bpftool", kind, "show", "id", number]
    return subprocess.run(command, capture_output=True, text=True).stdout.startswith(f"{number}: ")


def test_a_killed_recorder_leaves_a_trace_a_living_target_and_nothing_else(
        program, spawn, start_recording, trace):
    target = spawn(program("record/calls.c"), 1000000, 1, 1000)
    recorder = start_recording("-p", target.pid)
    objects = kernel_objects(recorder.pid)
    assert objects and all(exists_in_kernel(*entry) for entry in objects)

    time.sleep(0.3)
    moment = time.monotonic_ns()
    wait_until(lambda: info(trace, status=3)["end"] > moment, "events to reach the file")
    recorder.kill()
    recorder.wait()

    assert not info(trace, status=3)["complete"]
    numbers = [e["fields"]["fd"] for e in named(events(trace, status=3), "syscall_entry_close")]
    assert len(numbers) > 10 and numbers == list(range(numbers[0], numbers[-1] + 1))
    wait_until(lambda: not any(exists_in_kernel(*entry) for entry in objects), "an empty kernel")
    assert target.poll() is None


def test_a_full_disk_is_reported_while_the_target_runs_on(program, spawn, tmp_path):
    disk, saved = tmp_path / "disk", tmp_path / "saved.weft"
    disk.mkdir()
    script = f"""
        mount -t tmpfs -o size=128k tmpfs {disk}
        {WEFT} record --only syscalls -o {disk}/t -- sh -c \\
            'while [ ! -e {tmp_path}/stop ]; do {program("record/calls.c")} 5000 1; sleep 0.1; done
             echo survived'
        status=$?; cp {disk}/t {saved}; exit $status"""
    shell = spawn("unshare", "--mount", "sh", "-c", script,
                  stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert "No space left on device" in shell.stderr.readline()
    finally:
        (tmp_path / "stop").touch()
    assert shell.communicate(timeout=60)[0].endswith("survived\n")
    assert shell.returncode == 125
    facts = info(saved, status=3)
    assert not facts["complete"] and facts["counts"]["syscall_entry_close"] >= 5000


def test_overload_is_counted_exactly(program, spawn, start_recording, trace):
    target = spawn(program("record/calls.c"), 300000, 3, **WAITING)
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target")
    recorder = start_recording(*CLOSES, "--buffer", "128K", "-p", target.pid,
                               stderr=subprocess.PIPE, text=True)
    target.communicate("\n")
    summary = recorder.communicate(timeout=60)[1]

    facts = info(trace)
    counts = facts["counts"]
    recorded = sum(counts.get(name, 0) for name in (
        "syscall_entry_close", "syscall_exit_close", "sched_process_fork", "sched_process_exit"))
    assert facts["lost"] > 0
    assert recorded + facts["lost"] == 2 * 3 * 300000 + 3 + 4
    assert f"{facts['lost']:,} lost" in summary and "--buffer" in summary


def test_each_gap_shows_at_its_place(program, spawn, start_recording, trace):
    cpu = min(os.sched_getaffinity(0))
    target = spawn("taskset", "-c", cpu, program("record/calls.c"), 200000, 1, **WAITING)
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target")
    recorder = start_recording(*CLOSES, "--buffer", "128K", "-p", target.pid)
    recorder.send_signal(signal.SIGSTOP)
    target.stdin.write("\n")
    target.stdin.flush()
    time.sleep(0.05)
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(60) == 0

    # Each entry's number says how many events came before it, recorded or lost.
    so_far = gaps = 0
    for event in named(events(trace), "syscall_entry_close", "syscall_exit_close", "lost"):
        if event["event"] == "syscall_entry_close":
            assert so_far == 2 * (event["fields"]["fd"] - FIRST_DESCRIPTOR)
        gaps += event["event"] == "lost"
        so_far += event["fields"].get("count", 1)
    assert gaps and so_far == 400000
    assert "lost" in weft("print", trace).stdout
