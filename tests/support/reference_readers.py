"""What babeltrace2 and perf read in a trace, in the shapes of `weft print --json`."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

SHARED = Path(os.environ.get("WEFT_SHARED_TRACES", ROOT.parent / "shared" / "traces"))
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason=f"the public traces are not part of the project; none in {SHARED}"
)


def manifest(folder):
    """The rows for the shared traces of one format, as test parameters."""
    if not SHARED.is_dir():
        return [pytest.param(None, marks=needs_shared)]
    with open(SHARED / "MANIFEST.tsv") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t")]
    return [
        pytest.param(row, id=Path(row["path"]).name)
        for row in rows
        if row["path"].startswith(folder + "/")
    ]


def expected_counts(row):
    name = re.sub(r"\.data?$", "", row["path"].rstrip("/")).replace("/", "-")
    lines = (SHARED / "expected" / f"{name}.counts").read_text().splitlines()
    return {name: int(count) for count, name in (line.split("\t") for line in lines)}


def run(*command, **options):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, timeout=120, **options
    )
    assert result.returncode == 0, result.stderr
    return result


def nanoseconds(seconds):
    whole, fraction = seconds.split(".")
    return int(whole) * 10**9 + int(fraction)


TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\[\d+\]|<unknown>|[\w.+-]+|[^\s,=:]')
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}


class Variant:
    """babeltrace2 does not print which option a variant has."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return isinstance(other, dict) and list(other.values()) == [self.value]


class Hex(int):
    """babeltrace2 prints a negative number in hex as its bits."""

    __hash__ = int.__hash__

    def __eq__(self, other):
        return any(int(self) == other % (1 << bits) for bits in (8, 16, 32, 64)) if (
            isinstance(other, int) and other < 0
        ) else int(self) == other


def take_value(tokens):
    """`tokens` is in reverse."""
    token = tokens.pop()
    if token == "{":
        if tokens[-1] != "}" and (tokens[-2] == "}" or not re.match(r"[A-Za-z_]", tokens[-1])):
            value = Variant(take_value(tokens))
            tokens.pop()
            return value
        return {name: take_value(tokens) for name in iter(tokens.pop, "}")}
    if token == "[":
        return [take_value(tokens) for _ in iter(tokens.pop, "]")]
    if token == "(":
        *labels, _, number = iter(tokens.pop, ")")
        return int(number, 0) if labels == ["<unknown>"] else take_value(labels[:1])
    if token[0] == '"':
        return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])
    if token.startswith("0x"):
        return Hex(token, 16)
    if re.fullmatch(r"0\d+", token):
        return int(token, 8)
    return int(token) if re.fullmatch(r"-?\d+", token) else pytest.approx(float(token), rel=1e-5)


def ctf_event(line):
    head = re.match(r"(?:timestamp = ([\d.]+), )?(?:trace:.*?, )?name = ([^,]*)", line)
    tokens = TOKEN.findall(line[head.end():])[::-1]
    scopes = {}
    while tokens:
        name = tokens.pop()
        scopes[name] = take_value(tokens)
    fields = scopes.get("event.fields", {})
    context = {**scopes.get("stream.event.context", {}), **scopes.get("event.context", {})}
    event = {
        "ts": nanoseconds(head[1] or "0.0"),
        "cpu": fields.get("perf_cpu", scopes.get("stream.packet.context", {}).get("cpu_id")),
        "event": head[2],
        "fields": fields,
    }
    for key, *names in [("pid", "pid", "vpid"), ("tid", "tid", "vtid"), ("comm", "procname")]:
        for name in [name for name in names if name in context][:1]:
            value = context.pop(name)
            event[key] = None if value in (-1, "") else value
    if context:
        fields["context"] = context
    return event


def babeltrace(folder, command=("babeltrace2",)):
    """The events, and the number that were discarded."""
    result = run(*command, "--clock-seconds", "--no-delta", "-n", "all", folder, text=True)
    discarded = sum(map(int, re.findall(r"Tracer discarded (\d+) event", result.stderr)))
    return [ctf_event(line) for line in result.stdout.split("\n") if line], discarded


def assert_same_events(ours, theirs):
    """Events of one time on different CPUs may come in either order."""
    assert [event["ts"] for event in ours] == sorted(event["ts"] for event in ours)
    ours = [event for event in ours if event["event"] != "lost"]
    assert len(ours) == len(theirs)

    def place(event):
        return event["ts"], event.get("cpu") or 0, event["event"]

    earlier = set()
    for our, their in zip(sorted(ours, key=place), sorted(theirs, key=place)):
        # For an empty string, babeltrace2 2.0 prints what an earlier event had in that field.
        if their.get("tid", 0) is None and our["comm"] is None:
            their["comm"] = None
        for name, value in our["fields"].items():
            if value == "" and (our["event"], name, their["fields"][name]) in earlier:
                their["fields"][name] = ""
            elif isinstance(value, str) and "fields" in their:
                earlier.add((our["event"], name, value))
        assert their == {key: our[key] for key in their}, (our, their)


PERF_LINE = re.compile(
    r"\s*(?P<comm>.*?)\s+(?P<pid>-?\d+)/(?P<tid>-?\d+)\s+(?:\[(?P<cpu>\d+)\]\s+)?"
    r"(?P<ts>[\d.]+):\s+(?P<period>\d+)\s+(?P<event>\S+):\s*(?P<ip>[0-9a-f]*)"
)


def perf_script(path, fields, *options):
    command = "perf", "script", "-i", path, "--ns", "-F", fields, *options
    return run(*command, errors="replace").stdout


def perf_samples(path):
    attributes = run("perf", "evlist", "-v", "-i", path, text=True).stdout
    has_cpu = all("|CPU" in line for line in attributes.splitlines() if "sample_type" in line)
    fields = "comm,pid,tid,time,period,event,ip" + (",cpu" if has_cpu else "")
    samples = []
    for line in perf_script(path, fields, "-G").splitlines():
        match = PERF_LINE.match(line)
        sample = {"ts": nanoseconds(match["ts"]), "event": match["event"]}
        if match["tid"] != "-1":
            sample.update(pid=int(match["pid"]), tid=int(match["tid"]))
            sample["comm"] = None if match["comm"] == ":" + match["tid"] else match["comm"]
        if has_cpu:
            sample["cpu"] = int(match["cpu"])
        if not re.fullmatch(r"\w+:\w{5,}", match["event"]):
            sample["fields"] = {"period": int(match["period"]), "ip": int(match["ip"], 16)}
        samples.append(sample)
    return samples
