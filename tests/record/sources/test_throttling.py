"""The `throttled` event, against the kernel's own account in cpu.stat."""

import re

import pytest
from guest_jobs import Job, guest_job
from harness import events, named
from why_answers import why

SCRIPT = """
mkdir /tmp/groups
if [ VERSION = 1 ]; then
    mount -t cgroup -o cpu none /tmp/groups
else
    mount -t cgroup2 none /tmp/groups
    echo +cpu >/tmp/groups/cgroup.subtree_control
fi
outer=/tmp/groups/outer
mkdir -p $outer/inner
[ VERSION = 1 ] || echo +cpu >$outer/cgroup.subtree_control
limit() {
    if [ VERSION = 1 ]; then echo $2 >$1/cpu.cfs_quota_us; else echo ${2/-1/max} >$1/cpu.max; fi
}
# The spinner is in the group only between two readings of the totals, and all of that is recorded.
record() {
    name=$1
    shift
    weft record --only sched -o $name.weft -- sh -ec "
        cat $outer/cpu.stat* $outer/inner/cpu.stat* >$name.before
        taskset 2 spinner $* >ready &
        read line <ready
        echo \\$! >$outer/inner/cgroup.procs
        sleep 1.5
        kill \\$!
        wait \\$! || true
        sleep 0.1
        cat $outer/cpu.stat* $outer/inner/cpu.stat* >$name.after"
}
mkfifo ready
limit $outer/inner 20000
record own 1
record crowd 2 nap
spinner 3 >ready &
read line <ready
echo $! >$outer/inner/cgroup.procs
spinner=$!
weft record --only sched -o attached.weft -d 2s -p $spinner &
mask=1
while kill -0 $! 2>/dev/null; do
    for thread in $(ls /proc/$spinner/task); do
        mask=$((3 - mask))
        taskset -p $mask $thread >/dev/null
    done
    mask=$((3 - mask))
done
wait $!
kill $spinner
wait $spinner || true
limit $outer/inner -1
limit $outer 20000
record parent 1
limit $outer 150000
record competing 3
rm ready
rmdir $outer/inner $outer
[ VERSION = 1 ] || echo -cpu >/tmp/groups/cgroup.subtree_control
"""
SECOND = 1e9


@guest_job()
def quotas(guest, scratch):
    # A controller that has served one version is not free for the other at once.
    version = "1" if guest.version == "6.1" and guest.architecture.debian_name == "amd64" else "2"
    return Job(SCRIPT.replace("VERSION", version), [guest.compile("stacks/spinner.c", scratch)])


def kernel_account(folder, name):
    """Which of the files has the time depends on the kernel, so it is the largest growth."""
    def totals(file):
        found = re.findall(r"throttled_(time|usec) (\d+)", (folder / file).read_text())
        return [int(number) * (1000 if unit == "usec" else 1) for unit, number in found]

    return max(b - a for a, b in zip(totals(f"{name}.before"), totals(f"{name}.after")))


def by_thread(recorded):
    totals = {}
    for event in named(recorded, "throttled"):
        totals[event["tid"]] = totals.get(event["tid"], 0) + event["fields"]["duration"]
    return totals


@pytest.mark.parametrize(("name", "group"), [("own", "/outer/inner"), ("parent", "/outer")])
def test_the_time_and_the_group_are_the_kernels(quotas, name, group):
    recorded = events(quotas / f"{name}.weft")
    expected = kernel_account(quotas, name)
    assert expected > 0.3 * SECOND
    assert max(by_thread(recorded).values()) == pytest.approx(expected, rel=0.1)
    groups = {event["fields"].get("cgroup") for event in named(recorded, "throttled")}
    assert groups - {None} == {group}


def test_why_blames_the_quota_and_no_bystander(quotas):
    answer = why(quotas / "attached.weft")
    throttled = [share for share in answer["shares"] if share["state"] == "throttled"]
    assert {share.get("cgroup") for share in throttled} - {None} == {"/outer/inner"}
    recorded = by_thread(events(quotas / "attached.weft"))[answer["tid"]]
    assert sum(share["dur"] for share in throttled) == pytest.approx(recorded, rel=0.1)


def test_threads_that_were_waiting_or_asleep_are_held_too(quotas):
    totals = sorted(by_thread(events(quotas / "crowd.weft")).values())
    expected = kernel_account(quotas, "crowd")
    assert len(totals) == 3
    assert totals[0] > 0.5 * expected and totals[-1] < 1.05 * expected


def test_threads_that_move_between_cpus_are_held_for_most_of_their_time_off_them(quotas):
    left, held, off = {}, 0, 0
    recorded = events(quotas / "attached.weft")
    assert named(recorded, "sched_migrate_task")
    for event in recorded:
        fields = event["fields"]
        if event["event"] == "sched_switch":
            if fields["prev_comm"] == "spin":
                left[fields["prev_tid"]] = event["ts"]
            off += event["ts"] - left.pop(fields["next_tid"], event["ts"])
        elif event["event"] == "throttled" and event["tid"] in left:
            assert fields["duration"] <= event["ts"] - left[event["tid"]]
            held += fields["duration"]
    assert held > 0.6 * off > 0


def test_competition_under_a_quota_that_is_not_reached_is_no_throttling(quotas):
    recorded = events(quotas / "competing.weft")
    assert kernel_account(quotas, "competing") == 0
    assert len(named(recorded, "sched_switch")) > 20
    assert not named(recorded, "throttled")
