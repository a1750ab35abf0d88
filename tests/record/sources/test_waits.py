"""The `wait` event: its duration, state, waker and stack, and waits at either end of a trace."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from guest import LINUX_6_1
from guest_jobs import Job, guest_job
from harness import events, info, named, wait_until
from stack_checks import check_wakers_on_sockets, functions, is_complete, kernel_functions, within

WAITS = ("--only", "waits")
MILLISECOND = 1_000_000


@pytest.fixture
def waiter(program):
    return program("stacks/waiter.c")


def thread_states(pid):
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    return [stat.read_text().rpartition(") ")[2][0] for stat in stats]


def switch_counts(pid):
    statuses = sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    return [re.findall(r"ctxt_switches:\s+(\d+)", status.read_text()) for status in statuses]


@pytest.fixture
def server(waiter, spawn):
    process = spawn(waiter, "serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    wait_until(lambda: thread_states(process.pid) == ["S", "S"], "both threads to sleep")
    return process


def test_a_wait_has_its_duration_state_waker_and_stack(record, waiter, tmp_path):
    with open(tmp_path / "times", "w") as output:
        found = record(*WAITS, "--", waiter, "pipe", stdout=output)
    before, after = map(int, (tmp_path / "times").read_text().split())
    reading = [e for e in within(found, "read_pipe", "wait") if "vfs_read" in kernel_functions(e)]
    (wait,) = [event for event in reading if event["fields"]["state"] == "sleeping"]
    (nap,) = [e for e in within(found, "write_later", "wait") if e["fields"]["state"] == "sleeping"]

    fields = wait["fields"]
    assert before < wait["ts"] - fields["duration"] < nap["ts"] < wait["ts"] < after
    assert (fields["waker_tid"], fields["waker_comm"]) == (nap["tid"], "writer")
    assert not fields["open"]
    assert "main" in functions(wait) and is_complete(wait)
    assert "schedule" in " ".join(kernel_functions(wait)[:2])
    assert nap["fields"]["duration"] > 90 * MILLISECOND


def test_the_threshold(record, waiter):
    found = named(record(*WAITS, "--wait-threshold", "20ms", "--", waiter, "crowd"), "wait")
    assert found and all(event["fields"]["duration"] > 20 * MILLISECOND for event in found)


def test_a_timer_is_no_waker_and_preemption_is_a_wait(record, waiter):
    found = record(*WAITS, "--", waiter, "crowd")
    naps = [e for e in within(found, "nap", "wait") if e["fields"]["state"] == "sleeping"]
    assert len(naps) >= 8
    preempted = [e for e in within(found, "spin", "wait") if e["fields"]["state"] == "runnable"]
    assert preempted and all(map(is_complete, preempted))
    timeouts = [e for e in within(found, "time_out", "wait") if e["fields"]["state"] == "sleeping"]
    assert timeouts
    assert not any("waker_tid" in event["fields"] for event in naps + preempted + timeouts)


def test_a_call_on_a_socket_makes_a_waker_only_of_a_packets_sender(record, waiter):
    check_wakers_on_sockets(record(*WAITS, "--", waiter, "sockets"))


def test_an_uninterruptible_wait(record, waiter):
    found = record(*WAITS, "--", waiter, "vfork")
    (fork,) = named(found, "sched_process_fork")
    waits = [event["fields"] for event in named(found, "wait") if event["tid"] == fork["tid"]]
    causes = [(fields["state"], fields.get("waker_tid")) for fields in waits]
    assert ("uninterruptible", fork["fields"]["child_tid"]) in causes


def test_waits_that_span_the_recording_count_and_do_not_disturb(record, server, trace):
    before = switch_counts(server.pid)
    found = record(*WAITS, "-d", "100ms", "-p", server.pid)
    assert switch_counts(server.pid) == before

    waits = named(found, "wait")
    assert len(waits) == 2
    assert within(waits, "read_input", "wait") and within(waits, "wait_for_ever", "wait")
    for wait in waits:
        fields = wait["fields"]
        assert fields["open"] and fields["state"] == "sleeping" and "waker_tid" not in fields
        assert fields["duration"] >= 100 * MILLISECOND
        assert wait["ts"] - fields["duration"] >= info(trace)["start"]
        assert is_complete(wait) and kernel_functions(wait)


def test_a_wait_that_began_before_the_recording_ends_in_it(start_recording, server, trace):
    recorder = start_recording(*WAITS, "-p", server.pid)
    server.stdin.write(b"x")
    server.stdout.readline()
    wait_until(lambda: thread_states(server.pid) == ["S", "S"], "its next sleep")
    recorder.send_signal(signal.SIGINT)
    recorder.wait()

    found = events(trace)
    wait = within(found, "read_input", "wait")[0]
    fields = wait["fields"]
    assert fields["state"] == "sleeping" and not fields["open"] and is_complete(wait)
    assert fields["waker_comm"] == Path("/proc/thread-self/comm").read_text().strip()
    assert wait["ts"] - fields["duration"] == named(found, "sched_process_attach")[0]["ts"]


def test_a_stopped_process(record, server):
    server.send_signal(signal.SIGSTOP)
    wait_until(lambda: thread_states(server.pid) == ["T", "T"], "it to stop")
    waits = named(record(*WAITS, "-d", "20ms", "-p", server.pid), "wait")
    assert [wait["fields"]["state"] for wait in waits] == ["stopped", "stopped"]
    assert thread_states(server.pid) == ["T", "T"]


@guest_job(LINUX_6_1)
def allocations(guest, scratch):
    """Before Linux 6.4 a thread's storage comes from kmalloc, which has a tracepoint."""
    script = """
    sh -c 'while :; do sleep 0.02; done' &
    weft record --only waits -d 500ms -e kmem:kmalloc -g -a
    """
    return Job(script)


def test_nothing_is_allocated_under_the_schedulers_locks(allocations):
    found = events(allocations / "trace.weft")
    stacks = [set(kernel_functions(event)) for event in named(found, "kmem:kmalloc")]
    ours = [stack for stack in stacks if "bpf_local_storage_update" in stack]
    assert ours and all("copy_process" in stack for stack in ours)
    assert {event["comm"] for event in named(found, "wait")} >= {"sh", "sleep"}
