"""Tracing into a container from outside, and weft inside one."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import events, named, wait_until
from stack_checks import is_complete, within
from users import AS_NOBODY, each_back_end, nobody_fixture, root_fixture  # noqa: F401

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
NAMESPACES = ["unshare", "--pid", "--fork", "--kill-child", "--mount", "--mount-proc"]
CONTAINER = [*NAMESPACES, "--map-root-user", "--net"]


def hidden(user):
    """A command that runs the program from a file system that only the container has."""
    (user.folder / "inside").mkdir()
    program = user.program("rootless/nested.c")
    return ["sh", "-ec", f"mount -t tmpfs none inside; cp {program} inside; exec inside/nested"]


def ids_of(recorded):
    """The process, its thread and its child, by what each did, and checked against the forks."""
    marks = {e["fields"].get("filename"): e for e in recorded if e["event"].startswith("syscall")}
    thread, child = marks["/mark/thread"], marks["/mark/child"]
    forks = [e["fields"] for e in named(recorded, "sched_process_fork") if e["comm"] == "nested"]
    assert [(f["parent_tid"], f["child_pid"], f["child_tid"]) for f in forks] == [
        (thread["pid"], thread["pid"], thread["tid"]), (thread["pid"], child["pid"], child["pid"])]
    exits = {e["tid"]: e["fields"] for e in named(recorded, "sched_process_exit")}
    assert exits[child["pid"]]["exit_code"] == 5
    samples = within(recorded, "compute", "sample")
    assert samples and all(e["tid"] == thread["tid"] and is_complete(e) for e in samples)
    assert thread["tid"] in {e["fields"]["next_tid"] for e in named(recorded, "sched_switch")}
    return [thread["pid"], thread["tid"], child["pid"]]


def start_container(user, *prefix):
    container = user.spawn(*prefix, *CONTAINER, *hidden(user), **PIPES)
    assert container.stdout.readline() == "ready\n"
    return container, int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())


@pytest.mark.parametrize("by", ["pid", "cgroup"])
def test_from_the_host(root, by, cgroup):  # noqa: F811
    container, pid = start_container(root, *AS_NOBODY)
    (cgroup / "inner" / "cgroup.procs").write_text(str(pid))
    recorder = root.start_recording(*(["-p", pid] if by == "pid" else ["--cgroup", cgroup]))
    inner_ids = container.communicate("\n")[0].split()
    if by == "cgroup":
        recorder.send_signal(signal.SIGTERM)
    assert recorder.wait(30) == 0
    recorded = events(root.trace)
    ids = ids_of(recorded)
    assert inner_ids[0] == "1" and ids[0] == pid and ids[1] != int(inner_ids[1])
    assert within(recorded, "work", "wait")
    wait_until(lambda: not (cgroup / "inner" / "cgroup.procs").read_text(), "an empty cgroup")


def test_from_the_host_without_root(nobody):
    container, pid = start_container(nobody)
    recorder = nobody.start_recording("-p", pid)
    container.communicate("\n")
    assert recorder.wait(30) == 0
    assert ids_of(events(nobody.trace))[0] == pid


def test_inside_a_pid_namespace_ids_are_the_users(user):
    user.prefix += NAMESPACES if user.is_root else CONTAINER
    result = user.run("record", "--", user.program("rootless/nested.c"))
    assert ids_of(events(user.trace)) == [int(word) for word in result.stdout.split()[1:]]
    assert user.is_root or "--cap-add BPF" in result.stderr


def test_inside_a_time_namespace_all_sources_share_its_clock(root):
    root.prefix += ["unshare", "--time", "--monotonic=1000", "--fork"]
    result = root.run("record", "--", root.program("rootless/nested.c"))
    assert "time namespace" in result.stderr
    recorded = events(root.trace)
    ids_of(recorded)
    times = [e["ts"] for e in within(recorded, "compute", "sample")]
    assert len(set(times)) > len(times) / 2 and recorded[-1]["ts"] - recorded[0]["ts"] < 60e9


def test_a_namespace_without_its_own_proc_is_explained(root):
    root.prefix += ["unshare", "--pid", "--fork"]
    # LeakSanitizer needs /proc too.
    options = {"status": 125, "env": {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}}
    assert "mount -t proc" in root.run("record", "--", "true", **options).stderr
