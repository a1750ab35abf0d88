"""weft why on a process that is over its cgroup's memory.high, which the kernel puts to sleep."""

from guest import LINUX_6_12
from guest_jobs import Job, guest_job
from why_answers import why

# The process ends first, since a wait that ends just as the recording does has no stack.
SCRIPT = """
group=/sys/fs/cgroup/hungry
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir $group
echo 8M >$group/memory.high
sh -c "echo \\$\\$ >$group/cgroup.procs; exec hungry" &
until [ "$(awk '$1 == "high" { print $2 }' $group/memory.events)" -gt 5 ]; do sleep 0.1; done
hungry=$!
echo $hungry >pid
weft record --only sched,waits,samples -o hungry.weft -p $hungry &
until [ -e hungry.weft ]; do kill -0 $!; sleep 0.1; done
sleep 1
kill -KILL $hungry
wait $hungry || true
wait $!
rmdir $group
"""


@guest_job(LINUX_6_12)
def hungry(guest, scratch):
    return Job(SCRIPT, [guest.compile("why/hungry.c", scratch)])


def test_memory_reclaim_is_named(hungry):
    answer = why(hungry / "hungry.weft", "--tid", (hungry / "pid").read_text().strip())
    reclaiming = [share for share in answer["shares"] if share.get("reclaim", 0) > 0.5]
    assert sum(share["dur"] for share in reclaiming) > answer["dur"] / 2
    assert all("memory" in share["text"] for share in reclaiming)
