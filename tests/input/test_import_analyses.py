"""Other tools' scheduler and system call events, as the analyses get them."""

import json
from collections import Counter

import pytest

import trace_dat_files as dat
from foreign_writers import Ctf
from harness import events, info, weft
from reference_readers import SHARED, babeltrace, needs_shared

MS = 10**6
SWITCH = "string prev_comm; s64 prev_tid, prev_prio, prev_state; string next_comm; s64 next_tid;"
LTTNG = {
    "sched_switch": SWITCH,
    "sched_wakeup": "string comm; s64 tid;",
    "sched_process_exit": "string comm; s64 tid;",
    "softirq_entry": "s64 vec;",
    "softirq_exit": "s64 vec;",
    "sys_newstat": "string filename;",
    "exit_syscall": "s64 ret;",
}


def report(path):
    return json.loads(weft("report", "--json", path).stdout)


def switch(ms, prev, next, state=1):
    return ms * MS, "sched_switch", f"t{prev}", prev, 20, state, f"t{next}", next


def times(path):
    states = "running", "runnable", "blocked", "unknown"
    return {thread["tid"]: [thread[state] / MS for state in states]
            for thread in report(path)["threads"]}


def test_old_lttng(tmp_path):
    ctf = Ctf(LTTNG, release="3.10.0")
    first = ctf.packet([
        switch(0, 0, 1), (1 * MS, "sys_newstat", "/a"), switch(2, 1, 0, state=2),
        switch(12, 0, 1), (13 * MS, "exit_syscall", -2), switch(14, 1, 0),
        switch(25, 0, 1), switch(30, 1, 0, state=64),
    ])
    second = ctf.packet([
        switch(0, 0, 2), (1 * MS, "softirq_entry", 1), (2 * MS, "softirq_exit", 1),
        (3 * MS, "sys_newstat", "/b"), (9 * MS, "sched_wakeup", "t1", 1),
        (10 * MS, "exit_syscall", 0), (19 * MS, "softirq_entry", 1),
        (20 * MS, "sched_wakeup", "t1", 1), (21 * MS, "softirq_exit", 1),
        switch(32, 2, 3, state=1024), switch(40, 3, 0),
    ], cpu=1)
    folder = ctf.write(tmp_path, a=first, b=second)
    assert times(folder) == {1: [9, 8, 13, 0], 2: [32, 8, 0, 0], 3: [8, 0, 0, 0]}
    result = report(folder)
    assert [(call["name"], call["count"], call["time"], call["error_counts"])
            for call in result["syscalls"]] == [("stat", 2, 19 * MS, {"ENOENT": 1})]
    assert [(wait["tid"], wait["duration"] / MS, wait["state"], wait["waker_tid"], wait["open"])
            for wait in result["waits"]] == [
        (1, 11, "sleeping", None, False), (1, 10, "uninterruptible", 2, False),
        (2, 8, "runnable", None, True),
    ]
    assert {event["event"] for event in events(folder)} == set(LTTNG) - {"sched_process_exit"}


@pytest.mark.parametrize("release, state, exits, expected", [
    ("3.10.0", 130, False, "blocked"), ("4.4.0", 2048, False, "runnable"),
    ("4.4.0", 512, False, "blocked"), ("4.15.0", 1026, False, "blocked"),
    ("4.15.0", 128, True, "dead"), ("6.1.0", 128, False, "blocked"),
    ("6.1.0", 64, False, "blocked"), ("6.1.0", 256, False, "runnable"),
    ("6.1.0", 32, False, "dead"),
])
def test_each_kernels_states(tmp_path, release, state, exits, expected):
    ctf = Ctf(LTTNG, release=release)
    rows = [switch(0, 0, 1), *[(MS, "sched_process_exit", "t1", 1)] * exits,
            switch(2, 1, 2, state), switch(5, 2, 0)]
    assert times(ctf.write(tmp_path, a=ctf.packet(rows)))[1] == [
        2, 3 * (expected == "runnable"), 3 * (expected == "blocked"), 0
    ]


def test_new_lttng_and_a_provider_that_looks_like_a_call(tmp_path):
    ctf = Ctf({"sched_switch": SWITCH, "compat_syscall_entry_read": "s64 fd;",
               "compat_syscall_exit_read": "s64 ret;", "sys_monitor:tick": ""})
    folder = ctf.write(tmp_path, a=ctf.packet([
        switch(0, 0, 1), (MS, "compat_syscall_entry_read", 3), (2 * MS, "sys_monitor:tick"),
        (4 * MS, "compat_syscall_exit_read", 1),
    ]))
    assert [(call["name"], call["time"]) for call in report(folder)["syscalls"]] == [
        ("read", 3 * MS)
    ]


def test_time_is_unknown_where_switches_are_missing(tmp_path):
    ctf = Ctf(LTTNG)
    unseen = [switch(0, 1, 2), switch(10, 3, 1), switch(20, 1, 0)]
    assert times(ctf.write(tmp_path / "unseen", a=ctf.packet(unseen)))[2] == [0, 0, 0, 20]
    packets = [
        ctf.packet([switch(0, 0, 1), switch(2, 1, 0)]),
        ctf.packet([switch(10, 0, 1), switch(11, 1, 0)], sequence=1, discarded=2),
        ctf.packet([switch(20, 0, 1), switch(23, 1, 0)], sequence=2, discarded=2),
    ]
    folder = ctf.write(tmp_path / "lost", a=b"".join(packets))
    assert times(folder)[1] == [5, 0, 9, 9]
    assert [wait["duration"] for wait in report(folder)["waits"]] == [9 * MS]


MACHINE = dat.Machine()


def dat_switch(ms, prev, next, state=1):
    return (1000 + ms) * MS, dat.switch(MACHINE, prev, next, state)


def dat_event(ms, number, tid, *values):
    return (1000 + ms) * MS, MACHINE.record(number, tid, *values)


def trace_dat(folder, *cpus, release="6.1.0"):
    """Each CPU is its pages, or a list of timed records."""
    pages = [cpu if isinstance(cpu, bytes) else MACHINE.pages(cpu) for cpu in cpus]
    uname = (5, f"Linux board {release} x86_64\0".encode())
    path = folder / "trace.dat"
    path.write_bytes(dat.TraceDat(MACHINE, {"": pages}, [uname]).version_6())
    return path


def converted(path, *options, kind="weft"):
    output = path.with_suffix("." + kind)
    weft("export", "--format", kind, "-o", output, *options, path)
    return output


@pytest.mark.parametrize("neighbours", [(0, 0), (8, 9)], ids=["idle", "busy"])
def test_only_the_followed_threads_of_a_filtered_trace_have_times(tmp_path, neighbours):
    """Thread 1 is followed. 2 takes the CPU from it and leaves unseen, and 3 is its child."""
    first, second = neighbours
    path = trace_dat(tmp_path, [
        dat_switch(0, first, 1, 0), dat_event(1, dat.FORK, 1, 1, 3), dat_switch(2, 1, 2),
        dat_event(10, dat.WAKING, 3, b"", 1), dat_switch(11, second, 1, 0), dat_switch(15, 1, 2, 0),
        dat_switch(17, 2, 1), dat_switch(20, 1, first),
    ])
    assert times(path) == times(converted(path)) == {1: [9, 3, 8, 0]}
    assert [(wait["tid"], wait["waker_tid"]) for wait in report(path)["waits"]] == [
        (1, 3), (1, None)
    ]
    assert times(converted(path, "--from", "11ms")) == {1: [7, 2, 0, 0]}
    assert len(events(path)) == len(events(converted(path))) == report(path)["events"] == 8


def test_a_switch_that_went_missing_is_not_taken_for_a_filter(tmp_path):
    path = trace_dat(tmp_path, [
        dat_switch(0, 0, 1), dat_switch(1, 1, 2), dat_switch(2, 2, 3), dat_switch(3, 3, 1),
        dat_switch(5, 2, 0),
    ])
    assert set(times(path)) == {1, 2, 3}


def test_one_break_on_a_busy_machine_is_not_taken_for_a_filter(tmp_path):
    rows = [dat_switch(tid, tid, tid + 1) for tid in (1, 2, 3, 4, 5, 6, 8, 9)]
    assert set(times(trace_dat(tmp_path, rows))) == set(range(1, 11))


def test_a_thread_that_is_woken_twice_unseen_shows_a_filter(tmp_path):
    path = trace_dat(tmp_path, [
        dat_switch(0, 0, 1), *(dat_event(ms, dat.WAKING, 1, b"", 2) for ms in (1, 2)),
        dat_switch(5, 1, 0),
    ])
    assert times(path) == {1: [5, 0, 0, 0]}


def test_a_thread_that_is_woken_twice_on_a_silent_cpu_shows_that_cpu_is_missing(tmp_path):
    path = trace_dat(tmp_path, [
        dat_switch(0, 0, 1), *(dat_event(ms, dat.WAKEUP, 1, b"", 2, 1) for ms in (1, 2)),
        dat_switch(5, 1, 0, 0), dat_switch(25, 0, 1), dat_switch(26, 1, 0),
    ], b"")
    assert "missing_cpus" in info(path)["attributes"]
    assert times(path)[1] == [6, 0, 0, 20]


def test_the_stack_after_a_switch_is_its_wait_s_and_brings_no_thread_back(tmp_path):
    def stack(ms, offset):
        return dat_event(ms, dat.STACK, 1, 1, MACHINE.pack("L", dat.TEXT + offset))

    path = trace_dat(tmp_path, [
        dat_switch(0, 0, 1), stack(1, 0x210), dat_switch(2, 1, 0), stack(2, 0x110),
        dat_switch(7, 0, 1), dat_switch(8, 1, 0, 0x10), stack(8, 0x210), dat_switch(20, 0, 2),
    ])
    assert [thread["tid"] for thread in report(path)["threads"]] == [1, 2]
    assert weft("flame", "--folded", "--off-cpu", path).stdout == "thread 1;alpha_[k] 5000\n"


@pytest.mark.parametrize("release, idle, preempted, states", [
    ("4.14.62", 0, 0x1000, {1: "sleeping", 2: "uninterruptible", 3: "stopped", 8: "idle"}),
    ("4.14.62", 0, 0, {1: "sleeping", 4: "blocked", 8: "blocked"}),
    ("4.14.200", 0, 0x100, {4: "stopped", 8: "traced", 0x80: "idle"}),
    ("4.15.0", 1, 0x100, {1: "runnable", 2: "sleeping", 4: "uninterruptible", 0x100: None}),
    ("4.18.0", 0, 0x100, {1: "sleeping", 2: "uninterruptible", 0x100: "runnable"}),
])
def test_the_states_of_kernels_whose_tracepoint_was_wrong(tmp_path, release, idle, preempted,
                                                          states):
    rows = [dat_switch(0, 0, 1, idle), dat_switch(1, 1, 0, preempted), dat_switch(1, 0, 1, idle)]
    for number, state in enumerate(states, 1):
        rows += [dat_switch(10 * number, 1, 0, state), dat_switch(9 * number + 9, 0, 1, idle)]
    waits = report(trace_dat(tmp_path, rows, release=release))["waits"]
    assert [wait["state"] for wait in waits] == list(states.values())


def test_time_is_unknown_until_an_overwritten_ring_begins(tmp_path):
    """Thread 1 may have run on the second CPU at any time before 50 ms."""
    rows = [(0, 0, 1), (1, 1, 0), (60, 0, 1), (62, 1, 0)], [(50, 0, 2), (55, 2, 0)]
    late = [dat_switch(*row) for row in rows[1]]
    page = MACHINE.page(late[0][0], MACHINE.entry(0, late[0][1]), lost=7) + MACHINE.pages(late[1:])
    path = trace_dat(tmp_path, [dat_switch(*row) for row in rows[0]], page)
    ctf = Ctf(LTTNG)
    first, second = ([switch(*row) for row in cpu] for cpu in rows)
    folder = ctf.write(tmp_path / "ctf", a=ctf.packet(first), b=ctf.packet(second, 1, sequence=9))
    assert times(path) == times(folder) == {1: [2, 0, 0, 60], 2: [5, 0, 7, 0]}
    assert not report(path)["waits"][1:] and info(path)["lost"] == 7
    assert len(events(folder)) == report(folder)["events"] == 6


AWAY = [dat_switch(0, 0, 1), dat_switch(2, 1, 0), dat_switch(30, 0, 1), dat_switch(33, 1, 0)]


def test_time_off_the_recorded_cpus_is_unknown(tmp_path):
    """The second CPU has no events, and no wake-up shows that thread 1 slept all the while."""
    path = trace_dat(tmp_path, [*AWAY[:1], dat_event(1, dat.FORK, 1, 1, 3), *AWAY[1:]], [])
    for trace in (path, converted(path), converted(path, kind="ctf")):
        assert times(trace) == {1: [5, 0, 0, 28]} and not report(trace)["waits"]
    assert "lacks the switches of some CPUs" in weft("report", path).stderr
    assert events(path)[2]["fields"]["prev_state"] == 1


def test_a_silent_cpu_was_idle_if_every_sleep_has_its_wake_up(tmp_path):
    rows = [*AWAY[:2], dat_event(29, dat.WAKING, 0, b"", 1), *AWAY[2:]]
    assert times(trace_dat(tmp_path, rows, [])) == {1: [5, 1, 27, 0]}
    rows += [dat_switch(40, 0, 1), dat_switch(41, 1, 0)]
    assert times(trace_dat(tmp_path, rows, [])) == {1: [6, 0, 0, 35]}


def test_another_tools_trace_has_the_same_events_in_ctf(tmp_path):
    path = trace_dat(tmp_path, [dat_switch(0, 0, 1), dat_switch(2, 1, 2), dat_switch(9, 2, 1)])
    exported = converted(path, kind="ctf")
    assert [event["event"] for event in babeltrace(exported)[0]] == ["sched_switch"] * 3
    assert times(exported) == times(path) == {1: [2, 0, 7, 0], 2: [7, 0, 0, 0]}


@needs_shared
@pytest.mark.parametrize("name", [
    "ctf/kernel-2.10-tracefile-rotation", "ctf/kernel-2.5-big-endian", "ctf/perf-converted-sched",
    "tracedat/arm64-v6-sched-bprint.dat",
])
def test_running_times_are_the_sums_between_switches(name):
    summary, result = info(SHARED / name), report(SHARED / name)
    assert result["events"] == summary["events"]
    expected, on_cpu, whole = Counter(), {}, {}
    for event in events(SHARED / name):
        if event["event"].endswith("sched_switch"):
            fields = {key.replace("_pid", "_tid"): value for key, value in event["fields"].items()}
            tid, since = on_cpu.get(event["cpu"], (None, 0))
            if tid == fields["prev_tid"]:
                expected[tid] += event["ts"] - since
            else:  # it was running before the trace, or switches are missing
                whole[tid] = whole[fields["prev_tid"]] = False
            on_cpu[event["cpu"]] = fields["next_tid"], event["ts"]
    for tid, since in on_cpu.values():
        expected[tid] += summary["end"] - since
    ours = Counter()
    for thread in result["threads"]:
        ours[thread["tid"]] += thread["running"]
    compared = [tid for tid in expected if tid and whole.get(tid, True)]
    assert len(compared) > 3
    assert {tid: ours[tid] for tid in compared} == {tid: expected[tid] for tid in compared}


@needs_shared
def test_system_calls_of_an_old_trace_and_threads_in_a_pid_namespace():
    path = SHARED / "ctf/kernel-2.5-32bit-syscalls"
    calls = {call["name"]: call["count"] for call in report(path)["syscalls"]}
    counts = info(path)["counts"]
    assert all(calls[name] == counts[f"sys_{name}"] for name in ("read", "open", "ioctl"))
    threads = report(SHARED / "perfdata/x86_64-6.6-pipe-sched-userevents.data")["threads"]
    assert [thread["tid"] for thread in threads if thread["comm"] == "eventheader-tra"] == [2390]


@needs_shared
@pytest.mark.parametrize("name", [
    "ctf/kernel-2.5-32bit-syscalls", "perfdata/x86_64-3.8-callgraph.data",
])
def test_a_converted_trace_gives_the_same_report(name, tmp_path):
    weft("export", "--format", "weft", "-o", tmp_path / "converted", SHARED / name)
    assert report(tmp_path / "converted") == report(SHARED / name)


@needs_shared
def test_flame_counts_every_sample():
    lines = weft("flame", "--folded", SHARED / "perfdata/x86_64-3.8-callgraph.data").stdout
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines.splitlines()) == 1768


def test_a_call_without_a_thread_is_printed_by_its_name(tmp_path):
    ctf = Ctf({"syscall_entry_read": "s64 fd;"})
    folder = ctf.write(tmp_path, a=ctf.packet([(MS, "syscall_entry_read", 3)]))
    assert " syscall_entry_read fd=3" in weft("print", folder).stdout


def test_why_follows_a_waker_in_an_lttng_trace(tmp_path):
    ctf = Ctf(LTTNG, release="3.10.0")
    waiter = ctf.packet([switch(0, 0, 1), (MS, "sys_newstat", "/a"), switch(2, 1, 0),
                         switch(21, 0, 1), (22 * MS, "exit_syscall", 0)])
    waker = ctf.packet([switch(0, 0, 2), (20 * MS, "sched_wakeup", "t1", 1)], cpu=1)
    folder = ctf.write(tmp_path, a=waiter, b=waker)
    answer = json.loads(weft("why", "--json", "--span", "stat", folder).stdout)
    assert [(s["tid"], s["state"], s["dur"] / MS) for s in answer["segments"]] == [
        (1, "running", 1), (2, "running", 18), (1, "runnable", 1), (1, "running", 1)
    ]


def test_a_thread_that_claims_to_fork_itself(tmp_path):
    fork = "string parent_comm; s64 parent_tid; string child_comm; s64 child_tid;"
    ctf = Ctf({"sched_switch": SWITCH, "sched_process_fork": fork})
    rows = [switch(0, 0, 1), (MS, "sched_process_fork", "none", 0, "t1", 1), switch(2, 1, 0)]
    assert set(times(ctf.write(tmp_path, a=ctf.packet(rows)))) == {1}
