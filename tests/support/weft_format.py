"""A second reader of .weft files, written from docs/format.md to prove that it is complete."""

import ipaddress
import itertools
import json
import math
import struct
from collections import Counter, namedtuple

import xxhash
import zstandard

MAGIC = b"\x89WEFT\r\n\x1a"
HEADER_SIZE = 48
HEADER, EVENTS, INDEX, END = range(1, 5)
START, ATTRIBUTES, SPAN, TYPES, ORDER, VALUES, FILES, STACKS, CHUNK_INDEX, END_MARK = range(1, 11)
SHORTCUT = 11
UNSIGNED, SIGNED, BOOL, FLOAT, STRING, BYTES, ENUM, FLAGS, STRUCT, SEQUENCE = range(10)
DISPLAY_HEX = 1
DESCRIPTOR_KINDS = (
    "unknown", "file", "pipe", "tcp", "udp", "unix", "other socket", "eventfd", "epoll", "timerfd",
    "signalfd", "pidfd", "inotify", "io_uring", "other",
)
STATE_ABSENT = 2
ABSENT = object()

Chunk = namedtuple("Chunk", "version kind trace_id sequence payload offset")
Field = namedtuple("Field", "name kind display labels members")
Descriptor = namedtuple("Descriptor", "kind identity peer local remote",
                        defaults=(0, 0, None, None))


def mask(payload, key):
    pad = key.to_bytes(8, "little") * (len(payload) // 8 + 1)
    masked = int.from_bytes(payload, "little") ^ int.from_bytes(pad[: len(payload)], "little")
    return masked.to_bytes(len(payload), "little")


def seal(chunk):
    head = MAGIC + struct.pack(
        "<HHIQQ", chunk.version, chunk.kind, len(chunk.payload), chunk.trace_id, chunk.sequence
    )
    key = xxhash.xxh3_64_intdigest(head)
    stored = mask(chunk.payload, key)
    return head + struct.pack("<QQ", key, xxhash.xxh3_64_intdigest(stored, seed=key)) + stored


def chunks(data):
    """The chunks of an intact trace."""
    offset = 0
    while offset < len(data):
        magic, version, kind, size, trace_id, sequence, key, checksum = struct.unpack_from(
            "<8sHHIQQQQ", data, offset
        )
        stored = data[offset + HEADER_SIZE:][:size]
        assert magic == MAGIC and key == xxhash.xxh3_64_intdigest(data[offset:offset + 32])
        assert checksum == xxhash.xxh3_64_intdigest(stored, seed=key)
        yield Chunk(version, kind, trace_id, sequence, mask(stored, key), offset)
        offset += HEADER_SIZE + size


def as_signed(number):
    return number - (number >> 63 << 64)


def as_text(data):
    """As `weft print --json` has it: a byte 0xNN that is not UTF-8 is U+EFNN."""
    escapes = {0xDC00 + byte: 0xEF00 + byte for byte in range(0x80, 0x100)}
    return data.decode(errors="surrogateescape").translate(escapes)


class Cursor:
    def __init__(self, data):
        self.data, self.position = data, 0

    def take(self, size):
        self.position += size
        assert self.position <= len(self.data)
        return self.data[self.position - size:self.position]

    def number(self):
        result = 0
        for shift in itertools.count(0, 7):
            (byte,) = self.take(1)
            result |= (byte & 0x7F) << shift
            if byte < 0x80:
                return result

    def signed(self):
        number = self.number()
        return (number >> 1) ^ -(number & 1)

    def string(self):
        return self.take(self.number())

    def text(self):
        return as_text(self.string())

    def list(self, item):
        return [item() for _ in range(self.number())]

    def column(self, count):
        encoding = self.number() if count else 0
        if encoding == 0:
            return [0] * count
        if encoding == 1:
            numbers = [self.signed()] * count
            for plane in range(self.number()):
                numbers = [n + (byte << 8 * plane) for n, byte in zip(numbers, self.take(count))]
        elif encoding == 2:
            entries = self.column(self.number())
            numbers = [entries[index] for index in self.column(count)]
        else:
            assert encoding == 3
            numbers = itertools.accumulate([self.signed()] + self.column(count - 1))
        return [number % 2**64 for number in numbers]

    def table(self, columns):
        count = self.number()
        return list(zip(*[self.column(count) for _ in range(columns)]))


def sections(chunk):
    """For each tag, cursors over the sections that have it."""
    found = {tag: [] for tag in range(START, SHORTCUT + 1)}
    payload = Cursor(chunk.payload)
    while payload.position < len(chunk.payload):
        tag, size, stored = payload.number(), payload.number(), payload.string()
        if tag in found:
            if len(stored) != size:
                stored = zstandard.decompress(stored, max_output_size=size)
            found[tag].append(Cursor(stored))
    return found


def read_attributes(cursor):
    return dict(cursor.list(lambda: (cursor.text(), cursor.text())))


def read_field(cursor):
    name, kind, display = cursor.text(), cursor.number(), cursor.number()
    labels, members = [], []
    if kind in (ENUM, FLAGS):
        labels = cursor.list(lambda: (cursor.text(), cursor.signed(), cursor.number()))
    if kind in (STRUCT, SEQUENCE):
        members = cursor.list(lambda: read_field(cursor))
    return Field(name, kind, display, labels, members)


def read_type(cursor):
    return cursor.text(), cursor.list(lambda: read_field(cursor)), read_attributes(cursor)


def read_types(cursor):
    return cursor.list(lambda: read_type(Cursor(cursor.string())))


def read_module(cursor):
    return {
        "path": cursor.text(),
        "kind": cursor.number(),
        "build_id": cursor.string().hex(),
        "debug_link": cursor.text(),
        "crc": cursor.number(),
    }


def read_names_and_modules(cursor):
    return cursor.list(cursor.text), cursor.list(lambda: read_module(Cursor(cursor.string())))


def read_stacks(cursor):
    names, modules = read_names_and_modules(cursor)
    names.insert(0, None)
    places = cursor.table(3)
    frame_count = sum(depth for _, _, depth in places)
    frames = zip(*[cursor.column(frame_count) for _ in range(4)])
    locations = [
        [
            {"function": names[function], "module": modules[module]["path"], "address": address,
             "file": names[file], "line": line or None} | ({"inlined": True} if flags & 2 else {})
            for function, file, line, flags in itertools.islice(frames, depth)
        ]
        for module, address, depth in places
    ]
    nodes = [[]]
    for distance, location in cursor.table(2):
        nodes.append(locations[location] + (nodes[-distance] if distance else []))
    return [nodes[leaf] for leaf, _ in cursor.table(2)]


def read_files(cursor):
    return cursor.list(lambda: (str(cursor.signed()), cursor.text()))


def socket_end(family, port, *halves):
    address = struct.pack("<QQ", *halves)[:{0: 0, 2: 4, 10: 16}[family]]
    return (str(ipaddress.ip_address(address)), port) if family else None


def descriptors(data):
    """Each name in the trace's files, with the descriptors that go by it. From format 2 on."""
    found = {}
    for cursor in (cursor for chunk in chunks(data) for cursor in sections(chunk)[FILES]):
        files = read_files(cursor)
        for (_, name), *row in zip(files, *[cursor.column(len(files)) for _ in range(11)]):
            found.setdefault(name, set()).add(Descriptor(
                DESCRIPTOR_KINDS[row[0]], *row[1:3], socket_end(*row[3:7]), socket_end(*row[7:])))
    return found


def read_existing(cursor, field, count):
    if field.kind == STRUCT:
        return read_rows(cursor, field.members, count)
    numbers = cursor.column(count)
    if field.kind == SEQUENCE:
        items = iter(read_values(cursor, field.members[0], sum(numbers)))
        return [[None if item is ABSENT else item for item in itertools.islice(items, length)]
                for length in numbers]
    if field.kind in (STRING, BYTES):
        convert = bytes.hex if (field.kind, field.display) == (BYTES, DISPLAY_HEX) else as_text
        return [convert(cursor.take(length)) for length in numbers]
    if field.kind == FLOAT:
        floats = struct.unpack(f"<{count}d", struct.pack(f"<{count}Q", *numbers))
        return [number if math.isfinite(number) else json.dumps(number) for number in floats]
    if field.kind == ENUM:
        names = {value: name for name, value, _ in reversed(field.labels)}
        return [names.get(number, number) for number in map(as_signed, numbers)]
    return list(map({SIGNED: as_signed, BOOL: bool}.get(field.kind, int), numbers))


def read_values(cursor, field, count):
    states = cursor.column(count)
    existing = iter(read_existing(cursor, field, sum(state < STATE_ABSENT for state in states)))
    return [next(existing) if state < STATE_ABSENT else ABSENT if state == STATE_ABSENT else None
            for state in states]


def read_rows(cursor, fields, count):
    columns = {field.name: read_values(cursor, field, count) for field in fields}
    return [{name: column[row] for name, column in columns.items() if column[row] is not ABSENT}
            for row in range(count)]


def read_series(cursor, event_type, count, stacks, files):
    name, fields, _ = event_type
    stack_numbers, file_counts = cursor.column(count), cursor.column(count)
    mentioned = (files[index] for index in cursor.column(sum(file_counts)))
    for stack, file_count, row in zip(stack_numbers, file_counts, read_rows(cursor, fields, count)):
        event = {"event": name, "fields": row}
        if file_count:
            event["files"] = dict(itertools.islice(mentioned, file_count))
        if stack:
            event["stack"] = stacks[stack - 1]
        yield event


def read_events(chunk, by_shortcut=False):
    found = sections(chunk)
    count, time = found[SPAN][0].number(), found[SPAN][0].number()
    if not count:
        return
    types = read_types(found[TYPES][0])
    stacks = [stack for cursor in found[STACKS] for stack in read_stacks(cursor)]
    files = [file for cursor in found[FILES] for file in read_files(cursor)]
    cursor = found[SHORTCUT if by_shortcut else ORDER][0]
    if by_shortcut:
        cursor.column(len(types))
        count = cursor.number()
    tasks = [(None, None, None)]
    tasks += [(as_signed(pid), as_signed(tid), cursor.text() or None)
              for pid, tid in cursor.table(2)]
    contexts = cursor.table(3)
    order = [contexts[index] for index in cursor.column(count)]
    counts = Counter(series for series, _, _ in order)
    steps = [iter(cursor.column(counts[series])) for series in range(len(types))]
    rows = [read_series(found[VALUES][series], event_type, counts[series], stacks, files)
            for series, event_type in enumerate(types)]
    for series, task, cpu in order:
        time += next(steps[series])
        pid, tid, comm = tasks[task]
        cpu = cpu if as_signed(cpu) >= 0 else None
        yield {"ts": time, "cpu": cpu, "pid": pid, "tid": tid, "comm": comm} | next(rows[series])


def events(data):
    return [event for chunk in chunks(data) if chunk.kind == EVENTS for event in read_events(chunk)]
