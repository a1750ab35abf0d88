"""A recording starts with what can be had, and says once what cannot."""

import subprocess

import pytest
from guest import LINUX_5_10, LINUX_6_1
from guest_jobs import Job, guest_job
from harness import WEFT, events, info, named


def messages(said):
    """What it says besides the summary."""
    texts = ("\n" + said).split("\nweft: ")[1:]
    return [text for text in texts if not text.startswith(("recorded ", "next: "))]


def kinds(trace):
    return {event["event"] for event in events(trace)}


@guest_job(LINUX_6_1)
def capable(guest, scratch):
    script = """
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    with_bpf weft record -- sleep 0.1 2>said
    with_bpf weft record -o asked.weft -F 99 -- true 2>asked || echo $? >status
    """
    return Job(script, [guest.compile("record/with_bpf.c", scratch)])


def test_a_default_source_that_cannot_be_had_is_left_out(capable):
    (message,) = messages((capable / "said").read_text())
    assert message.startswith("recording without samples\n") and "Permission denied" in message
    trace = capable / "trace.weft"
    assert kinds(trace) >= {"syscall_entry_execve", "sched_waking", "wait", "counter"}
    attributes = info(trace)["attributes"]
    assert attributes["left_out"] == "samples" and "samples" not in attributes["sources"]


def test_a_source_that_was_asked_for_is_not(capable):
    assert (capable / "status").read_text() == "125\n"
    assert "cannot record samples" in (capable / "asked").read_text()


@guest_job(LINUX_5_10)
def old_kernel(guest, scratch):
    script = """
    weft record -- sh -c 'ulimit -l >limit; sleep 0.1' 2>said
    ulimit -l >own_limit
    sleep 100 &
    weft record -o attached.weft -d 200ms -p $!
    weft record -a 2>system || true
    weft doctor >doctor
    """
    return Job(script)


def test_a_kernel_that_is_too_old_gets_ptrace(old_kernel):
    (message,) = messages((old_kernel / "said").read_text())
    for text in (message, *((old_kernel / name).read_text() for name in ("system", "doctor"))):
        assert "Linux 5.10" in text and "refuses weft's programs" in text and "5.15" in text
    assert info(old_kernel / "trace.weft")["attributes"]["rootless"] == "ptrace, perf events"
    assert kinds(old_kernel / "trace.weft") >= {"syscall_exit_clock_nanosleep", "sched_switch"}
    assert "sched_process_attach" in kinds(old_kernel / "attached.weft")
    assert (old_kernel / "limit").read_text() == (old_kernel / "own_limit").read_text()


@pytest.fixture
def confined(program, spawn, trace):
    def run(calls):
        command = (program("rootless/confine.c"), calls, WEFT, "record", "-o", trace, "--", "true")
        recorder = spawn(*command, stderr=subprocess.PIPE, text=True)
        said = recorder.communicate()[1]
        assert recorder.returncode == 0, said
        return messages(said)

    return run


@pytest.mark.parametrize("calls", ["bpf", "attach"])
def test_where_programs_are_refused_to_root_it_gets_ptrace(calls, confined, trace):
    """The second shows only once the rings are made and the first programs are loaded."""
    (message,) = confined(calls)
    assert "BPF has no such limits, but" in message and "Operation not permitted" in message
    assert "ptrace" in info(trace)["attributes"]["rootless"]
    assert named(events(trace), "syscall_entry_exit_group")
