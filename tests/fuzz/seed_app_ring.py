"""A region laid out as docs/app-ring.md says, in the geometry of fuzz_app_ring.c."""

import struct

EVENT, BEGIN, END, CHANNEL_BEGIN, COUNTER = 0, 1, 2, 7, 9
U16, U64, F64, ENUM, STRING, BYTES, ARRAY = 2, 4, 11, 13, 32, 33, 64


def padded(data):
    return data + bytes(-len(data) % 8)


def entry(number, kind, name, types, labels=b"", rest=()):
    names = [b"shop", b"0" + name, b"a.c", *(b"f%d" % index for index in range(len(types)))]
    text = b"".join(word + b"\0" for word in [*names, *rest])
    head = struct.pack("<IIIHBB", 0x666577F7, 0x01E59D74, 1, len(text), kind, 20)
    body = padded(head + bytes(types) + b"\0" + text + labels)
    return struct.pack("<II", 8 + len(body), number) + body


def record(number, *fields):
    body = b"".join(
        struct.pack("<Q", len(field)) + padded(field) if isinstance(field, bytes)
        else struct.pack("<Q", field)
        for field in fields
    )
    return struct.pack("<IHHQ", 16 + len(body), number, 0, 1 << 63 | 1000) + body


def seeds():
    catalog = b"".join([
        entry(16, EVENT, b"sale", [U64, STRING, ARRAY + U16, ENUM],
              struct.pack("<Iq", 1, 5) + b"FIVE\0"),
        entry(17, BEGIN, b"pay", [U64]),
        entry(18, END, b"pay", []),
        entry(19, CHANNEL_BEGIN, b"lane", [STRING, STRING]),
        entry(20, COUNTER, b"depth", [F64]),
        entry(21, EVENT, b"ust", [BYTES],
              rest=[b"lttng", b"1 u 1 10 0 1 n", b"= 1 2 A", b"1 i 1 8 1 1 m", b"s i 2 10 1 1 s"]),
    ])
    records = record(1, 42, 0x616263, 0) + record(21, b"\1\1ab") + 7 * b"".join([
        record(17, 1), record(16, 7, b"text", b"\1\0\2\0", 5), record(18),
        record(19, b"group", b"channel"), record(20, 0), record(2, 3),
    ])
    region = bytearray(1024) + records
    struct.pack_into("<Q", region, 0, 0x3170706174666577)
    struct.pack_into("<QII", region, 64, 0, 1, len(catalog))
    struct.pack_into("<QQQI", region, 128, len(records), 3, 0, 0)
    struct.pack_into("<QIII", region, 384, 3, 1, 2, 0)
    region[408:408 + len(catalog)] = catalog
    yield bytes(region)
