"""A tiny heap of each version, with an optimised, a baseline and an interpreted frame."""

import struct

MEMORY, INTERPRETER = 0x400000, 0x100028
KINDS = "bytes bytecode code block array function scope script shared".split()
TYPES = {
    10: dict(zip(KINDS, (194, 195, 240, 240, 179, 2065, 256, 170, 257))),
    11: dict(zip(KINDS, (190, 191, 245, 252, 175, 2066, 261, 167, 262))),
}
MACHINE_CODE = bytes.fromhex("554889e5 9090 488be55d 4883f901 7f03 c20800 415a 488d24cc 4152 c3")


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


class Heap:
    def __init__(self, version):
        self.version, self.types, self.maps = version, TYPES[version], {}
        self.memory = bytearray(512)
        self.root = self.put(words(MEMORY + 513, 0))

    def put(self, data):
        self.memory += bytes(-len(self.memory) % 8)
        self.memory += data
        return MEMORY + len(self.memory) - len(data) + 1

    def map(self, kind):
        if kind not in self.maps:
            self.maps[kind] = self.put(words(self.root, self.types.get(kind, kind) << 32))
        return self.maps[kind]

    def new(self, kind, *fields, tail=b""):
        return self.put(words(self.map(kind), *fields) + tail)

    def sized(self, kind, data):
        return self.new(kind, len(data) << 32, tail=data)

    def code(self, kind, data, positions):
        safepoints = struct.pack("<IIB", 1, 1 << 4, 6)
        sizes, body = len(MACHINE_CODE) | len(safepoints) << 32, MACHINE_CODE + safepoints
        self.map("code"), self.map("block")
        if self.version == 10:
            self.memory += bytes(-len(self.memory) % 32)
            return self.new("code", 0, data, positions, 0, sizes, kind, tail=bytes(72) + body) + 127
        self.memory += bytes((-len(self.memory) - 80) % 32)
        code = self.new("code", 0, data, positions, MEMORY + len(self.memory) + 65, 0, kind, sizes)
        return self.new("block", code, tail=body) + 15


def seed(version):
    heap = Heap(version)
    flat, wide = heap.sized(8, b"a\r\nb\n"), heap.new(0, 2 << 32, tail="𝒳".encode("utf-16le"))
    joined = heap.new(1, 7 << 32, flat, wide)
    source = heap.new(5, 5 << 32, heap.new(3, 5 << 32, joined, 1 << 32))
    script = heap.new("script", source, heap.new(10, 2 << 32, 0, flat + 15), *[0] * 12)
    scope = heap.new("scope", 5 << 44, 0, 0, 0, 0, joined, 0, 4 << 32)
    table = heap.sized("bytes", bytes([2, 4, 4, 0x80, 0x80, 0x80, 0x80, 0x10]))
    padding = bytes(16 if version == 10 else 14)
    bytecode = heap.new("bytecode", 3 << 32, 0, 0, table, tail=padding + bytes([9, 0, 9]))
    shared = heap.new("shared", bytecode, scope, 0, script)
    function = heap.new("function", 0, 0, shared)
    literals, calls = heap.new("array", 1 << 32, shared), heap.sized("bytes", words(2, 0))
    data = heap.new("array", 8 << 32, 0, 0, literals, 0, 0, 0, shared, calls)
    optimised = heap.code(13, data, table)
    baseline = heap.code(11, bytecode, heap.sized("bytes", bytes([2, 3, 4])))
    heap.put(bytes(128))
    stack = b"".join(
        words(56 << 32, bytecode, 0, function, scope, MEMORY + 160 + 56 * depth, returns_to)
        for depth, returns_to in enumerate([baseline + 6, optimised + 6, INTERPRETER, 0])
    )
    head = words(version, optimised, MEMORY + 104, MEMORY + 512, MEMORY + len(heap.memory), 0, 0, 0)
    heap.memory[: len(head + stack)] = head + stack
    return bytes(heap.memory)


def seeds():
    return map(seed, TYPES)
