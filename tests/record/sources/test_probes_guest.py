"""Probes on other kernels: kernel functions, and uprobes without the newer kinds of link."""

import pytest

from guest import LINUX_6_1, LINUX_6_12, LINUX_7, in_guests
from guest_jobs import Job, guest_job
from harness import events, info, named
from probe_hits import SUBJECT, column, compile_subject, functions

SCRIPT = """
echo 0123456789 > file
stat -c %i file > inode
cp /usr/bin/probed own
weft record -o all.weft --only none --stacks 'probe:vfs_read,probe:ksys_read,probe:callee' \\
    --probe 'kernel:vfs_read file->f_inode->i_ino count file->f_path.dentry->d_name.name
             if count == 41 || count == 7' \\
    --probe 'kernel:vfs_read%return count $retval if file->f_path.dentry->d_name.name == "file"' \\
    --probe 'kernel:do_sys_openat2 dfd filename how->flags if filename ~ "f?l*"' \\
    --probe 'kernel:ksys_read count %{third} if count == 41' \\
    --probe 'kernel:ksys_read%return count $retval %{result} if count == 7' \\
    --probe './own:checkout cart->owner->name id rate if id < 8' \\
    --probe './own:fibonacci%return n $retval if n > 2' \\
    --probe './own:by_tail_call%return $retval' \\
    --probe './own:callee if n == 9' \\
    --probe 'usdt:./own:shop:sold $arg1 (char*)$arg2 $arg3 $arg4' \\
    --probe '/lib/{triplet}/libc.so.6:open%return $retval (char*)$arg1' \\
    -- ./own read file
"""


@guest_job()
def folder(guest, scratch):
    third, result = ("rdx", "rax") if guest.architecture.family == "x86_64" else ("x2", "x0")
    script = SCRIPT.format(third=third, result=result, triplet=guest.architecture.triplet)
    return Job(script, [compile_subject(guest, scratch)])


@pytest.fixture
def found(folder):
    assert info(folder / "all.weft")["lost"] == 0
    return events(folder / "all.weft")


def test_kernel_arguments_have_their_types(found, folder):
    inode = int((folder / "inode").read_text())
    rows = [list(event["fields"].values()) for event in named(found, "probe:vfs_read")]
    assert rows == [[inode, 41, "file"], [inode, 7, "file"]]
    opens = column(found, "probe:do_sys_openat2", "dfd", "filename")
    assert opens == [(-100, "file")]


def test_kernel_returns_have_their_entry_and_duration(found):
    assert column(found, "probe:vfs_read:return", "count", "$retval") == [(41, 11), (7, 0)]
    first = named(found, "probe:vfs_read:return")[0]
    assert 0 < first["fields"]["dur"] < first["ts"] - named(found, "probe:ksys_read")[0]["ts"]


def test_registers_take_a_kprobe(found):
    assert [list(e["fields"].values()) for e in named(found, "probe:ksys_read")] == [[41, 41]]
    [back] = named(found, "probe:ksys_read:return")
    assert list(back["fields"].values())[:3] == [7, 0, 0]


def test_kernel_probes_have_stacks(found):
    inner, outer = (functions(named(found, f"probe:{name}_read")[0]) for name in ("vfs", "ksys"))
    assert inner[:2] == ["vfs_read", "ksys_read"] and "main" in inner, inner
    assert outer == inner[1:]


def test_uprobes_work(found):
    rows = column(found, "probe:checkout", "cart->owner->name", "id", "rate")
    assert rows == [("Ada", 6, 0.25), (None, 7, 1.25), (None, -1, 0)]
    assert column(found, "probe:fibonacci:return", "n", "$retval") == [(3, 2), (4, 3)]
    assert column(found, "probe:by_tail_call:return", "$retval") == [15]
    assert functions(named(found, "probe:callee")[0])[:2] == ["callee", "outer"]
    sold = [list(event["fields"].values()) for event in named(found, "probe:shop:sold")]
    assert sold == [[-5, "tea", 77, 42], [-6, "tea", 77, 42]]
    assert column(found, "probe:open:return", "(char*)$arg1", "$retval") == [("file", 3)]


CROWDED = """
cp /usr/bin/subject own
weft record -o crowd.weft --only none --probe 'kernel:pipe_read%return %rax' -- subject crowd
weft record -o family.weft --only none --probe './own:callee n if n < 0' -- ./own family
"""


@pytest.mark.slow
@in_guests(LINUX_6_1, LINUX_6_12)
def test_missed_returns_are_counted_and_children_miss_nothing(guest, tmp_path):
    folder = guest.run(CROWDED, tmp_path, programs=[guest.compile(SUBJECT, tmp_path)]).folder
    facts = info(folder / "crowd.weft")
    assert facts["lost"] and facts["lost"] + facts["counts"]["probe:pipe_read:return"] == 30
    assert column(events(folder / "family.weft"), "probe:callee", "n") == [-1, -2]


FOLLOWING = """
weft record -o all.weft --only none -a \\
    --probe 'kernel:vfs_read count if count == 41' --probe 'subject:halve whole' &
until [ -e all.weft ]; do sleep 0.1; done
subject read /script
kill $!
wait $! || true

weft record -o late.weft --only none \\
    --probe '/lib/x86_64-linux-gnu/libc.so.6:a64l' -- subject outlive end &
threads() {
    weft print --json --where 'event == "probe:a64l"' late.weft 2>/dev/null |
        tail -n 20 | sed 's/.*"tid": \\([0-9]*\\).*/\\1/' | sort -u | wc -l
}
until [ "$(threads)" = 2 ]; do sleep 0.2; done
sleep 1
touch end
wait $!
"""


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_whole_systems_children_and_last_threads_are_followed(guest, tmp_path):
    folder = guest.run(FOLLOWING, tmp_path, programs=[guest.compile(SUBJECT, tmp_path)]).folder
    found = events(folder / "all.weft")
    assert [(e["comm"], e["fields"]) for e in found if e["event"].startswith("probe:")] == [
        ("subject", {"count": 41}),
        ("subject", {"whole": 5}),
    ]
    found = events(folder / "late.weft")
    hits = named(found, "probe:a64l")
    assert len({hit["pid"] for hit in hits[-10:]}) == 2
    assert hits[-1]["ts"] > found[-1]["ts"] - 1_000_000_000


FRAMES = """
frames >plain
weft record -o frames.weft --only none --stacks 'probe:*' \\
    --probe 'frames:main%return count if comm == "frames"' -- sleep 100 &
until [ -e frames.weft ]; do sleep 0.1; done
frames $(sed -n 's/^prog_id://p' /proc/$!/fdinfo/* | sort -u) >ours
kill $!
wait $! || true
"""


@guest_job(LINUX_7)
def frames(guest, scratch):
    return Job(FRAMES, [guest.compile("probing/frames.c", scratch)])


def test_a_preemptible_program_keeps_its_frames_on_the_threads_stack(frames):
    if (frames / "plain").read_text() == "thread\n":
        pytest.skip("this kernel gives no uprobe's program a frame of the CPU")
    assert (frames / "ours").read_text() == "thread\n"
