"""Every default source on the other kernels and on arm64, for a command and for the system."""

from types import SimpleNamespace

import pytest
from counters import total, values
from guest import LINUX_6_1, in_guests
from guest_jobs import Job, guest_job
from harness import events, info, named, weft

SCRIPT = """
    weft record -o command.weft -F 199 --interval 50ms -- everything >command.ids
    weft print --json command.weft >command.json

    sleep 1000 &
    echo $! >sleeper
    weft record -o system.weft -F 199 --interval 50ms -a &
    echo $! >recorder
    until [ -e system.weft ]; do kill -0 $!; sleep 0.1; done
    everything >system.ids
    # After a signal weft gives up on stacks that it has not reached, and emulation is slow.
    until weft info system.weft 2>/dev/null | grep -q guest:done; do kill -0 $!; sleep 0.5; done
    kill -INT $!
    wait $!

    sh -c 'sleep 1000 & echo $! >worker; wait' &
    until [ -s worker ]; do sleep 0.1; done
    weft record -o parent.weft --only none -d 1ms -p $! 2>parent.messages
    weft record -o family.weft --only none -d 1ms -p $! -p $(cat worker) 2>family.messages
"""


@guest_job()
def folder(guest, scratch):
    library = guest.architecture.build / "src" / "libweft-trace"
    program = guest.compile("guest/everything.c", scratch, "-L", library, "-lweft-trace")
    return Job(SCRIPT, [program])


def read_run(folder, target):
    pid, child, fd = map(int, (folder / f"{target}.ids").read_text().split())
    trace = folder / f"{target}.weft"
    recorded = events(trace)
    own = [event for event in recorded if event["pid"] == pid]
    return SimpleNamespace(pid=pid, child=child, fd=fd, trace=trace, all=recorded, own=own)


def fields(all_events, name):
    return [event["fields"] for event in named(all_events, name)]


def functions(event):
    return [frame["function"] for frame in event.get("stack", ())]


def check_process(run):
    assert fields(run.own, "sched_process_exec")[0]["filename"] == "/usr/bin/everything"
    assert [fork["child_pid"] for fork in fields(run.own, "sched_process_fork")] == [run.child]
    codes = {end["tid"]: end.get("exit_code") for end in fields(run.all, "sched_process_exit")}
    assert (codes[run.child], codes[run.pid]) == (7, 0)


def check_syscalls(run):
    calls = [event for event in run.own if event["event"].startswith("syscall_")]
    told = next(n for n, call in enumerate(calls) if "/no/such/file" in call["fields"].values())
    # A path on a page that is not yet mapped comes with the exit.
    entry = told - calls[told]["event"].startswith("syscall_exit_")
    assert calls[entry]["event"] == "syscall_entry_openat"
    assert calls[entry + 1]["fields"]["ret"] == -2
    (ready,) = fields(calls, "syscall_exit_epoll_pwait")[0]["fds"]
    assert (ready["data_union"]["u64"], ready["registered_fd"]) == (0x1122334455667788, run.fd)
    (write,) = (e for e in named(run.all, "syscall_entry_write") if e["pid"] == run.child)
    assert write["files"][str(run.fd + 1)].startswith("pipe:")


def check_sched(run):
    switches = fields(run.all, "sched_switch")
    assert any(s["prev_tid"] == run.child and s["prev_state"] == "sleeping" for s in switches)
    wakings = named(run.all, "sched_waking")
    assert any(event["tid"] == run.child and event["fields"]["tid"] == run.pid for event in wakings)


def check_samples(run):
    burning = [functions(e) for e in named(run.own, "sample") if "burn" in functions(e)]
    assert len(burning) >= 5
    assert all("main" in stack and stack[-1] == "_start" for stack in burning)
    binaries = fields(run.own, "statedump:bin_info") + fields(run.own, "lib:load")
    assert "/usr/bin/everything" in [binary["path"] for binary in binaries]


def check_waits(run):
    dozing = [event for event in named(run.all, "wait") if "doze" in functions(event)]
    longest = max(dozing, key=lambda event: event["fields"]["duration"])
    assert longest["tid"] == run.child and longest["fields"]["duration"] > 50e6


def check_counters(run):
    assert total(run.own, "process.minor_faults") > 20
    assert total(run.all, "cpu.user") >= 50e6
    assert total(run.all, "cpu.context_switches") >= len(named(run.all, "sched_switch")) / 2


def check_app(run):
    assert fields(run.own, "guest:done") == [{"number": -42, "text": "café"}]


def check_whole(run):
    assert info(run.trace)["complete"]
    assert [event["ts"] for event in run.all] == sorted(event["ts"] for event in run.all)


CHECKS = [check for name, check in globals().items() if name.startswith("check_")]


def test_every_source(folder):
    command, system = read_run(folder, "command"), read_run(folder, "system")
    for run in (command, system):
        for check in CHECKS:
            check(run)

    assert weft("print", "--json", command.trace).stdout == (folder / "command.json").read_text()
    calls = [event for event in command.all if event["event"].startswith("syscall_")]
    assert {event["pid"] for event in calls} == {command.pid, command.child}

    # The shell forks all the while that weft is loading, which is before the trace's time.
    start = system.all[0]["ts"]
    assert not [event for event in system.all if event["ts"] == start
                and event["event"].startswith(("syscall_", "sched_switch", "sched_process_fork"))]

    sleeper, recorder = (int((folder / name).read_text()) for name in ("sleeper", "recorder"))
    assert {1, 2, sleeper} <= {event["pid"] for event in named(system.all, "sched_process_attach")}
    assert values(system.all, "process.resident", pid=sleeper)[-1] > 0
    # The recorder shows only where it gave way to, or woke, a traced thread.
    of_recorder = {event["event"] for event in system.all if event["pid"] == recorder}
    assert of_recorder <= {"sched_switch", "sched_waking", "sched_migrate_task"}


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_the_fixture_reports_a_failure(guest, tmp_path):
    script = "cat /given; echo err >&2; echo kept >file; sleep 1000"
    result = guest.run(script, tmp_path, files={"/given": b"out\n"}, status=None, timeout=2)
    assert (result.status, result.stdout, result.stderr[:4]) == (137, "out\n", "err\n")
    assert (result.folder / "file").read_text() == "kept\n"


def test_children_that_are_left_out_are_mentioned(folder):
    assert "already has 1 child, which -p does" in (folder / "parent.messages").read_text()
    assert "already has" not in (folder / "family.messages").read_text()
