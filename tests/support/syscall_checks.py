"""Checks on traces of the programs in programs/syscalls, here and in guests."""

import ast
import errno
from collections import defaultdict

from harness import named

ENTRY, EXIT = "syscall_entry_", "syscall_exit_"
ERESTART_RESTARTBLOCK = 516
# Debian keeps the kernel's headers for both widths of x86 in one folder.
I386 = ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]
# What programs/rootless/pestered.c says when it is not traced.
UNDISTURBED = [
    "epoll_wait 0 0 whole", f"sigtimedwait -1 {errno.EAGAIN} whole",
    f"accept -1 {errno.EAGAIN} whole", f"splice -1 {errno.EAGAIN} whole",
    f"connect -1 {errno.EINPROGRESS} whole", "aio 0 0 whole", f"handled -1 {errno.EINTR}",
]


def by_thread(all_events):
    threads = defaultdict(list)
    for event in all_events:
        if event["event"].startswith((ENTRY, EXIT)):
            threads[event["tid"]].append(event)
    return threads


def assert_has(actual, wanted, where):
    """`wanted` may leave out keys, and has `...` for those that must not be there."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        for key, value in wanted.items():
            if key == "files":
                assert actual[key] == value, where
            else:
                assert_has(actual.get(key, ...), value, f"{where}.{key}")
    elif isinstance(wanted, list) and isinstance(actual, list):
        assert len(actual) == len(wanted), (where, actual)
        for index, (item, value) in enumerate(zip(actual, wanted)):
            assert_has(item, value, f"{where}[{index}]")
    else:
        assert actual == wanted and type(actual) is type(wanted), (where, actual, wanted)


def check_expectations(all_events, output, faults_pages_in=False):
    """
    Compares the call before each mark with what the program said of it: see expect.h. A back end
    that faults pages in has at the entry the input that the programs expect at the exit.
    """
    assert not named(all_events, "lost")
    expected = {mark: rest for mark, *rest in map(ast.literal_eval, output.splitlines())}
    assert expected
    for calls in by_thread(all_events).values():
        for index, mark in enumerate(calls):
            if mark["event"] != ENTRY + "lseek" or mark["fields"]["fd"] != -1:
                continue
            name, *sides = expected.pop(mark["fields"]["offset"])
            before = calls[index - 2], calls[index - 1]
            if faults_pages_in and "untouched" in sides[0]:
                sides = sides[1], dict.fromkeys(sides[1], ...)
            sides[0].pop("untouched", None)
            for prefix, event, wanted in zip((ENTRY, EXIT), before, sides):
                where = f"line {mark['fields']['whence']}: {prefix}{name}"
                assert event["event"] in [prefix + one for one in name.split("|")], where
                extras = {key: event.get(key, {}) for key in ("files", "notes")}
                assert_has(event["fields"] | extras, wanted, where)
    assert not expected


def check_pairing(all_events):
    """Each exit follows the entry of the same call. Only an exec may change the thread's id."""
    open_calls = {}
    for event in all_events:
        name, tid = event["event"], event["tid"]
        if name.startswith(ENTRY):
            assert tid not in open_calls, (open_calls[tid], event)
            open_calls[tid] = name.removeprefix(ENTRY)
        elif name.startswith(EXIT):
            assert open_calls.pop(tid, None) == name.removeprefix(EXIT), event
        elif name == "sched_process_exec":
            open_calls[tid] = open_calls.pop(event["fields"]["old_tid"])
    assert set(open_calls.values()) <= {"exit", "exit_group"}


def check_control(all_events, faults_pages_in=False):
    """What programs/syscalls/control.c does in its children, in order."""
    forks = [event["fields"] for event in named(all_events, "sched_process_fork")]
    children = [fork["child_pid"] for fork in forks if fork["child_pid"] == fork["child_tid"]]

    def fields(child, name):
        return [e["fields"] for e in named(all_events, name) if e["pid"] == children[child]]

    (sleep,) = fields(0, EXIT + "nanosleep")
    assert sleep["ret"] == -ERESTART_RESTARTBLOCK and 0 < sleep["rmtp"]["tv_sec"] <= 100
    assert fields(0, "signal_deliver")[0] == {"sig": "SIGALRM", "code": "SI_KERNEL"}
    assert {"ret": -4} in fields(0, EXIT + "rt_sigreturn")
    assert fields(1, "signal_deliver") == [
        {"sig": "SIGSEGV", "code": "SEGV_MAPERR", "address": 0x123}
    ]
    assert fields(2, "signal_deliver") == []
    assert fields(3, "signal_deliver") == [
        {"sig": "SIGTERM", "code": "SI_USER", "sender_pid": children[3]}
    ]

    (entry,) = fields(4, ENTRY + "execveat")
    assert entry["envp"] == {"count": 2}
    execs = [
        (4, "execveat", "/proc/self/exe", ["at", "", "two words"]),
        (5, "execve", "/proc/self/exe", ["thread", "cold"]),
        (6, "execve", "./script", ["zero" if faults_pages_in else None, "one", "two"]),
    ]
    for child, name, filename, argv in execs:
        inputs = {"filename": filename, "argv": argv}
        assert fields(child, EXIT + name) == [{"ret": 0} | ({} if faults_pages_in else inputs)]
        if faults_pages_in:
            assert_has(fields(child, ENTRY + name), [inputs], name)

    assert fields(7, ENTRY + "fchdir") == [{"fd": 77}]
    assert fields(7, EXIT + "fchdir") == [{"ret": None}]
    assert fields(7, "signal_deliver")[0]["code"] == "SYS_SECCOMP"


def check_io_uring(all_events, output):
    """What programs/syscalls/uring.c says of its operations, each of which is in the trace once."""
    found = sorted((event["fields"] for event in named(all_events, "io_uring")),
                   key=lambda fields: fields["user_data"])
    wanted = sorted(map(ast.literal_eval, output.splitlines()), key=lambda said: said["user_data"])
    # The kernel cancels what is pending at the exit, which may or may not be seen.
    last = wanted[-2]["user_data"]
    found = [fields for fields in found if fields.get("error") != "ECANCELED" or
             fields["user_data"] == last and "dur" in fields]
    if found[-2].get("error") == "ECANCELED":
        wanted[-2].pop("ret")
    else:
        assert found[-2]["pending"] > 0
    assert_has(found, wanted, "io_uring")
    assert all(fields["dur"] > 0 for fields in found if "ret" in fields)
    (timeout,) = [fields for fields in found if fields["operation"] == "timeout"]
    assert timeout["dur"] >= 20e6
