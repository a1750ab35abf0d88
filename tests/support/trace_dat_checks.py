"""Compares what weft reads in a trace.dat with what trace-cmd reports."""

import re
import subprocess
from collections import Counter
from ipaddress import ip_address

from harness import events

LINE = re.compile(
    r"^(?:(?P<instance>\w+): )? *(?P<comm>.*?)-(?P<tid>\d+) +\[(?P<cpu>\d+)\]"
    r"(?:-0x\w+| [\w.]{4,6})? +"  # trace-cmd 3.3 shows the event's flags here
    r"(?P<seconds>\d+)\.(?P<nanoseconds>\d{9}): (?P<name>\w+): +",
    re.MULTILINE,
)
LOSS = re.compile(r"CPU:(\d+) \[(\d*) ?EVENTS DROPPED\]\n")
# trace-cmd 3.1 parses a file's empty clock option from memory that it never wrote. If that begins
# with "[", as one in 256 of glibc's scrambled free-list pointers does, it takes times for ticks.
# These settings leave only aligned pointers there.
TRACE_CMD = ["env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0", "trace-cmd"]


def report(path, *options):
    command = [*TRACE_CMD, "report", "-t", *options, "-i", path]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")


def entries(text):
    """Each line's match, and its text up to the next."""
    text = LOSS.sub("", text)
    lines = list(LINE.finditer(text))
    ends = [line.start() for line in lines[1:]] + [len(text)]
    return [(line, text[line.end() : end].rstrip("\n")) for line, end in zip(lines, ends)]


def identity(line):
    return line.group("instance", "cpu", "seconds", "nanoseconds", "name")


def split_fields(text, ours):
    """Values may hold spaces, so the text is cut at the names that it has."""
    names = [name for name in ours if re.search(f"(^| ){name}=", text)]
    match = re.fullmatch(" ".join(f"{name}=(.*)" for name in names), text, re.DOTALL)
    assert match, (text, ours)
    return dict(zip(names, match.groups()))


def readings(text):
    """The print format chooses the base, and need not show which."""
    for base in (10, 16, 8):
        try:
            yield int(text, base)
        except ValueError:
            pass


def is_same(value, text, printed, order):
    if text.startswith("ARRAY["):
        data = bytes.fromhex(text[6:-1].replace(",", ""))
        if isinstance(value, str):
            return value == data.hex() or ip_address(value).packed == data
        # Of a stack, trace-cmd shows eight places, used or not.
        return any(
            all(
                int.from_bytes(data[at : at + size], order) == item % (1 << 8 * size)
                for at, item in zip(range(0, len(data), size), value)
            )
            for size in (2, 4, 8)
        )
    if isinstance(value, str):
        # Labels are not in the raw report, nor are bytes that begin with a zero.
        return value == text or (re.fullmatch(r"-?[\da-fx]*", text) and value and value in printed)
    if text == "(nil)":
        return value == 0
    return any(
        value == number
        or (min(value, number) < 0 and abs(value - number) in (1 << 8, 1 << 16, 1 << 32, 1 << 64))
        for number in readings(text)
    )


def check_event(event, line, text, printed, order):
    fields = event["fields"]
    ts = int(line["seconds"] + line["nanoseconds"])
    wanted = (line["name"], ts, int(line["cpu"]), int(line["tid"]), line["instance"])
    assert (
        event["event"],
        event["ts"],
        event["cpu"],
        event["tid"],
        fields.get("instance"),
    ) == wanted, (line[0], event)
    assert line["comm"] in (event["comm"], "<...>") or line["comm"].startswith(event["comm"])
    for name, value in split_fields(text, fields).items():
        if (event["event"], name) == ("bprint", "buf"):
            assert printed.rstrip("\n").endswith(fields["message"])
        elif (order, name) == ("big", "what"):
            pass  # trace-cmd looks a constant string up without swapping its address.
        elif f"{name}_name" not in fields or not value.startswith(fields[f"{name}_name"]):
            assert is_same(fields[name], value, printed, order), (name, value, event)
    if event["event"] == "kernel_stack":
        addresses = re.findall(r"=> (\S+) \((\w+)\)", printed)[: fields["size"]]
        assert [int(address, 16) for _, address in addresses] == fields["caller"]


def check_against_trace_cmd(path, order="little"):
    """Counts, times, tasks, values and losses are equal. Returns the events."""
    found = events(path)
    raw = report(path, "-R")
    losses = Counter((e["cpu"], e["fields"]["count"]) for e in found if e["event"] == "lost")
    assert losses == Counter((int(cpu), int(n) if n else None) for cpu, n in LOSS.findall(raw))
    ours = [event for event in found if event["event"] != "lost"]
    theirs = entries(raw)
    assert len(ours) == len(theirs) > 0
    # The usual report leaves some events out, and joins others.
    usual = {identity(line): text for line, text in entries(report(path))}
    for event, (line, text) in zip(ours, theirs):
        check_event(event, line, text, usual.get(identity(line), ""), order)
    return found
