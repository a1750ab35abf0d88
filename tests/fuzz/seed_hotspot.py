"""A tiny JVM: its tables, an interpreter, a stub, a compiled method, and a stack through them."""

import re
import struct
from pathlib import Path

BASE, SEGMENT = 0x10000, 64
LAYOUT = (Path(__file__).resolve().parents[2] / "src/runtimes/hotspot/layout.c").read_text()
FIELDS = {field: (owner, name)
          for field, owner, name in re.findall(r'\{VM_(\w+), "(.+?)", "(.+?)"\}', LAYOUT)}
STATIC = ("MAJOR_VERSION", "CODE_HEAPS", "INTERPRETER", "CALL_STUB_RETURN", "COUNTERS",
          "OBJECT_HEAP")
SIZES = {"HeapBlock": 8, "CodeBlob": 192, "nmethod": 192, "PcDesc": 16, "Method": 16,
         "ConstMethod": 40, "ConstantPool": 32}


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def offset(field):
    def kind(name):
        return name.split("_")[0].replace("COMPILED", "BLOB")

    before = list(FIELDS)[:list(FIELDS).index(field)]
    stride = 16 if kind(field) == "HEAP" else 8
    return stride * sum(kind(other) == kind(field) for other in before)


def thing(size, **fields):
    data = bytearray(size)
    for field, value in fields.items():
        data[offset(field):offset(field) + 8] = words(value)
    return bytes(data)


def jvm(version):
    memory = bytearray(320)
    texts = {}

    def put(data):
        memory.extend(data + bytes(-len(data) % 8))
        return BASE + len(memory) - len(data) - -len(data) % 8

    def text(value):
        return texts.get(value) or texts.setdefault(value, put(value.encode() + b"\0"))

    def symbol(value):
        return put(words(len(value)) + value)

    def numbers(*values):
        return bytes(value + (version > 17) for value in values)

    pool = put(thing(32, POOL_CLASS=put(words(symbol(b"a/B"))), POOL_LENGTH=3, POOL_FILE=2)
               + words(0, symbol(b"run"), symbol(b"B.java")))
    part = put(thing(40, CONSTANT_POOL=pool, CONSTANT_WORDS=7, CONSTANT_FLAGS=1,
                     CONSTANT_CODE_SIZE=8, CONSTANT_NAME=1)
               + bytes(8) + b"\x01\xff" + numbers(4, 40) + b"\0")
    method = put(words(part, 0))
    scopes, places = b"\0" + numbers(0, 1, 2, 1, 1, 3) + b"\0", words(0, 0, 24, 4)
    apart = put(places + scopes), put(words(method))
    names = [text(name) for name in ("Interpreter", "nmethod", "stub", "method entry point",
                                     "deoptimization entry points")]
    memory.extend(bytes(-len(memory) % SEGMENT))
    interpreter, compiled, stub = (BASE + len(memory) + 8 + 320 * index for index in range(3))
    code = bytes.fromhex("89842400c0feff 55 4883ec10 90909090909090 e800000000 4883c410 5d c3 9090")
    records = dict(COMPILED_METADATA=224, COMPILED_SCOPES=compiled + 232, COMPILED_PLACES=240,
                   COMPILED_DEPENDENCIES=272, BLOB_CODE=compiled + 192)
    if version == 25:
        records = dict(COMPILED_FIXED_DATA=apart[0], COMPILED_FIXED_SIZE=40, COMPILED_SCOPES=32,
                       BLOB_CHANGING_DATA=apart[1], BLOB_CHANGING_SIZE=8, BLOB_CODE=192)
    for name, fields, body in [
        (names[0], {}, words(32, names[3]) + bytes.fromhex("5055488bec4155").ljust(16)
         + words(32, names[4])),
        (names[1], dict(COMPILED_METHOD=method, COMPILED_STUBS=222, BLOB_FRAME_WORDS=4,
                        BLOB_FRAME_COMPLETE=12, **records), code + words(method) + scopes + places),
        (names[2], {}, b"\x55\x48\x8b\xec\xc9\xc3"),
    ]:
        head = thing(192, BLOB_NAME=name, BLOB_SIZE=312, **fields)
        put((words(1) + head + body).ljust(320, b"\0"))
    segments = put(bytes(range(5)) * 3)
    heap = put(words(interpreter - 8, stub + 312, segments, 0, 6))
    counters = put(words(0, 72, 0) + struct.pack("<II", 0, 48) + b"java.cls.unloadedClasses\0"
                   + bytes(15))
    statics = put(words(version, put(words(1, put(words(heap)))),
                        put(words(interpreter + 192, 64)), stub + 200, counters, counters))
    sp = BASE + len(memory)
    fp = sp + 104
    put(words(compiled + 216, 0, 0, fp, interpreter + 250)
        + words(part + 42, fp, 0, 0, 0, method, 0, fp + 16, fp + 16, stub + 200, 0, 0))
    fields = b"".join(
        words(text(owner), text(name), text("long"),
              statics + 8 * STATIC.index(field) if field in STATIC else offset(field),
              field in STATIC) for field, (owner, name) in FIELDS.items())
    types = b"".join(words(text(name), size) for name, size in SIZES.items())
    memory[:288] = words(
        put(fields + bytes(40)), 40, 0, 8, 16, 24, 24, 32, put(types + bytes(16)), 16, 0, 8,
        stub + 192, sp, fp, 0, compiled + 192, sp + 32, fp, 0, compiled + 206, sp + 8, fp, 0,
        compiled + 220, sp + 24, fp, 0, interpreter + 250, sp + 40, fp, fp,
        interpreter + 208, sp, fp, sp + 8)
    return bytes(memory)


def seeds():
    yield from map(jvm, (17, 21, 25))
