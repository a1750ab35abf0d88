"""System calls on other kernels and on arm64."""

import re

from guest_jobs import Job, guest_job
from harness import events, named
from syscall_checks import ENTRY, EXIT, check_control, check_expectations, check_pairing

NAMES = ["payloads", "sockets", "descriptors", "epoll", "control"]

SCRIPT = """
ip link set lo up
weft list syscalls >list
cat /sys/kernel/tracing/events/syscalls/sys_enter_*/format >formats
weft record --only syscalls --data 8 --stacks syscall_entry_listen,syscall_exit_listen -- sh -ec '
    mkdir /tmp/work && cd /tmp/work
    payloads; sockets; descriptors; epoll
    exec control
' >said
"""

# The kernel's name for a call, where it is not the name of the call.
KERNEL_NAMES = {
    "newstat": "stat",
    "newlstat": "lstat",
    "newfstat": "fstat",
    "newuname": "uname",
    "sendfile64": "sendfile",
    "umount": "umount2",
    "fadvise64_64": "fadvise64",
    "arm64_personality": "personality",
}


def check_parameters(folder):
    """The table has each of the kernel's calls, with the kernel's names for its parameters."""
    lines = (folder / "list").read_text().splitlines()
    table = {line.split()[0]: re.findall(r"\w+", line.partition("(")[2]) for line in lines}
    formats = (folder / "formats").read_text().split("name: sys_enter_")[1:]
    assert len(formats) > 250
    different = {}
    for text in formats:
        name = KERNEL_NAMES.get(text.split()[0], text.split()[0])
        parameters = re.findall(r"(\w+);\toffset", text.partition("__syscall_nr;")[2])
        if name.startswith("epoll_") and "wait" in name:
            parameters[1] = "fds"
        if table[name] != parameters:
            different[name] = parameters
    assert not different


@guest_job()
def folder(guest, scratch):
    return Job(SCRIPT, [guest.compile(f"syscalls/{name}.c", scratch) for name in NAMES])


def test_system_calls(folder):
    all_events = events(folder / "trace.weft")
    check_expectations(all_events, (folder / "said").read_text())
    check_pairing(all_events)
    start = next(index for index, event in enumerate(all_events) if event["comm"] == "control")
    check_control(all_events[start:])
    listens = named(all_events, ENTRY + "listen", EXIT + "listen")
    assert listens and all(event["stack"] for event in listens)
    check_parameters(folder)
