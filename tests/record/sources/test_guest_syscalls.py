"""System calls on other kernels and on arm64."""

import re
import subprocess

from guest_jobs import guest_job, unpreempted_job
from harness import PROGRAMS, ROOT, events, named
from syscall_checks import (ENTRY, EXIT, I386, check_control, check_expectations, check_io_uring,
                            check_pairing)

NAMES = ["payloads", "sockets", "descriptors", "epoll", "structures", "control", "many_layouts",
         "uring"]
ARM = ["clang", "--target=arm-linux-gnueabihf", "-fuse-ld=lld"]

SCRIPT = """
ip link set lo up
weft list syscalls >list
cat /sys/kernel/tracing/events/syscalls/sys_enter_*/format >formats
unpreempted weft record --only syscalls --data 8 \
    --stacks syscall_entry_listen,syscall_exit_listen -- sh -ec '
    mkdir /tmp/work && cd /tmp/work
    payloads; sockets; descriptors; epoll; structures; many_layouts; narrow_layouts
    exec control
' >said
unpreempted weft record -o uring.weft -s io_uring --only syscalls -- uring >submitted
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

# The pointers that the table leaves as numbers whatever the other arguments are.
BARE_POINTERS = {
    # The address itself is what the call is about.
    "clone": {"parent_tidptr", "child_tidptr"}, "futex": {"uaddr", "uaddr2"},
    "futex_wait": {"uaddr"}, "futex_wake": {"uaddr"}, "rseq": {"rseq"}, "shmat": {"shmaddr"},
    "shmdt": {"shmaddr"}, "set_robust_list": {"head"}, "set_tid_address": {"tidptr"},
    # Secrets.
    "add_key": {"_payload"}, "getrandom": {"ubuf"}, "mount": {"data"},
    # Bulk.
    "init_module": {"umod"}, "mincore": {"vec"},
    # The kernel no longer uses them.
    "getcpu": {"unused"}, "io_cancel": {"result"}, "lookup_dcookie": {"buf"},
}


def bare_pointers(call, text):
    """The kernel's pointer parameters to which no row or variant of the call gives a shape."""
    sources = (ROOT / "src/record/sources/syscalls").glob("calls_*.c")
    rows = "".join(path.read_text() for path in sources)
    row = re.search(rf"CALL\({call},.*?(?=CALL\(|\n}};)", rows, re.DOTALL)[0]
    return {name for name in re.findall(r"(?:\* ?|_t )(\w+);\toffset", text)
            if f"ARG({name}, pointer)" in row and not re.search(rf"(IN|OUT|BOTH)\({name},", row)}


def check_parameters(folder):
    """The table has each of the kernel's calls, with the kernel's names for its parameters."""
    lines = (folder / "list").read_text().splitlines()
    table = {line.split()[0]: re.findall(r"\w+", line.partition("(")[2]) for line in lines}
    formats = (folder / "formats").read_text().split("name: sys_enter_")[1:]
    assert len(formats) > 250
    different = {}
    for text in formats:
        name = KERNEL_NAMES.get(text.split()[0], text.split()[0])
        parameters = re.findall(r"field:(?!__data_loc)[^;]*?(\w+);\toffset",
                                text.partition("__syscall_nr;")[2])
        if name.startswith("epoll_") and "wait" in name:
            parameters[1] = "fds"
        # Newer kernels give bpf two more.
        if table[name][:len(parameters) if name == "bpf" else None] != parameters:
            different[name] = parameters
        assert bare_pointers(name, text) <= BARE_POINTERS.get(name, set()), name
    assert not different


@guest_job()
def folder(guest, scratch):
    narrow = scratch / "narrow_layouts"
    compiler = ARM if "aarch64" in guest.architecture.triplet else ["gcc", *I386]
    subprocess.run([*compiler, "-O2", "-static", "-D_GNU_SOURCE", "-o", narrow,
                    PROGRAMS / "syscalls/many_layouts.c"], check=True)
    programs = [narrow, *(guest.compile(f"syscalls/{name}.c", scratch) for name in NAMES)]
    return unpreempted_job(guest, scratch, SCRIPT, programs)


def test_system_calls(folder):
    all_events = events(folder / "trace.weft")
    check_expectations(all_events, (folder / "said").read_text())
    check_pairing(all_events)
    start = next(index for index, event in enumerate(all_events) if event["comm"] == "control")
    check_control(all_events[start:])
    assert named(all_events, ENTRY + "mmap2")
    listens = named(all_events, ENTRY + "listen", EXIT + "listen")
    assert listens and all(event["stack"] for event in listens)
    check_parameters(folder)


def test_io_uring(folder):
    check_io_uring(events(folder / "uring.weft"), (folder / "submitted").read_text())
