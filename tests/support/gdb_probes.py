"""Runs inside gdb, which stops a program while variables/fetcher.c reads it by Weft's plans.

The job comes as JSON in $WEFT_JOB. With "specs", the result is the events that they give. With
"sources", it is how every variable at every statement of those files compares with gdb's reading.
"""

import json
import math
import os
import struct
import subprocess

import gdb

JOB = json.loads(os.environ["WEFT_JOB"])
HITS_PER_PLACE = 2
X86_64 = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()
ARM64 = [f"x{number}" for number in range(31)] + ["sp"]
IS_ARM64 = "socket" in JOB
REGISTERS = ARM64 if IS_ARM64 else X86_64
ARGUMENT_REGISTERS = range(9) if IS_ARM64 else (1, 2, 4, 5, 8, 9)


def register(name):
    return int(gdb.newest_frame().read_register(name)) % 2**64


def memory(address, size):
    try:
        return bytes(gdb.selected_inferior().read_memory(address, size))
    except (gdb.MemoryError, OverflowError):
        return b""


def string(address, size):
    """With its NUL, unless it is longer than `size`."""
    data = memory(address, min(size, 4096 - address % 4096))
    if data and b"\0" not in data and len(data) < size:
        rest = memory(address + len(data), size - len(data))
        data = data + rest if rest else b""
    return data[: data.index(0) + 1] if 0 in data else data


class Fetcher:
    def __init__(self, bias):
        self.bias = bias
        self.entries = {}
        self.watched = set()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([JOB["fetcher"], JOB["binary"]], **pipes)

    def answer(self, what, first, second, entry):
        if what in ("memory", "string"):
            return (memory if what == "memory" else string)(first, second)
        if what == "register":
            value = register(REGISTERS[first])
        elif what == "thread":
            value = register("tpidr" if IS_ARM64 else "fs_base")
        elif what == "vector":
            whole = gdb.newest_frame().read_register(f"v{first}" if IS_ARM64 else f"xmm{first}")
            value = int((whole["d"]["u"] if IS_ARM64 else whole["v2_int64"])[second // 8]) % 2**64
        else:
            value = self.entries.get((entry, second), {}).get(first)
        return b"" if value is None else struct.pack("<Q", value)

    def request(self, line, entry=0):
        lines = []
        print(line, file=self.process.stdin, flush=True)
        while (line := self.process.stdout.readline()).startswith(("?", "site")):
            word, *rest = line.split()
            if word == "site":
                lines.append(tuple(map(int, rest)))
            else:
                data = self.answer(rest[0], int(rest[1]), int(rest[2]), entry)
                print(data.hex() or "-", file=self.process.stdin, flush=True)
        assert line, "the fetcher died"
        return lines, line

    def plan(self, spec):
        sites, last = self.request(f"plan x:{spec}")
        for entry in {entry for _, _, entry in sites if entry} - self.watched:
            self.watched.add(entry)
            Stop(entry + self.bias, lambda entry=entry: self.note_entry(entry))
        return sites, last[len("done") :].strip()

    def note_entry(self, entry):
        saved = {number: register(REGISTERS[number]) for number in ARGUMENT_REGISTERS}
        self.entries[entry, register("sp")] = saved

    def hit(self, site, call=0):
        return json.loads(self.request(f"hit {site[0]} {self.bias} {call}", site[2])[1])


class Stop(gdb.Breakpoint):
    """Its action runs from the main loop, where it may set further breakpoints."""

    at = {}

    def __init__(self, address, action):
        super().__init__(f"*{address:#x}", internal=True)
        self.action = action
        self.address = address
        self.silent = True
        Stop.at.setdefault(address, []).append(self)

    def remove(self):
        Stop.at[self.address].remove(self)
        self.delete()


def start():
    """Returns the load bias."""
    gdb.execute("set startup-with-shell off")
    gdb.execute("set breakpoint always-inserted on")
    gdb.execute("set displaced-stepping off")
    if IS_ARM64:
        gdb.execute(f"target remote {JOB['socket']}")
        return 0
    gdb.execute("tbreak *main")
    gdb.execute("run")
    name = os.path.realpath(JOB["binary"])
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as maps:
        return next(int(line.split("-")[0], 16) for line in maps if line.endswith(name + "\n"))


def run():
    while gdb.selected_inferior().pid:
        for stop in list(Stop.at.get(register("pc"), [])):
            stop.action()
        gdb.execute("continue", to_string=True)


def trace(fetcher):
    events, calls = [], []

    def enter(site):
        call, stack = len(calls) + 1, register("sp")
        calls.append(site)
        fetcher.request(f"enter {site[0]} {fetcher.bias} {call}")

        def leave():
            if register("sp") >= stack:
                events.append(fetcher.hit(site, call))
                calls.pop()
                stop.remove()

        caller = register("x30") if IS_ARM64 else struct.unpack("<Q", memory(stack, 8))[0]
        stop = Stop(caller, leave)

    for spec in JOB["specs"]:
        sites, error = fetcher.plan(spec)
        assert not error, error
        action = enter if "%return" in spec else lambda site: events.append(fetcher.hit(site))
        for site in sites:
            Stop(site[1] + fetcher.bias, lambda site=site, action=action: action(site))
    run()
    return events


def members(value):
    for field in value.type.strip_typedefs().fields():
        if not hasattr(field, "bitpos") or field.bitpos is None:
            continue
        if field.name:
            yield field.name.split("<")[0].split("::")[-1], value[field]
        else:
            yield from members(value[field])


def text_of(data):
    return data.split(b"\0")[0].decode(errors="replace")


def read_leaf(value, kind, ours):
    """What Weft should show for a scalar or a string. None where gdb cannot tell."""
    if value.is_optimized_out or "synthetic" in value.format_string(symbols=False, max_elements=1):
        return None
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return text_of(bytes(int(value[i]) % 256 for i in range(min(kind.sizeof, 1024))))
    if kind.code == gdb.TYPE_CODE_FLT:
        return float(value)
    if kind.code == gdb.TYPE_CODE_BOOL:
        return int(value) != 0
    if kind.code == gdb.TYPE_CODE_ENUM and isinstance(ours, str):
        labels = {field.name.split("::")[-1]: field.enumval for field in kind.fields()}
        return ours if labels[ours] == int(value) else int(value)
    if kind.code == gdb.TYPE_CODE_PTR and is_char(kind.target()) and not isinstance(ours, int):
        data = string(int(value), 256) if int(value) else b""
        return text_of(data) if data else None
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        return int(value.referenced_value().address)
    return int(value)


def is_char(kind):
    return kind.strip_typedefs().unqualified().name == "char"


def agree(ours, theirs, kind):
    if isinstance(theirs, float):
        if not math.isfinite(theirs):
            return isinstance(ours, str) or not math.isfinite(ours)
        if kind.sizeof == 4:
            return struct.pack("f", ours) == struct.pack("f", theirs)
    if isinstance(theirs, str) and isinstance(ours, str):
        # Uninitialised text is not UTF-8, and a long string is cut short.
        ours, theirs = ("".join(filter(str.isascii, text)) for text in (ours, theirs))
        return ours == theirs or (len(ours) > 20 and theirs.startswith(ours))
    return ours == theirs


def compare(ours, value, path):
    """Yields "same", "more", "unread" or "differs", with details, for each scalar in the value."""
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        for name, member in members(value):
            yield from compare(ours and ours[name], member, f"{path}.{name}")
    elif kind.code == gdb.TYPE_CODE_ARRAY and not is_char(kind.target()):
        for i in range(len(ours) if ours else min(kind.range()[1] + 1, 4)):
            yield from compare(ours and ours[i], value[i], f"{path}[{i}]")
    elif kind.code != gdb.TYPE_CODE_COMPLEX and kind.sizeof:
        theirs = read_leaf(value, kind, ours)
        if isinstance(ours, dict):
            ours = None if None in ours.values() else ours["high"] << 64 | ours["low"]
        if theirs is None:
            yield from [("more", path)] * (ours is not None)
        elif ours is None:
            yield "unread", f"{path} = {theirs!r}"
        else:
            yield "same" if agree(ours, theirs, kind) else "differs", f"{path}: {ours!r} {theirs!r}"


def variables_at(address):
    block, found = gdb.block_for_pc(address), {}
    while block and not block.is_static:
        for symbol in block:
            if (symbol.is_variable or symbol.is_argument) and not symbol.name.startswith("__"):
                found.setdefault(symbol.name, symbol)
        block = None if block.function else block.superblock
    return {name: symbol for name, symbol in found.items() if name.isidentifier()}


def points_at_data(symbol):
    kind = symbol.type.strip_typedefs()
    if kind.code != gdb.TYPE_CODE_PTR:
        return False
    target = kind.target().strip_typedefs()
    return target.code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC) and 1 < target.sizeof <= 256


def is_first_instruction(address):
    return " + " not in gdb.execute(f"info symbol {address:#x}", to_string=True)


def judge(name, symbol, fields, is_first):
    try:
        value = symbol.value(gdb.newest_frame())
        # There gdb reads slots that the prologue has yet to fill.
        if is_first and (value.address is not None or not JOB["optimised"]):
            return []
        if name[0] == "*" or value.type.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        return list(compare(fields.get(name), value, name))
    except gdb.error:
        return []


def line_table_of(source):
    """From gdb 16, only a line that has code leads to it."""
    for line in range(1, 10000):
        try:
            return gdb.decode_line(f"{source}:{line}")[1][0].symtab
        except gdb.error:
            continue
    raise LookupError(f"no code in {source}")


def differential(fetcher):
    result = {"same": 0, "more": 0, "unread": [], "differs": []}

    def check(stop, site, symbols, place):
        fields = fetcher.hit(site)["fields"]
        is_first = is_first_instruction(stop.address)
        for name, symbol in symbols.items():
            verdicts = dict(judge(name, symbol, fields, is_first))
            worst = next((v for v in ("differs", "unread", "same", "more") if v in verdicts), None)
            if worst in ("differs", "unread"):
                result[worst].append(f"{place} {verdicts[worst]}")
            elif worst:
                result[worst] += 1
        if stop.hit_count >= HITS_PER_PLACE:
            stop.remove()

    def watch(address, place):
        symbols = variables_at(address)
        targets = {f"*{name}": symbol for name, symbol in symbols.items() if points_at_data(symbol)}
        spec = f"{address - fetcher.bias:#x} $args $locals {' '.join(targets)}"
        sites, error = fetcher.plan(spec)
        if symbols and sites:
            stop = Stop(address, lambda: check(stop, sites[0], symbols | targets, place))
        elif symbols:
            result["unread"].append(f"{place} {error}")

    places = {}
    for source in JOB["sources"]:
        table = line_table_of(source)
        for row in table.linetable():
            if row.line:
                places[row.pc] = f"{os.path.basename(table.filename)}:{row.line}"
    for address, place in places.items():
        watch(address, f"{place} {address - fetcher.bias:#x}")
    run()
    return result


def main():
    fetcher = Fetcher(start())
    result = trace(fetcher) if "specs" in JOB else differential(fetcher)
    with open(JOB["output"], "w") as output:
        json.dump(result, output)


main()
