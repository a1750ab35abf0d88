"""Writes trace.dat files of machines and variants that no guest can give."""

import struct
import zlib
from dataclasses import dataclass, field

MAGIC = b"\x17\x08Dtracing"
PAGE = 4096
TEXT = 0xC0100000
KALLSYMS = f"{TEXT:x} T _stext\n{TEXT + 0x100:x} T alpha\n{TEXT + 0x200:x} t beta\t[mod]\n"
KALLSYMS += f"{TEXT + 0x300:x} T _etext\n"
CONSTANTS = '0xc0900000 : "Start context switch"\n'
CONSTANTS += '0xc0900100 : "%s has %d of %llu, %04x%% at %ps\\n"\n'
TASKS = "41 a name: odd\n42 worker\n"
COMMON = (("unsigned short common_type", 2), ("unsigned char common_flags", 1))
COMMON += (("unsigned char common_preempt_count", 1), ("int common_pid", 4))
LONG = 0  # stands for the machine's size
STACK, BPRINT, MIXED, SWITCH, WAKING, FORK, WAKEUP = 4, 6, 300, 301, 302, 303, 304
FORMATS = {
    STACK: (
        "ftrace",
        "kernel_stack",
        [("int size", 4), ("unsigned long caller[8]", (8, LONG))],
        '"\\t=> %ps\\n", (void *)REC->caller[0]',
    ),
    BPRINT: (
        "ftrace",
        "bprint",
        [("unsigned long ip", LONG), ("const char * fmt", LONG), ("u32 buf[]", (0, 4))],
        '"%ps: %s", (void *)REC->ip, REC->fmt',
    ),
    MIXED: (
        "demo",
        "mixed",
        [
            ("s8 tiny", 1),
            ("short small", 2),
            ("int state", 4),
            ("long wide", LONG),
            ("u64 huge", 8),
            ("const char * what", LONG),
            ("__data_loc char[] path", 4),
            ("__rel_loc char[] near", 4),
            ("__data_loc u32[] counts", 4),
        ],
        '"tiny=%d small=%d state=%s wide=%ld huge=%llu what=%s path=%s near=%s", REC->tiny, '
        'REC->small, __print_symbolic(REC->state, { 1, "ON" }, { 2, "BROKEN" }), REC->wide, '
        "REC->huge, REC->what, __get_str(path), __get_rel_str(near)",
    ),
    SWITCH: (
        "sched",
        "sched_switch",
        [("char prev_comm[16]", (16, 1)), ("pid_t prev_pid", 4), ("int prev_prio", 4)]
        + [("long prev_state", LONG), ("char next_comm[16]", (16, 1)), ("pid_t next_pid", 4)]
        + [("int next_prio", 4)],
        '"prev_pid=%d next_pid=%d", REC->prev_pid, REC->next_pid',
    ),
    WAKING: (
        "sched",
        "sched_waking",
        [("char comm[16]", (16, 1)), ("pid_t pid", 4)],
        '"pid=%d", REC->pid',
    ),
    WAKEUP: (
        "sched",
        "sched_wakeup",
        [("char comm[16]", (16, 1)), ("pid_t pid", 4), ("int target_cpu", 4)],
        '"pid=%d", REC->pid',
    ),
    FORK: (
        "sched",
        "sched_process_fork",
        [("pid_t parent_pid", 4), ("pid_t child_pid", 4)],
        '"pid=%d child_pid=%d", REC->parent_pid, REC->child_pid',
    ),
}


@dataclass
class Machine:
    order: str = "<"
    long: int = 8

    def __str__(self):
        return f"{'little' if self.order == '<' else 'big'}-{self.long * 8}"

    def pack(self, layout, *values):
        """As struct.pack, with L for the machine's long."""
        return struct.pack(
            self.order + layout.replace("L", "Q" if self.long == 8 else "I"), *values
        )

    def integer(self, number, size):
        order = "little" if self.order == "<" else "big"
        return (number % (1 << 8 * size)).to_bytes(size, order)

    def sized(self, layout, data):
        data = data.encode() if isinstance(data, str) else data
        return self.pack(layout, len(data)) + data

    def places(self, number):
        """Yields each field's declaration, offset, size and alignment."""
        offset = 0
        for declaration, size in (*COMMON, *FORMATS[number][2]):
            count, unit = size if isinstance(size, tuple) else (1, size)
            unit = unit or self.long
            offset += -offset % unit
            yield declaration, offset, count * unit, unit
            offset += count * unit

    def describe(self, number):
        _, name, _, printed = FORMATS[number]
        lines = []
        for declaration, offset, size, _ in self.places(number):
            signed = int(declaration.split()[0] in ("int", "long", "short", "s8", "pid_t"))
            lines.append(
                f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
            )
        lines.insert(len(COMMON), "\n")
        return f"name: {name}\nID: {number}\nformat:\n{''.join(lines)}\nprint fmt: {printed}\n"

    def record(self, number, tid, *values):
        """Integers are packed, and bytes go where their field wants them."""
        places = list(self.places(number))
        fixed_size = places[-1][1] + places[-1][2]
        fixed, dynamic = b"", b""
        for (declaration, offset, size, _), value in zip(places, (number, 0, 0, tid, *values)):
            if declaration.startswith("__"):
                base = offset + 4 if declaration.startswith("__rel_loc") else 0
                place = len(value) << 16 | fixed_size + len(dynamic) - base
                dynamic, value = dynamic + value, place
            data = self.integer(value, size) if isinstance(value, int) else value
            fixed = fixed.ljust(offset, b"\0") + data.ljust(size, b"\0")
        return fixed + dynamic + bytes(-len(fixed + dynamic) % 4)

    def head(self, kind, delta):
        return self.pack("I", kind | delta << 5 if self.order == "<" else kind << 27 | delta)

    def entry(self, delta, record):
        extension = b""
        if delta >> 27:
            extension, delta = self.head(30, delta % (1 << 27)) + self.pack("I", delta >> 27), 0
        if len(record) <= 28 * 4:
            return extension + self.head(len(record) // 4, delta) + record
        return extension + self.head(0, delta) + self.pack("I", len(record) + 4) + record

    def page(self, stamp, entries, lost=None):
        """`lost` is a count, or 0 for a loss that was not counted."""
        flags = 0 if lost is None else 3 << 30 if lost else 2 << 30
        page = self.pack("QL", stamp, len(entries) | flags) + entries + self.pack("L", lost or 0)
        return page.ljust(PAGE, b"\0")

    def pages(self, timed_records):
        pages, entries, first, previous = [], b"", None, None
        for stamp, record in timed_records:
            if first is not None and len(entries) + len(record) > PAGE - 64:
                pages.append(self.page(first, entries))
                entries, first = b"", None
            if first is None:
                first = previous = stamp
            entries += self.entry(stamp - previous, record)
            previous = stamp
        return b"".join(pages) + (self.page(first, entries) if entries else b"")

    def parts(self):
        start = 8 + self.long
        page = (
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
            f"\tfield: local_t commit;\toffset:8;\tsize:{self.long};\tsigned:1;\n"
            "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
            f"\tfield: char data;\toffset:{start};\tsize:{PAGE - start};\tsigned:1;\n"
        )

        def formats(system):
            numbers = [number for number in FORMATS if FORMATS[number][0] == system]
            texts = b"".join(self.sized("Q", self.describe(number)) for number in numbers)
            return self.pack("I", len(numbers)) + texts

        return [
            b"header_page\0" + self.sized("Q", page) + b"header_event\0" + self.sized("Q", "\n"),
            formats("ftrace"),
            self.pack("I", 2) + b"demo\0" + formats("demo") + b"sched\0" + formats("sched"),
            self.sized("I", KALLSYMS),
            self.sized("I", CONSTANTS),
            self.sized("Q", TASKS),
        ]


@dataclass
class TraceDat:
    machine: Machine
    instances: dict  # from a name, which is "" for the top one, to each CPU's pages
    options: list = field(default_factory=list)  # of (id, bytes)

    @property
    def cpus(self):
        return len(self.instances[""])

    def preamble(self, version):
        machine = self.machine
        return (
            MAGIC + version + b"\0" + machine.pack("BBI", machine.order == ">", machine.long, PAGE)
        )

    def packed_options(self, *more):
        machine = self.machine
        return b"".join(machine.pack("H", id) + machine.sized("I", data) for id, data in more)

    def version_6(self):
        machine = self.machine
        start = self.preamble(b"6") + b"".join(machine.parts()) + machine.pack("I", self.cpus)

        def assemble(offsets):
            buffers = [
                (3, machine.pack("Q", at) + name.encode() + b"\0")
                for name, at in offsets.items()
                if name
            ]
            data = start + b"options  \0" + self.packed_options(*self.options, *buffers) + bytes(2)
            found = {}
            for name, tracks in self.instances.items():
                found[name] = len(data)
                at = len(data) + 10 + 16 * len(tracks)
                at += -at % PAGE
                data += b"flyrecord\0"
                for pages in tracks:
                    data += machine.pack("QQ", at, len(pages))
                    at += len(pages)
                data += bytes(-len(data) % PAGE) + b"".join(tracks)
            return data, found

        return assemble(assemble(dict.fromkeys(self.instances, 0))[1])[0]

    def block(self, data):
        packed = zlib.compress(data, 1)
        return self.machine.pack("II", len(packed), len(data)) + packed

    def section(self, number, contents, compressed=False):
        return self.machine.pack("HHIQ", number, compressed, 0, len(contents)) + contents

    def buffer_section(self, offset, name, tracks, compressed):
        """The section that is to lie at `offset`, and its option."""
        machine, contents, table = self.machine, b"", []
        for cpu, pages in enumerate(tracks):
            if not pages:
                continue
            contents += bytes(-(offset + 16 + len(contents)) % PAGE)
            count = b""
            if compressed:
                blocks = [pages[at : at + 4 * PAGE] for at in range(0, len(pages), 4 * PAGE)]
                count, pages = machine.pack("I", len(blocks)), b"".join(map(self.block, blocks))
            table.append(machine.pack("IQQ", cpu, offset + 16 + len(contents), len(pages)))
            contents += count + pages
        option = machine.pack("Q", offset) + name.encode() + b"\0local\0"
        option += machine.pack("II", PAGE, len(table)) + b"".join(table)
        return self.section(3, contents, compressed), (3, option)

    def version_7(self, compression=b"none"):
        machine, compressed = self.machine, compression != b"none"
        start = self.preamble(b"7") + compression + b"\0" + b"1\0"
        data, options = start + bytes(8), [*self.options, (8, machine.pack("I", self.cpus))]
        for number, part in enumerate(machine.parts(), 16):
            options.append((number, machine.pack("Q", len(data))))
            data += self.section(number, self.block(part) if compressed else part, compressed)
        for cpu, pages in enumerate(self.instances[""]):
            options.append((2, b"CPU: %d\nentries: %d\n\0" % (cpu, len(pages))))

        first_options = len(data)
        data += self.section(0, self.packed_options(*options, (0, bytes(8))))
        link, buffers = len(data) - 8, []
        for name, tracks in self.instances.items():
            section, option = self.buffer_section(len(data), name, tracks, compressed)
            data += section
            buffers.append(option)
        return b"".join(
            (
                start + machine.pack("Q", first_options) + data[len(start) + 8 : link],
                machine.pack("Q", len(data)) + data[link + 8 :],
                self.section(0, self.packed_options(*buffers, (0, bytes(8)))),
                self.section(
                    15, self.block(b"section\0") if compressed else b"section\0", compressed
                ),
            )
        )


def mixed(machine, number):
    path = b"/p" * (number % 70) + b"\0"
    counts = machine.pack("II", number, 0xFFFFFFFF)
    state = (1, 2, -7)[number % 3]
    values = (-3, -300, state, -number, (1 << 63) + number, 0xC0900000, path, b"near\0", counts)
    return machine.record(MIXED, 41, *values)


def switch(machine, previous, following, state=1):
    names = (b"thread %d" % previous, b"thread %d" % following)
    return machine.record(SWITCH, previous, names[0], previous, 120, state, names[1], following,
                          120)


def sample(machine, rounds=100):
    """Three CPUs, of which one is silent, and an instance, with every kind of record."""
    arguments = b"disk\0\0\0\0" + machine.pack("iQIL", -5, 1 << 40, 0xAB, TEXT + 0x210)
    callers = machine.pack("10L", *[TEXT + 0x110, TEXT + 0x220] * 5)
    others = [
        machine.record(BPRINT, 42, TEXT + 0x104, 0xC0900100, arguments),
        machine.record(STACK, 42, 9, callers),
        switch(machine, 42, 77),
        switch(machine, 77, 0),
    ]
    second = 10**9
    top = [
        machine.pages((second + n * n * 10**6, mixed(machine, n)) for n in range(rounds)),
        b"",
        machine.pages((second + n * 10**6 + 7, others[n % 4]) for n in range(rounds * 4)),
    ]
    side = [b"", machine.pages([(second + 500, mixed(machine, 1))]), b""]
    return TraceDat(machine, {"": top, "side": side}, [(5, b"Linux board 4.19.0 ppc\0")])
