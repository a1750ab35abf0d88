"""The scheduler source, against the kernel's own counts."""

import json

from harness import events, named, weft


def test_switches_wakers_and_migrations(program, trace):
    output = weft("record", "--only", "sched,syscalls", "-o", trace, "--",
                  program("record/ping_pong.c")).stdout
    truth = json.loads(output)
    tid, partner = truth["tid"], truth["partner"]
    recorded = events(trace)

    # The program read its counts at the last getppid before each getuid.
    marks = []
    for index, event in enumerate(recorded):
        if event["event"] == "syscall_entry_getppid":
            latest = index
        elif event["event"] == "syscall_entry_getuid":
            marks.append(latest)
    measured = recorded[marks[0]:marks[1]]

    switches = [e["fields"] for e in named(measured, "sched_switch")]
    leaving = [s for s in switches if s["prev_tid"] == tid]
    assert len(leaving) == truth["switches"]
    # Some kernels run no program when one of their own protected threads leaves the CPU.
    assert 0.9 * len(leaving) <= sum(s["next_tid"] == tid for s in switches) <= len(leaving)
    assert {(s["prev_comm"], s["prev_prio"]) for s in leaving} == {
        ("ping_pong", 20 + truth["nice"])}
    assert all({tid, partner} & {s["prev_tid"], s["next_tid"]} for s in switches)

    wakers = [e["tid"] for e in named(measured, "sched_waking") if e["fields"]["tid"] == tid]
    assert wakers.count(partner) >= sum(s["prev_state"] == "sleeping" for s in leaving) > 100

    moves = [e["fields"] for e in named(measured, "sched_migrate_task")]
    assert [(m["orig_cpu"], m["dest_cpu"]) for m in moves if m["tid"] == tid] == [(0, 1)]
    assert (recorded[marks[0]]["cpu"], recorded[marks[1]]["cpu"]) == (0, 1)
    assert [e["fields"]["tid"] for e in named(recorded, "sched_wakeup_new")] == [partner]
