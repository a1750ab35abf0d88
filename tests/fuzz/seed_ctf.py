"""Made-up traces with every kind of field, and with a kernel's events."""

import struct

import ctf2_writer
from foreign_writers import EVERY_KIND, Ctf, every_kind

KERNEL = {
    "sched_switch": "string prev_comm; s64 prev_tid, prev_state; string next_comm; s64 next_tid;",
    "sched_waking": "string comm; s64 tid;",
    "sched_process_fork": "s64 parent_tid, child_tid;",
    "sched_process_exec": "string filename; s64 tid, old_tid;",
    "sched_process_exit": "s64 tid;",
    "irq_handler_entry": "s64 irq;",
    "sys_read": "s64 fd;",
    "exit_syscall": "s64 ret;",
    "raw_syscalls:sys_enter": "s64 common_type, perf_tid, id;",
    "cycles": "u64 perf_ip, count, perf_callchain[count];",
}


def joined(metadata, *streams):
    return b"=FILE=".join([metadata, *streams])


def seeds():
    yield joined(ctf2_writer.metadata(), ctf2_writer.packet())
    for order in "<>":
        ctf = Ctf({"kinds": EVERY_KIND}, order)
        packet = ctf.packet([every_kind(ctf, ts, tag) for ts, tag in enumerate([0, 3, 5])])
        yield joined(ctf.metadata.encode(), packet)
    ctf = Ctf(KERNEL)
    first = ctf.packet([
        (1, "sched_switch", "a", 0, 0, "b", 1), (2, "sys_read", 0), (3, "exit_syscall", 1),
        (4, "sched_process_fork", 1, 2), (5, "sched_process_exec", "/c", 1, 2),
        (6, "sched_switch", "b", 1, 1, "c", 2), (7, "irq_handler_entry", 1),
        (8, "sched_waking", "b", 1), (9, "sched_process_exit", 2),
        (10, "raw_syscalls:sys_enter", 1, 2, 0), (11, "cycles", 5, 1, 5),
    ])
    second = ctf.packet([(10**7, "sched_switch", "c", 2, 64, "b", 1)], sequence=2, discarded=1)
    text = ctf.metadata.encode()
    bits = 8 * (37 + len(text))
    yield joined(struct.pack("<I20xII3xBB", 0x75D11D57, bits, bits, 1, 8) + text, first, second)
