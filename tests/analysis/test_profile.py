"""weft profile, against planted durations, the program's own clock, strace and a recount."""

import json
import math
import random
import resource
import subprocess
from collections import Counter, defaultdict

import pytest
from export_support import (  # noqa: F401
    NAP, ROUNDS, RUNNABLE, SLEEPING, UNINTERRUPTIBLE, WORKERS, planted_fixture, timed_fixture,
)
from harness import named, weft
from library_support import sanitizers


def rows_of(text, key="tid"):
    return {(task[key], row["kind"], row["name"]): row
            for task in json.loads(text)["tasks"] for row in task["rows"]}


def profile(trace, *options, key="tid", status=0):
    return rows_of(weft("profile", "--json", *options, trace, status=status).stdout, key)


def totals(trace, *options, **keywords):
    return {key: (row["count"], row["total"], row["untimed"])
            for key, row in profile(trace, *options, **keywords).items()}


def stacks(row):
    return [([frame["function"] for frame in entry["stack"]], entry["count"], entry["total"])
            for entry in row["stacks"]]


def check_row(row, durations):
    ordered = sorted(durations)
    assert (row["count"], row["total"], row["mean"], row["min"], row["max"]) == (
        len(ordered), sum(ordered), sum(ordered) // len(ordered), ordered[0], ordered[-1])
    for percent in (50, 99):
        exact = ordered[math.ceil(len(ordered) * percent / 100) - 1]
        assert exact <= row[f"p{percent}"] <= exact + exact // 64
        assert row[f"p{percent}"] in ordered
    bins = Counter(duration.bit_length() for duration in ordered)
    assert row["histogram"] == [
        {"from": 1 << bits >> 1, "to": (1 << bits) - 1, "count": bins[bits]}
        for bits in sorted(bins)
    ]


def test_figures_of_durations_of_every_size(planted):
    generator, now = random.Random(1), 0
    durations = [0] + [int(2 ** generator.uniform(0, 36)) for _ in range(3000)]
    for duration in durations:
        planted.call(7, "read", now, now + duration)
        now += duration + 5
    check_row(profile(planted.write())[7, "syscall", "read"], durations)


def test_every_row_of_a_recording_equals_a_recount(timed):
    expected, entries, left, woken = defaultdict(list), {}, {}, {}
    ours = {event["tid"] for event in named(timed.events, "syscall_entry_exit",
                                            "syscall_entry_exit_group")}
    waited_until = {}

    def resume(tid, ts):
        waited_until.pop(tid, None)
        if tid in left:
            state, since = left.pop(tid)
            expected[tid, "off_cpu", state].append(ts - since)
        if tid in woken:
            expected[tid, "wakeup", "latency"].append(ts - woken.pop(tid))

    for event in timed.events:
        name, tid, ts, fields = event["event"], event["tid"], event["ts"], event["fields"]
        # Some kernels withhold a switch, and then the wait that it ended tells its time.
        if tid in waited_until and name.startswith(("syscall_", "sched_switch")):
            resume(tid, waited_until[tid])
        if name == "wait" and tid in left:
            waited_until[tid] = ts
        elif name.startswith("syscall_entry_"):
            entries[tid] = ts
        elif name.startswith("syscall_exit_") and tid in entries:
            expected[tid, "syscall", name[13:]].append(ts - entries.pop(tid))
        elif name == "timed:nap":
            expected[tid, "span", name].append(fields["dur"])
        elif name == "sched_wakeup_new" or (
                name == "sched_waking" and left.get(fields["tid"], ("runnable",))[0] != "runnable"):
            woken.setdefault(fields["tid"], ts)
        elif name == "sched_switch":
            if tid in ours and fields["prev_state"] != "dead":
                left[tid] = (fields["prev_state"], ts)
                woken.pop(tid, None)
            resume(fields["next_tid"], ts)
    # These would break calls and states apart. The kernel's skips for other processes do not.
    assert not {"any", "thread"} & {each["fields"]["scope"] for each in named(timed.events, "lost")}
    rows = {key: row for key, row in profile(timed.trace).items() if row["count"]}
    assert set(rows) == set(expected)
    for key, durations in expected.items():
        check_row(rows[key], durations)


def test_naps_lie_between_what_was_asked_and_what_the_program_measured(timed):
    rows = profile(timed.trace)
    for tid in {tid for tid, _ in timed.naps}:
        measured = [length for thread, length in timed.naps if thread == tid]
        span, call = rows[tid, "span", "timed:nap"], rows[tid, "syscall", "nanosleep"]
        assert span["count"] == call["count"] == ROUNDS
        assert NAP <= call["min"] <= span["min"] <= min(measured)
        assert call["total"] <= span["total"] <= sum(measured)
        for row in (call, rows[tid, "off_cpu", "sleeping"]):
            functions = stacks(row)[0][0]
            assert functions.index("nap") < functions.index("work")


def test_live_counts_equal_straces(timed, tmp_path):
    summary, output = tmp_path / "strace", tmp_path / "profile.json"
    subprocess.run(["strace", "-fc", "-U", "calls,name", "-o", summary, timed.binary], check=True,
                   stdout=subprocess.DEVNULL)
    theirs = dict(reversed(line.split()) for line in summary.read_text().splitlines()[2:-2])
    pair = "timer:hrtimer_start,common_pid/timed:nap,tid"
    weft("profile", "--json", "--by-comm", "-o", output, "--probe", f"{timed.binary}:nap%return",
         "--pair", pair, "--", timed.binary)
    rows = rows_of(output.read_text(), "comm")
    for name in ("getppid", "nanosleep", "epoll_wait", "epoll_ctl", "clone3"):
        ours = sum(row["count"] + row["untimed"] for key, row in rows.items()
                   if key[1:] == ("syscall", name))
        assert ours == int(theirs[name]), name
    probed = rows["napper", "probe", "nap"]
    assert probed["count"] == WORKERS * ROUNDS and probed["min"] >= NAP
    paired = rows["napper", "pair", pair]
    assert paired["count"] + paired["untimed"] == WORKERS * ROUNDS
    # It runs for 40 ms, and even the slowest tick comes every 10.
    assert any(kind == "irq" and row["count"] for (_, kind, _), row in rows.items())
    assert output.stat().st_mode & 0o777 == 0o600


def test_a_live_pair_records_its_tracepoints_and_is_checked_first(tmp_path):
    pair = "sys_enter_getppid,tid/sys_exit_getppid,tid,s"
    text = weft("profile", "--json", "--only", "none", "--pair", pair, "--", "sh", "-c", ":").stdout
    row = rows_of(text, "comm")["sh", "pair", pair]
    assert row["count"] == 1 and "getppid" in json.dumps(row["stacks"])
    wrong = ("--pair", "kmem:kmalloc,pointer/kmem:kfree,ptr")
    assert "bytes_req" in weft("profile", *wrong, "--", "touch", tmp_path / "ran", status=2).stderr
    assert not (tmp_path / "ran").exists()


def test_a_live_profile_returns_the_commands_status():
    result = weft("profile", "--only", "syscalls", "--", "sh", "-c", "exit 5", status=5)
    assert "syscall execve" in result.stdout


def test_times_off_the_cpu_and_wake_ups(planted):
    planted.attach(1, 2)
    planted.switch(100, 1, SLEEPING, 2, stack=["sleep", "main"])
    planted.wake(400, 2, 1, stack=["post"])
    planted.switch(450, 2, RUNNABLE, 1)
    planted.wake(460, 9, 1)  # of a thread that runs, so no latency
    planted.switch(500, 1, UNINTERRUPTIBLE, 9)
    planted.switch(600, 9, SLEEPING, 2)
    planted.switch(2500, 2, SLEEPING, 9)  # 9 is not traced, and may have run in between
    planted.switch(2600, 9, RUNNABLE, 1)
    planted.add(2601, 1, "wait", duration=2100, state=UNINTERRUPTIBLE, stack=["fsync", "main"])
    assert totals(planted.write()) == {
        (1, "off_cpu", "sleeping"): (1, 350, 0),
        (1, "off_cpu", "uninterruptible"): (1, 2100, 0),
        (1, "wakeup", "latency"): (1, 50, 0),
        (2, "off_cpu", "runnable"): (1, 150, 0),
    }
    rows = profile(planted.path)
    assert stacks(rows[1, "off_cpu", "sleeping"]) == [(["sleep", "main"], 1, 350)]
    assert stacks(rows[1, "off_cpu", "uninterruptible"]) == [(["fsync", "main"], 1, 2100)]
    assert stacks(rows[1, "wakeup", "latency"]) == [(["post"], 1, 50)]

    del planted.attributes["sources"]  # as in another tool's trace of the whole system
    assert totals(planted.write())[9, "off_cpu", "sleeping"] == (1, 1900, 0)
    planted.attributes["sources"] = "waits"
    assert totals(planted.write()) == {(1, "wait", "uninterruptible"): (1, 2100, 0)}


def test_interrupts_nest_and_keep_to_their_cpu(planted):
    planted.add(100, 1, "irq:softirq_entry", vec=3)
    planted.add(105, 0, "irq:softirq_entry", vec=3, cpu=1)
    planted.add(110, 1, "irq:irq_handler_entry", irq=3, name="eth0")
    planted.add(130, 1, "irq:irq_handler_exit", irq=3, ret=1)
    planted.add(140, 1, "irq_vectors:local_timer_entry", vector=236)
    planted.add(147, 1, "irq_vectors:local_timer_exit", vector=236)
    planted.add(200, 1, "irq:softirq_exit", vec=3)
    planted.add(305, 0, "irq:softirq_exit", vec=3, cpu=1)
    planted.add(400, 1, "irq:irq_handler_exit", irq=3, ret=1)
    assert totals(planted.write(), key="comm") == {
        ("task1", "irq", "3 eth0"): (1, 20, 1),
        ("task1", "irq", "local_timer"): (1, 7, 0),
        ("task1", "softirq", "NET_RX"): (1, 100, 0),
        ("[no task]", "softirq", "NET_RX"): (1, 200, 0),
    }


@pytest.mark.parametrize("reason, kept", [
    ("ring full", set()),
    ("tracepoint hit within another tracing program", {"syscall", "off_cpu", "wakeup"}),
])
@pytest.mark.parametrize("loss", [(150, 10), (50, 60)], ids=["inside", "over the start"])
def test_nothing_is_timed_across_a_loss(planted, reason, kept, loss):
    planted.attach(1)
    if loss[0] < 100:
        planted.lose(*loss, reason)
    planted.add(100, 1, "syscall_entry_read", fd=3)
    planted.add(101, 2, "irq:softirq_entry", vec=1)
    planted.add(102, 2, "shop:order", id=4)
    planted.switch(103, 1, SLEEPING, 2)
    planted.wake(104, 2, 1)
    if loss[0] > 100:
        planted.lose(*loss, reason)
    planted.add(200, 2, "irq:softirq_exit", vec=1)
    planted.add(201, 2, "shop:sent", id=4)
    planted.switch(202, 2, SLEEPING, 1)
    planted.add(203, 1, "syscall_exit_read", ret=0)
    planted.annotate(204, 1, "shop:span", "end", dur=None)
    planted.call(1, "close", 300, 310)
    rows = totals(planted.write(), "--pair", "shop:order,id/shop:sent,id")
    assert rows.pop((1, "syscall", "close")) == (1, 10, 0)
    assert {key[1]: (row[0], row[2]) for key, row in rows.items()} == {
        kind: (1, 0) if kind in kept else (0, 1)
        for kind in ("syscall", "off_cpu", "wakeup", "softirq", "pair", "span")
    }


def test_threads_stay_apart_unless_merged_by_name(planted):
    planted.names = {1: "worker", 2: "worker"}
    planted.call(1, "read", 0, 10, stack=["a"])
    planted.call(2, "read", 20, 50, stack=["b"])
    planted.add(60, 2, "sched_process_fork", child_comm="worker", child_tid=1, child_pid=1)
    planted.call(1, "read", 70, 75, stack=["a"])
    tasks = json.loads(weft("profile", "--json", planted.write()).stdout)["tasks"]
    assert [(task["tid"], task["rows"][0]["total"]) for task in tasks] == [(1, 10), (2, 30), (1, 5)]
    merged = profile(planted.path, "--by-comm", key="comm")["worker", "syscall", "read"]
    assert stacks(merged) == [(["b"], 1, 30), (["a"], 2, 15)]
    assert totals(planted.path, "--from", "5ns", "--to", "72ns") == {
        (2, "syscall", "read"): (1, 30, 0)}


@pytest.mark.parametrize("pair, expected", [
    ("q:put,id/q:get,id", {1: (1, 500)}),
    ("put,id/get,id,g", {None: (3, 1020)}),
    ("q:put,id/q:get,id,gp", {None: (2, 800)}),
    ("q:put,id,owner/q:get,id", {2: (2, 520), 5: (1, 500)}),
    ("q:put,key/q:get,key,g", {None: (1, 100)}),
    ("q:put,common_pid/q:put,common_pid", {1: (2, 100)}),
])
def test_pairs(planted, pair, expected):
    planted.add(100, 1, "q:put", id=1, key="a", owner=2)
    planted.add(180, 1, "q:put", id=2, key="b", owner=2, cpu=1)
    planted.add(200, 1, "q:put", id=3, key="c", owner=5)
    planted.add(300, 2, "q:get", id=9, key="c")
    planted.add(400, 2, "q:get", id=1, key="x")
    planted.add(400, 2, "q:get", id=2, key="x")
    planted.add(700, 1, "q:get", id=3, key="x")
    rows = totals(planted.write(), "--pair", pair)
    assert {key[0]: row[:2] for key, row in rows.items()} == expected


def test_a_pair_in_the_kernels_own_words_and_its_stacks(planted):
    planted.attach(1)
    planted.wake(10, 2, 1, stack=["waker"])
    planted.switch(25, 2, SLEEPING, 1, stack=["switcher"])
    for flags, function in (("", "switcher"), (",s", "waker")):
        pair = "sched:sched_waking,pid,pid/sched:sched_switch,next_pid" + flags
        row = profile(planted.write(), "--pair", pair, key="comm")["task1", "pair", pair]
        assert stacks(row) == [([function], 1, 15)]


def test_bad_pairs_are_explained(planted):
    planted.add(1, 1, "q:put", id=1)
    trace = planted.write()
    for pair, message in [
        ("q:put,id", "needs one /"),
        ("q:put/q:get,id", "a name and the field"),
        ("q:put,id/q:get,id,x", "the flags are"),
        ("q:put,di/q:put,id", "q:put has no field 'di' to match on\n      it has: id,"),
    ]:
        assert message in weft("profile", "--pair", pair, trace, status=2).stderr
    assert "no event q:got" in weft("profile", "--pair", "q:put,id/q:got,id", trace).stderr


def test_text(planted):
    planted.names = {1: "bad\x1b[2J"}
    planted.call(1, "fsync", 0, 2_000_000, stack=["save", "main"])
    planted.call(1, "fsync", 3_000_000, 3_002_000, stack=["log", "main"])
    lines = [" ".join(line.split()) for line in weft("profile", planted.write()).stdout.split("\n")]
    assert lines[2:6] == [
        "bad\\x1b[2J 1 count total mean min p50 p99 max us ms s",
        "syscall fsync 2 2.00 ms 1.00 ms 2.00 us 2.00 us 2.00 ms 2.00 ms █ █",
        "99.9% 1 2.00 ms save < main",
        "0.1% 1 2.00 us log < main",
    ]
    assert "1.05 ms to 2.10 ms 1 █" in " ".join(
        weft("profile", "--detail", planted.path).stdout.split())


def test_a_cut_trace_gives_what_it_has(timed, tmp_path):
    cut = tmp_path / "cut.weft"
    cut.write_bytes(timed.trace.read_bytes()[:-20])
    assert totals(cut, status=3) == totals(timed.trace)


@pytest.mark.slow
def test_memory_is_bounded_and_nothing_goes_uncounted(planted, tmp_path):
    count = 300_000
    for tid in range(1, count + 1):
        planted.call(tid, "read", 10 * tid, 10 * tid + 3)
        planted.add(10 * tid + 4, tid, "sched_process_exit", tid=tid)
    output = tmp_path / "profile.json"
    # The reader reserves 112 MiB of this, and touches little of it.
    limit = resource.RLIM_INFINITY if sanitizers() else 200 << 20
    result = weft("profile", "--json", "-o", output, planted.write(),
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)))
    assert "[other tasks]" in result.stderr
    rows = rows_of(output.read_text())
    assert len(rows) < count and sum(row["total"] for row in rows.values()) == 3 * count
