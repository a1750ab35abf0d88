"""Tracepoints of the whole system: interrupts, idle, and a CPU that goes and comes back."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest
from guest_jobs import Job, guest_job
from harness import events, info, named, weft

SCRIPT = """
count() { cat /proc/interrupts /proc/softirqs >$1.counts & echo $! >$1.pid; wait $!; }
weft record -o system.weft -a --only sched,syscalls -s umask --stacks task_rename \\
    -e 'irq:*_entry,irq:*_exit,?local_timer_*,power:cpu_idle,sched:sched_switch' \\
    -e 'task_rename if newcomm ~ "back*"' -e 'raw_syscalls:sys_enter if id == 100000' &
recorder=$!
until [ -e system.weft ]; do kill -0 $!; sleep 0.1; done
count quiet
dd if=/dev/nvme0n1 of=/dev/null bs=4096 count=40 iflag=direct
sleep 0.5
count busy
dd if=/dev/zero of=/dev/null bs=1 count=40000
count end
echo 0 >/sys/devices/system/cpu/cpu1/online
count offline
sleep 0.2
count online
echo 1 >/sys/devices/system/cpu/cpu1/online
taskset 2 sh -c 'printf back >/proc/self/comm; umask 077; sleep 0.1'
kill $recorder
wait $recorder
weft print --json --where 'cpu == 1' system.weft >printed
"""
SKIPPED = "tracepoint hit within another tracing program"


@guest_job()
def folder(guest, scratch):
    return Job(SCRIPT)


@pytest.fixture(scope="module")
def recorded(folder):
    return events(folder / "system.weft")


def reading(folder, recorded, name):
    """The kernel's counts for each CPU, which it gave at some time between `first` and `last`."""
    counts = {}
    for words in map(str.split, (folder / f"{name}.counts").read_text().splitlines()):
        if len(words) > 2 and words[1].isdigit() and words[2].isdigit():
            counts |= {(words[0].rstrip(":"), cpu): int(words[1 + cpu]) for cpu in (0, 1)}
    pid = int((folder / f"{name}.pid").read_text())
    life = named(recorded, "sched_process_exec", "sched_process_exit")
    times = [event["ts"] for event in life if event["pid"] == pid]
    return SimpleNamespace(counts=counts, first=times[0], last=times[-1])


def count_interrupts(recorded, start, end):
    """By the names of the rows of /proc/interrupts and /proc/softirqs."""
    counts = Counter()
    for event in recorded:
        if start <= event["ts"] <= end and event["event"].endswith("_entry"):
            fields = event["fields"]
            row = "LOC" if "timer" in event["event"] else fields.get("action", fields.get("irq"))
            counts[str(row), event["cpu"]] += 1
    return counts


def count_skipped(recorded, start, end):
    return sum(
        loss["fields"]["count"]
        for loss in named(recorded, "lost")
        if start - loss["fields"].get("duration", 0) <= loss["ts"] <= end
    )


@pytest.mark.parametrize("span", [("quiet", "busy"), ("busy", "end")], ids="-".join)
def test_interrupts_are_those_that_the_kernel_counted(span, folder, recorded):
    before, after = (reading(folder, recorded, name) for name in span)
    least = count_interrupts(recorded, before.last, after.first)
    most = count_interrupts(recorded, before.first, after.last)
    rows = [
        key
        for key in after.counts
        if key[0].isdigit() or key[0] in ("LOC", "TIMER", "RCU", "SCHED")
    ]
    counted = {key: after.counts[key] - before.counts[key] for key in rows}
    assert sum(least[key] for key in rows) > 20
    assert all(least[key] <= counted[key] for key in rows)
    missing = sum(max(counted[key] - most[key], 0) for key in rows)
    assert missing <= count_skipped(recorded, before.first, after.last)


def test_every_read_of_the_disk_interrupts(folder, recorded):
    before, after = (reading(folder, recorded, name) for name in ("quiet", "busy"))
    entries = named(recorded, "irq:irq_handler_entry")
    found = sum(event["fields"]["name"].startswith("nvme") for event in entries)
    assert 40 - count_skipped(recorded, before.first, after.last) <= found <= 40


def test_interrupts_within_a_program_are_counted_as_lost(folder):
    """Under emulation, dd spends much of its time in the filter on its system calls."""
    reasons = info(folder / "system.weft")["lost_by_reason"]
    assert reasons[SKIPPED] > 0 and "ring full" not in reasons


def test_idle(recorded):
    for cpu in (0, 1):
        idling = [event for event in named(recorded, "power:cpu_idle") if event["cpu"] == cpu]
        assert len(idling) > 10
        assert {(e["tid"], e["comm"], e["fields"]["cpu_id"]) for e in idling} == {
            (0, f"swapper/{cpu}", cpu)
        }
    assert any(event["tid"] == 0 for event in named(recorded, "irq:softirq_entry"))


def test_no_switch_is_missing_even_of_the_recorder(recorded):
    switches = [event for event in named(recorded, "sched:sched_switch") if event["cpu"] == 0]
    assert "weft" in {event["comm"] for event in switches}
    for first, second in zip(switches, switches[1:]):
        assert first["fields"]["next_pid"] == second["fields"]["prev_pid"] == second["tid"]


def test_a_cpu_goes_and_comes_back(folder, recorded):
    offline, online = (reading(folder, recorded, name) for name in ("offline", "online"))
    meanwhile = [event for event in recorded if offline.first <= event["ts"] <= online.last]
    assert {event["cpu"] for event in meanwhile} - {None} == {0}
    later = [event for event in recorded if event["ts"] > online.last and event["cpu"] == 1]
    assert named(later, "sched_switch") and named(later, "irq:softirq_entry")
    assert 0o77 in [event["fields"]["mask"] for event in named(later, "syscall_entry_umask")]
    (renaming,) = named(recorded, "task:task_rename")
    assert renaming in later and renaming["fields"]["newcomm"] == "back"
    assert "comm_write" in [frame["function"] for frame in renaming["stack"]]
    assert info(folder / "system.weft")["complete"]


def test_it_reads_the_same_here(folder):
    here = weft("print", "--json", "--where", "cpu == 1", folder / "system.weft").stdout
    assert here == (folder / "printed").read_text()


def test_the_profile_times_interrupts(folder, recorded):
    profile = json.loads(weft("profile", "--json", folder / "system.weft").stdout)
    rows = [row for task in profile["tasks"] for row in task["rows"]]
    for kind, word, name in (("irq", "nvme", "irq_handler"), ("softirq", "RCU", "softirq")):
        timed = [row for row in rows if row["kind"] == kind and word in row["name"]]
        entries = [e for e in named(recorded, f"irq:{name}_entry") if word in str(e["fields"])]
        count, untimed = (sum(row[key] for row in timed) for key in ("count", "untimed"))
        # One on each CPU may be under way at the end.
        assert 0 < count <= len(entries) <= count + untimed + 2
