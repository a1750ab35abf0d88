"""weft export --format ctf, read back by babeltrace2."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from app_support import STATIC
from export_support import SLEEPING, export, planted_fixture, timed_fixture  # noqa: F401
from harness import ROOT, events, info, named, weft

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\[\d+\] =|<unknown>|[-+\w.]+|\S', re.S)
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "v": "\v"}
RENAMED = re.compile(r"^(?=statedump:|lib:)")


def parse_value(tokens):
    token = tokens.pop()
    if token in "{[":
        items = []
        while (key := tokens.pop()) not in "}]":
            if key != ",":
                tokens.pop() if token == "{" else None
                items.append((key, parse_value(tokens)))
        return dict(items) if token == "{" else [value for _, value in items]
    if token == "(":
        words = list(iter(tokens.pop, ")"))
        return int(words[-1]) if words[0] == "<unknown>" else words[0][1:-1]
    if token[0] == '"':
        return re.sub(r"\\(x..|.)", lambda match: chr(int(match[1][1:], 16)) if match[1][1:]
                      else ESCAPES.get(match[1], match[1]), token[1:-1])
    if re.fullmatch(r"-?(0x\w+|\d+)", token):
        return int(token, 8) if re.fullmatch(r"0\d+", token) else int(token, 0)
    return float(token)


def babeltrace(folder, *options):
    return subprocess.run(["babeltrace2", *options, folder], capture_output=True, check=True,
                          errors="surrogateescape", timeout=120)


def read(folder, *options):
    """Each event's time, name, contexts and fields."""
    found = []
    output = babeltrace(folder, "--clock-cycles", "--no-delta", "-f", "emf", *options).stdout
    for line in output.split("\n")[:-1]:
        ts, name, rest = re.fullmatch(r"\[(\d+)\] (?:\S+ )?(\S+): (\{.*)", line, re.S).groups()
        tokens, parts = TOKEN.findall(rest)[::-1], []
        while tokens:
            parts.append(parse_value(tokens))
            del tokens[-1:]
        context = {key: value for part in parts[:-1] for key, value in part.items()}
        found.append({"ts": int(ts), "event": name, "fields": parts[-1], **context})
    return found


def as_bytes(text):
    return b"".join(bytes([ord(c) & 255]) if "\uef80" <= c <= "\uefff"
                    else c.encode(errors="surrogateescape") for c in text)


def agree(ours, theirs):
    """Whether a value of `print --json` is what babeltrace2 shows."""
    if isinstance(ours, dict):
        shown = {key for key in theirs if not key.startswith("_") and not key.endswith("_note")
                 and theirs.get(f"{key}_note", "present") in ("present", "truncated")}
        return shown - {"events"} <= set(ours) and all(
            theirs[f"{key}_note"] in ("null", "unreadable", "unknown") if value is None else
            agree(value, theirs[key][:theirs[f"_{key}_length"]] if f"_{key}_length" in theirs
                  else theirs[key]) for key, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(
            agree({"value": item}, other) if isinstance(other, dict) and
            {"value_note", "_value_length"} & set(other) and not
            (isinstance(item, dict) and "value" in item) else agree(item, other)
            for item, other in zip(ours, theirs))
    if isinstance(ours, str) and isinstance(theirs, list):
        return bytes(theirs) == as_bytes(ours) or bytes(theirs).hex() == ours
    if isinstance(ours, str) and isinstance(theirs, str):
        return as_bytes(ours) == as_bytes(theirs)
    if isinstance(ours, float) or isinstance(theirs, float):
        return float(ours) == pytest.approx(theirs, rel=1e-5, nan_ok=True)
    return ours == (theirs if not isinstance(ours, bool) else theirs != 0)


def expected_in_ctf(event):
    fields = dict(event["fields"])
    name = RENAMED.sub("lttng_ust_", event["event"])
    if name == "sched_switch":
        states = {"runnable": 0, "sleeping": 1, "uninterruptible": 2, "stopped": 4, "traced": 8,
                  "dead": 64, "idle": 128}
        fields["prev_state"] = states[fields["prev_state"]]
    if name == "sched_process_attach":
        name = "lttng_statedump_process_state"
        fields = {"tid": event["tid"], "pid": event["pid"], "ppid": -1, "name": event["comm"],
                  "status": 2 if fields["state"] == "runnable" else 5}
    cpu = None if name.startswith("lttng_ust_") else event["cpu"]
    return {**event, "event": name, "fields": fields, "cpu": cpu}


def check_same_events(all_events, folder):
    ours = sorted(map(expected_in_ctf, all_events),
                  key=lambda event: (event["ts"], event["event"], str(event["cpu"])))
    theirs = sorted(read(folder), key=lambda e: (e["ts"], e["event"], str(e.get("cpu_id"))))
    assert Counter(e["event"] for e in ours) == Counter(e["event"] for e in theirs)
    for event, other in zip(ours, theirs):
        ids = [other.get(key, other.get("v" + key)) for key in ("pid", "tid")]
        assert [event["ts"], event["cpu"], event["pid"], event["tid"]] == [
            other["ts"], other.get("cpu_id"), *(None if id < 0 else id for id in ids)]
        assert agree(event["comm"] or "", other["procname"])
        assert agree(event["fields"], other["fields"]), (event, other)
        for fd, name in event.get("files", {}).items():
            assert as_bytes(f"{fd}<{name}>") in as_bytes(other["files"])
        for frame in event.get("stack", []):
            assert (frame["function"] or "") in other["stack"]
    assert len(read(folder, "--debug-info")) == len(ours)


def test_a_recording_has_the_same_events_and_values(timed, tmp_path):
    check_same_events(timed.events, export("ctf", timed.trace, tmp_path))


def test_every_kind_of_value_and_every_way_to_lack_one(tmp_path):
    trace = ROOT / "tests" / "traces" / "format-1.weft"
    check_same_events(events(trace), export("ctf", trace, tmp_path))


@pytest.mark.parametrize("source", ["payloads", "sockets"])
def test_the_payloads_of_system_calls(program, record, trace, tmp_path, source):
    recorded = record("--only", "syscalls", "--data", 40, "--", program(f"syscalls/{source}.c"),
                      cwd=tmp_path)
    check_same_events(recorded, export("ctf", trace, tmp_path))


def test_it_passes_for_lttngs(timed, tmp_path):
    folder = export("ctf", timed.trace, tmp_path)
    assert (
        "{ ret = 1, fds_length = 1, overflow = 0, fds = [ [0] = { data_union = { "
        "u64 = 0x500000007, fd = 7 }, raw_events = 0x5, events = { EPOLLIN = 1, EPOLLPRI = 0, "
        "EPOLLOUT = 1, EPOLLERR = 0, padding = 0 }") in babeltrace(folder).stdout
    details = babeltrace(folder / "kernel", "-c", "sink.text.details").stdout
    for line in ("domain: kernel", "tracer_name: lttng-modules", "tracer_major: 2",
                 "tracer_minor: 12", "exporter: weft"):
        assert line in details
    first = float(babeltrace(folder, "--clock-seconds").stdout[1:].split("]")[0])
    assert abs(first - timed.trace.stat().st_mtime) < 120
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))} == {0o700, 0o600}


def check_lines(folder, all_events):
    places = {(event["event"], event["debug_info"]["src"].split("/")[-1])
              for event in read(folder, "--debug-info") if event["event"].startswith("timed:")}
    assert len(places) == 5 and places == {
        (event["event"], f"timed.c:{event['attributes']['line']}")
        for event in all_events if event["event"].startswith("timed:")}


def test_debug_info_gives_the_source_lines(timed, tmp_path):
    check_lines(export("ctf", timed.trace, tmp_path), timed.events)


def test_debug_info_after_a_cut(timed, tmp_path):
    start = named(timed.events, "timed:nap:begin")[0]["ts"] - info(timed.trace)["start"]
    check_lines(export("ctf", timed.trace, tmp_path, "--from", f"{start}ns"), timed.events)


def test_lines_of_a_fixed_address_program_and_of_none_that_was_rebuilt(
        program, record, trace, tmp_path):
    binary = Path(shutil.copy(program("exports/timed.c", *STATIC, "-no-pie", "-gdwarf-4",
                                      compiler="clang"), tmp_path))
    recorded = record("--only", "app", "--", binary)
    check_lines(export("ctf", trace, tmp_path), recorded)
    shutil.copy(program("exports/timed.c", *STATIC), binary)
    result = weft("export", "--format", "ctf", "-o", tmp_path / "rebuilt", trace)
    assert "have an ip of 0" in result.stderr
    assert {event.get("ip", 0) for event in read(tmp_path / "rebuilt")} == {0}


def test_losses_are_discarded_events(planted, tmp_path):
    planted.lose(100, 50, cpu=1)
    planted.switch(200, 1, SLEEPING, 2, cpu=1)
    planted.lose(300, 0, cpu=-1)
    warnings = babeltrace(export("ctf", planted.write(), tmp_path), "--clock-seconds").stderr
    assert "discarded 9 events between [0.000000100] and [0.000000150]" in warnings
    assert warnings.count("discarded 9 events") == 2


def test_names_that_readers_would_choke_on(planted, tmp_path):
    planted.add(1, 1, 'probe:"\\', **{"cart->total": 1, "cart__total": 2, "struct": 3, "": 4})
    planted.add(2, 1, "irq:softirq_entry", attributes={"system": "irq"}, vec=1)
    planted.add(3, 1, "irq:irq_handler_entry", attributes={"system": "irq"}, irq=1)
    planted.add(4, 1, "sched:sched_switch", attributes={"system": "sched"}, prev_pid=1)
    planted.add(5, 1, "lib:unload", baddr=4096)
    planted.add(6, 1, "statedump:bin_info", baddr=None, memsz=None, path="/gone")
    found = read(export("ctf", planted.write(), tmp_path), "--debug-info")
    assert [event["event"] for event in found] == [
        'probe:"\\', "irq_softirq_entry", "irq_handler_entry", "sched:sched_switch", "lib:unload",
        "statedump:bin_info"]
    assert found[0]["fields"] == {"cart__total": 1, "cart__total_2": 2, "struct": 3, "value": 4}


def test_a_type_with_more_shapes_than_get_a_class(planted, tmp_path):
    for number in range(300):
        planted.add(number, 1, "many", **{f"f{bit}": None if number >> bit & 1 else bit
                                          for bit in range(9)})
    folder = export("ctf", planted.write(), tmp_path)
    check_same_events(events(planted.path), folder)
    assert (folder / "kernel" / "metadata").read_text().count('"many"') == 257


def test_empty_strings_among_others(record, trace, tmp_path):
    script = "/bin/true one two; /bin/true '' two; /bin/true one ''; cat ''; cat /none; cat ''; :"
    recorded = record("--only", "syscalls", "-s", "execve,openat", "--", "sh", "-c", script)
    check_same_events(recorded, export("ctf", trace, tmp_path))


def test_a_time_that_no_reader_could_take_is_refused(planted, tmp_path):
    planted.attributes["realtime_offset"] = 1000
    for ts in (2**63 - 1002, 2**63 - 1001):
        planted.add(ts, 1, "tick")
    result = weft("export", "--format", "ctf", "-o", tmp_path / "all", planted.write(), status=1)
    assert "after the year 2262" in result.stderr and not (tmp_path / "all").exists()
    folder = export("ctf", planted.path, tmp_path, "--to", f"{2**63 - 1002}ns")
    assert [event["ts"] for event in events(folder)] == [2**63 - 2]
    assert "tick" in subprocess.check_output(["babeltrace2", folder], text=True)
