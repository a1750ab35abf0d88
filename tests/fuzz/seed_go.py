"""Tiny programs with a table of functions in each of Go's layouts. A real one is too large."""

from struct import pack

BASE, TEXT, SIZE, COUNT = 0xFF000, 0x100000, 64, 256
WRAPPER, ROOT, SETS_STACK = 21, 1, 2
FUNCTIONS = [
    ("main.main", 0, 0), ("runtime.deferreturn", WRAPPER, 0), ("main.generic[go.shape.int]", 0, 0),
    ("runtime.goexit", 0, ROOT), ("crosscall2", 0, 0), ("runtime.asyncPreempt", 0, 0),
    ("runtime.schedule", 0, 0), ("main.(*T).method", WRAPPER, 0),
    *((f"runtime.{name}", 0, SETS_STACK) for name in (
        "systemstack", "morestack", "mcall", "cgocallback", "asmcgocall", "nanotime1", "clone")),
]
# Frame sizes, files, lines and inline indexes, at offsets 1, 8, 11 and 16.
VALUES = bytes([0, 2, 4, 32, 56, 31, 4, 0, 2, 64, 0, 20, 32, 2, 32, 0,
                0, 16, 2, 16, 2, 16, 3, 16, 0])


def table(is_old):
    """The table, and where its two inlined calls lie in it."""
    names = b"".join(name.encode() + b"\0" for name, _, _ in FUNCTIONS)
    slots = records = b""
    for index, (name, kind, flags) in enumerate(FUNCTIONS):
        slots += pack("<II", index * SIZE, 8 * (COUNT + 1) + len(records))
        records += pack("<9I", index * SIZE, names.index(name.encode()), 0, 0, 1, 8, 11, 3, 0)
        records += bytes(0 if is_old else 4) + pack("<4B7I", kind, flags, 0, 4, 0, 0, 16, *[0] * 4)
    slots += pack("<II", len(FUNCTIONS) * SIZE, 0) * (COUNT + 1 - len(FUNCTIONS))
    tree = b"".join(pack("<5I", 0, 0, 0, 10, site) if is_old else pack("<4I", 0, 10, site, 0)
                    for site in (1, 17))
    parts = [names, pack("<I", 0), b"/src/main.go\0", VALUES, slots + records]
    offsets = [72 + sum(map(len, parts[:index])) for index in range(len(parts) + 1)]
    magic = 0xFFFFFFF0 if is_old else 0xFFFFFFF1
    header = pack("<I4B8Q", magic, 0, 0, 1, 8, COUNT, 1, TEXT, *offsets[:-1])
    return header + b"".join(parts) + tree, offsets[-1]


def program(is_old):
    table_at, module_at, section_names = 0x1400, 0x200, b"\0.go.buildinfo\0"
    contents, tree_at = table(is_old)
    module = [0] * 48
    module[:19] = [BASE + table_at, *[0, 1 << 16, 1 << 16] * 5, 0, COUNT + 1, COUNT + 1]
    module[21:23] = TEXT + len(FUNCTIONS) * SIZE, TEXT
    module[38 if is_old else 40] = BASE + table_at + tree_at
    size = table_at + len(contents)
    head = b"\x7fELF\2\1\1".ljust(16, b"\0")
    head += pack("<HHIQQQI6H", 2, 62, 1, BASE, 64, 120, 0, 64, 56, 1, 64, 2, 1)
    head += pack("<II6Q", 1, 7, 0, BASE, BASE, size, size, 8)
    head += pack("<II4QII2Q", 1, 1, 3, BASE + module_at, module_at, 8, 0, 0, 8, 0)
    head += pack("<II4QII2Q", 0, 3, 0, 0, 248, len(section_names), 0, 0, 1, 0) + section_names
    image = (head.ljust(module_at, b"\0") + pack("<48Q", *module)).ljust(TEXT - BASE, b"\0")
    return image + b"\x48\x83\xec\x10\x48\x83\xe4\xf0" * 128 + contents


def seeds():
    yield program(is_old=True)
    yield program(is_old=False)
