"""Stalls that come from the kernel: the disk, locks, the scheduler and signals."""

import os
import signal
import time

from harness import MEBIBYTE, background, run

from causes.cgroups import favoured_group, move
from causes.clients import HttpClient
from causes.services import ANY_PAGE, CHECKOUT, application, browse, nginx
from causes.stage import Stage, Unavailable
from causes.truth import Answer


def case_fsync(stage: Stage) -> list[Answer]:
    """A checkout syncs a journal to which 1.5 GB has just been written."""
    if run("stat", "-f", "-c", "%T", stage.folder).output.strip() == "tmpfs":
        raise Unavailable(f"{stage.shared.parent} is in memory; set TMPDIR to a folder on a disk")
    server = application(stage, "python")
    with (stage.folder / "journal").open("wb") as journal:
        block = os.urandom(MEBIBYTE)
        for _ in range(1500):
            journal.write(block)
    client = browse(stage, server)
    with stage.recording():
        stage.timed(client, "/checkout/500?fsync")
    return [Answer([CHECKOUT], server.pid, ["disk"])]


def case_file_lock(stage: Stage) -> list[Answer]:
    """Checkouts wait in flock() for another process, which sleeps."""
    server, holder = application(stage, "python"), application(stage, "python")
    browse(stage, server)
    client = stage.keep(HttpClient(holder.port))
    with stage.recording():
        client.ask("/item/500?hold-file")
        time.sleep(0.4)
    return [Answer([CHECKOUT], holder.pid, ["timer"])]


def case_deadlock(stage: Stage) -> list[Answer]:
    """Two requests take two pthread mutexes in opposite orders, and are never answered."""
    server = application(stage, "python")
    first, second = browse(stage, server), stage.keep(HttpClient(server.port))
    with stage.recording():
        first.send("/checkout/500?transfer")
        second.send("/checkout/501?audit")
        time.sleep(0.5)
    stage.stall_seconds = first.unanswered_for()
    return [Answer([CHECKOUT, None], server.pid, ["deadlock"])]


def case_stopped(stage: Stage) -> list[Answer]:
    """The application behind nginx is stopped by SIGSTOP for a while."""
    server = application(stage, "python")
    browse(stage, nginx(stage, {"/": server}))
    with stage.recording():
        os.kill(server.pid, signal.SIGSTOP)
        try:
            time.sleep(0.3)
        finally:
            os.kill(server.pid, signal.SIGCONT)
    return [Answer(ANY_PAGE, server.pid, ["stopped"])]


def case_quota(stage: Stage) -> list[Answer]:
    """A checkout needs 70 ms of CPU time, in a cgroup that may use 30 ms in every 200."""
    group = stage.enter_context(favoured_group(quota=(30_000, 200_000)))
    server = application(stage, "python")
    client = browse(stage, server)
    move(server.pid, group)
    with stage.recording():
        stage.timed(client, "/checkout/500?work=70")
    return [Answer(ANY_PAGE, server.pid, ["throttled"])]


def case_hog(stage: Stage) -> list[Answer]:
    """A checkout needs 20 ms of a CPU that a process with a higher priority takes."""
    cpu = max(os.sched_getaffinity(0))
    server = application(stage, "python")
    run("taskset", "--all-tasks", "--pid", "--cpu-list", cpu, server.pid)
    client = browse(stage, server)
    hog = stage.enter_context(background(
        "taskset", "--cpu-list", cpu, "sh", "-c", "kill -STOP $$; while :; do :; done"))
    stage.callback(hog.kill)
    os.setpriority(os.PRIO_PROCESS, hog.pid, -15)
    stage.traced.append(hog.pid)
    with stage.recording():
        hog.send_signal(signal.SIGCONT)
        stage.timed(client, "/checkout/500?work=20")
        hog.kill()
    return [Answer(ANY_PAGE, server.pid, ["runnable"])]
