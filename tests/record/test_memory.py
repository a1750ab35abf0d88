"""Recording inside a memory cgroup that the target has nearly filled."""

import os
import re

import pytest
from guest import LINUX_6_1, in_guests
from guest_jobs import Job, guest_job
from harness import events, info, named, weft

# The limit is on `outer`, and everything runs one level further down.
COMMON = """
inside() { sh -c 'echo $$ >$0/outer/inner/cgroup.procs; exec "$@"' $top "$@"; }
attempt() { name=$1; shift; s=0; inside weft record -o $name.weft "$@" 2>$name.said || s=$?
    echo $s >$name.status; }
mkdir -p $top/outer/inner
limit 200M
inside hold 100 85 &
until [ -e held ]; do sleep 0.1; done
target=$(pidof hold)
# Files that are only cached leave the room as it is.
inside dd if=/dev/nvme0n1 of=/dev/null bs=1M count=80 2>/dev/null
"""
ATTEMPTS = """
attempt fits -d 300ms -p $target
attempt buffer --buffer 32M -p $target
attempt ring --ring 64M -p $target
limit 130M
attempt refused -p $target
limit 200M
"""
GROWTH = """
attempt growth --only sched -p $target &
until [ -e growth.weft ]; do sleep 0.1; done
cat /proc/$(pidof weft)/oom_score_adj >offer
kill -USR1 $target
until [ -e grown ]; do kill -0 $target; sleep 0.1; done
limit 190M
wait $!
"""
END = """
kill $target
while pidof hold; do sleep 0.1; done
rmdir $top/outer/inner $top/outer
"""
UNIFIED = """
top=/sys/fs/cgroup
echo +memory >$top/cgroup.subtree_control
limit() { echo $1 >$top/outer/memory.max; }
"""
HIGH = """
echo 130M >$top/outer/memory.high
attempt high -p $target
echo max >$top/outer/memory.high
cat $top/outer/memory.events >kills
"""
# A controller is in one hierarchy at a time, so this takes a boot of its own.
LEGACY = """
top=/tmp/memory
mkdir $top
mount -t cgroup -o memory none $top
limit() { echo $1 >$top/outer/memory.limit_in_bytes; }
"""


@guest_job(LINUX_6_1)
def unified(guest, scratch):
    script = UNIFIED + COMMON + ATTEMPTS + HIGH + GROWTH + END
    return Job(script, [guest.compile("record/hold.c", scratch)])


def outcome(folder, name):
    return int((folder / f"{name}.status").read_text()), (folder / f"{name}.said").read_text()


def check_attempts(folder):
    status, said = outcome(folder, "fits")
    left = re.search(r"only ([\d.]+) MiB of memory is left in the cgroup \S+/outer, so rings", said)
    assert status == 0 and 85 < float(left[1]) < 100, said
    assert named(events(folder / "fits.weft"), "wait") and info(folder / "fits.weft")["lost"] == 0
    for name, wanted, words in (
        ("buffer", 2, "give a smaller --buffer"),
        ("ring", 2, "--ring: 64.0 MiB is too large"),
        ("refused", 1, "cannot record: only 2"),
    ):
        status, said = outcome(folder, name)
        assert status == wanted and words in said and "/outer" in said, said
        assert not (folder / f"{name}.weft").exists()


def test_a_recording_fits_the_room_that_is_left_or_refuses(unified):
    check_attempts(unified)
    assert "\noom_kill 0\n" in (unified / "kills").read_text()


def test_the_throttling_limit_counts_too(unified):
    status, said = outcome(unified, "high")
    assert status == 1 and "cannot record: only 2" in said


def test_it_leaves_with_a_whole_trace_when_the_target_needs_the_room(unified):
    status, said = outcome(unified, "growth")
    assert status == 1 and "so weft gives back its own" in said, said
    assert named(events(unified / "growth.weft"), "sched_switch")
    assert (unified / "offer").read_text() == "1000\n"


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_the_first_version_of_cgroups(guest, tmp_path):
    hold = guest.compile("record/hold.c", tmp_path)
    check_attempts(guest.run(LEGACY + COMMON + ATTEMPTS + END, tmp_path, [hold]).folder)


def test_a_command_does_not_inherit_the_offer_to_the_oom_killer(trace):
    script = "cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj"
    said = weft("record", "-o", trace, "--only", "none", "--", "sh", "-c", script).stdout
    with open("/proc/self/oom_score_adj") as own:
        assert said == "1000\n" + own.read()


def test_rings_that_cannot_be_had_get_true_messages(trace):
    def refusal(size):
        return weft("record", "-o", trace, "--ring", size, "--", "true", status=2).stderr

    assert "--ring: 0 is too small" in refusal(0)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert re.search(r"--ring: .* is too large: only .* of memory is left", refusal(memory))
    assert not trace.exists()
