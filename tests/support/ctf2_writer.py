"""A made-up trace of CTF 2 that has every kind of field class, and what it holds."""

import json
import struct


def number(length, order="little", signed=False, **more):
    kind = f"fixed-length-{'' if signed else 'un'}signed-integer"
    return {"type": kind, "length": length, "byte-order": f"{order}-endian"} | {
        key.replace("_", "-"): value for key, value in more.items()}


def structure(**members):
    return {"type": "structure",
            "member-classes": [{"name": key, "field-class": kind} for key, kind in members.items()]}


def dynamic(kind, *path, origin=None, **more):
    location = {"path": path} | ({"origin": origin} if origin else {})
    return {"type": f"dynamic-length-{kind}", "length-field-location": location} | {
        key.replace("_", "-"): value for key, value in more.items()}


def selected(kind, selector, more):
    return {"type": kind, "selector-field-location": {"path": [selector]}} | more


def option(name, low, high, kind):
    return {"name": name, "selector-field-ranges": [[low, high]], "field-class": kind}


TEXT = {"type": "null-terminated-string"}
# Each has its class, its bytes and its value.
FIELDS = {
    "_kept": ("byte", b"\x07", 7),
    "low": (number(3), b"\xfd", 5),
    "high": (number(5, signed=True), b"", -1),
    "big": (number(16, "big"), b"\x01\x02", 258),
    "reversed": (number(8, bit_order="last-to-first"), b"\x03", 192),
    "most": (number(64, mappings={"all": [[2**64 - 1, 2**64 - 1]]}), b"\xff" * 8, "all"),
    "short": ({"type": "variable-length-unsigned-integer"}, b"\xe5\x8e\x26", 624485),
    "minus": ({"type": "variable-length-signed-integer"}, b"\xc0\xbb\x78", -123456),
    "yes": (number(8) | {"type": "fixed-length-boolean"}, b"\x10", True),
    "mode": (number(8) | {"type": "fixed-length-bit-map", "flags": {"R": [[0, 0]], "W": [[2, 2]]}},
             b"\x05", 5),
    "half": (number(32, "big") | {"type": "fixed-length-floating-point-number"},
             struct.pack(">f", 0.5), 0.5),
    "wide": (TEXT | {"encoding": "utf-16le"}, "aé𝄞\0".encode("utf-16-le"), "aé𝄞"),
    "wider": ({"type": "static-length-string", "length": 12, "encoding": "utf-32be"},
              "€\0x".encode("utf-32-be"), "€"),
    "count": ("byte", b"\x02", 2),
    "word": (dynamic("string", "count"), b"ok", "ok"),
    "blob": (dynamic("blob", "count", origin="event-record-payload"), b"\0\xff", None),
    "rows": (dynamic("array", "count", element_field_class=structure(
        size="byte", own=dynamic("string", "rows", "size", origin="event-record-payload"),
        outer=dynamic("string", None, "count"))), b"\x01aXY\x03bcdZW",
        [{"size": 1, "own": "a", "outer": "XY"}, {"size": 3, "own": "bcd", "outer": "ZW"}]),
    "there": (selected("optional", "yes", {"field-class": TEXT}), b"here\0", "here"),
    "absent": (selected("optional", "count", {"field-class": TEXT,
                                              "selector-field-ranges": [[3, 9]]}), b"", None),
    "choice": (selected("variant", "low", {"options": [
        option("far", 0, 3, number(32)), option("near", 4, 6, "byte")]}), b"\x03", {"near": 3}),
    "after": (dynamic("string", "choice"), b"end", "end"),
}
TIMES = [7 * 10**9 + 500_000_000 + 250_000, 7 * 10**9 + 500_000_000 + 260_000]


def fragments():
    def with_role(length, role):
        return number(length, roles=[role])

    return [
        {"type": "preamble", "version": 2},
        {"type": "field-class-alias", "name": "byte", "field-class": number(8)},
        {"type": "trace-class", "environment": {"hostname": "far", "vpid": 41},
         "packet-header-field-class": structure(a=with_role(32, "packet-magic-number"))},
        {"type": "clock-class", "id": "other", "frequency": 1},
        {"type": "clock-class", "id": "us", "frequency": 10**6, "origin": "unix-epoch",
         "offset-from-origin": {"seconds": 7, "cycles": 500_000}},
        {"type": "data-stream-class", "default-clock-class-id": "us",
         "packet-context-field-class": structure(
             sizes=structure(b=with_role(32, "packet-total-length"),
                             c=with_role(32, "packet-content-length")),
             d=with_role(64, "default-clock-timestamp")),
         "event-record-header-field-class": structure(
             timestamp=with_role(8, "event-record-class-id"),
             id=with_role(8, "default-clock-timestamp"))},
        {"type": "event-record-class", "id": 1, "name": "kinds",
         "payload-field-class": structure(**{name: kind for name, (kind, *_) in FIELDS.items()})},
        {"type": "event-record-class", "id": 2, "name": "tick",
         "payload-field-class": structure(n="byte")},
    ]


def metadata(given=None):
    return b"".join(b"\x1e" + json.dumps(each, indent=1).encode() + b"\n"
                    for each in given or fragments())


def packet():
    """The second event's time wraps around its eight bits."""
    body = bytes([2, 250, 9, 1, 4]) + b"".join(data for _, data, _ in FIELDS.values())
    bits = 8 * (20 + len(body))
    return struct.pack("<IIIQ", 0xC1FC1FC1, bits + 16, bits, 200) + body + bytes(2)
