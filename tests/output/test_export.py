"""weft export: pprof, cutting, and what becomes of the output when an export fails."""

import contextlib
import gzip
import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from collections import Counter

import pytest
from export_support import (  # noqa: F401
    RUNNABLE, SLEEPING, export, planted_fixture, timed_fixture,
)
from harness import WEFT, events, info, named, wait_until, weft

FORMATS = ["ctf", "perfetto", "pprof", "weft"]


def pprof(profile, *options):
    environment = os.environ | {"HOME": str(profile.parent)}
    return subprocess.check_output(["go", "tool", "pprof", *options, profile], text=True,
                                   env=environment, timeout=120)


def weights_by_stack(profile, *options):
    """From -traces, whose blocks have labels, and then a weight and its frames."""
    weights = Counter()
    for block in re.split(r"-+\+-+\n", pprof(profile, "-traces", *options))[1:-1]:
        weight, frames = re.search(r"^ *(\d+)\w*   (.*)", block, re.M | re.S).groups()
        names = (line.strip().removesuffix(" (inline)") for line in frames.splitlines())
        weights[tuple(names)] += int(weight)
    return weights


def expected_weights(chosen, weigh):
    weights = Counter()
    for event in chosen:
        names = [frame["function"] or f"{os.path.basename(frame['module'])}+{frame['address']:#x}"
                 for frame in event["stack"]]
        weights[(*names, *["[incomplete]"] * ("stack_incomplete" in event))] += weigh(event)
    return weights


def test_pprof_has_the_same_samples(timed, tmp_path):
    samples = named(timed.events, "sample")
    profile = export("pprof", timed.trace, tmp_path)
    assert weights_by_stack(profile, "-sample_index=samples") == expected_weights(
        samples, lambda event: 1)
    assert weights_by_stack(profile, "-unit=ns") == expected_weights(
        samples, lambda event: event["fields"]["period"])
    top = pprof(profile, "-top", "-lines", "-tagfocus=comm=timed")
    assert top.startswith("File: timed\n") and re.search(r"spin \S*timed.c:\d+", top)


def test_pprof_has_the_same_waits(timed, tmp_path):
    profile = export("pprof", timed.trace, tmp_path, "--off-cpu")
    assert weights_by_stack(profile, "-unit=ns") == expected_weights(
        named(timed.events, "wait"), lambda event: event["fields"]["duration"])
    assert "sleeping" in pprof(profile, "-tags")


def test_pprof_clips_waits_to_the_range(planted, tmp_path):
    planted.add(150, 1, "wait", duration=100, state=SLEEPING, stack=["early"])
    planted.add(900, 1, "wait", duration=730, state=SLEEPING, stack=["late"])
    profile = export("pprof", planted.write(), tmp_path, "--off-cpu", "--from", "100ns",
                     "--to", "200ns")
    assert weights_by_stack(profile, "-unit=ns") == {("early",): 50, ("late",): 30}


def test_a_whole_copy_through_pipes_is_the_same_trace(timed, tmp_path):
    copy = tmp_path / "copy.weft"
    copy.write_bytes(weft("export", "--format", "weft", "-o", "-", "-", text=False,
                          input=timed.trace.read_bytes()).stdout)
    assert events(copy) == timed.events
    for key in ("start", "end", "attributes", "complete"):
        assert info(copy)[key] == info(timed.trace)[key]


def test_a_cut_by_time_stands_alone(timed, tmp_path):
    start = info(timed.trace)["start"]
    first = named(timed.events, "timed:halfway")[0]["ts"]
    last = named(timed.events, "timed:mark")[0]["ts"]
    cut = export("weft", timed.trace, tmp_path, "--from", f"{first - start}ns",
                 "--to", f"{last - start}ns")
    inside = [event for event in timed.events if first <= event["ts"] <= last]
    found = events(cut)
    carried, rest = found[:-len(inside)], found[-len(inside):]
    assert rest == inside and {event["ts"] for event in carried} == {first}
    assert (info(cut)["start"], info(cut)["end"]) == (first, last)
    assert [(e["tid"], e["comm"]) for e in named(carried, "sched_process_attach")] == [
        (inside[0]["tid"], "timed")]
    paths = {event["fields"].get("path", "") for event in carried}
    assert str(timed.binary) in paths and any("libc.so" in path for path in paths)
    earlier = {e["fields"]["name"] for e in named(timed.events, "counter") if e["ts"] < first}
    levels = earlier & {"process.resident", "memory.total"}
    assert levels and levels <= {event["fields"].get("name") for event in carried}
    (thread,) = json.loads(weft("report", "--json", cut).stdout)["threads"]
    assert thread["running"] > 20_000_000


def test_a_cut_carries_states_and_losses(planted, tmp_path):
    planted.attach(1, 2)
    planted.switch(10, 1, SLEEPING, 2)
    planted.lose(50, 100)
    planted.switch(300, 2, SLEEPING, 1)

    def carried(time):
        found = events(export("weft", planted.write(), tmp_path, "--from", f"{time}ns"))
        return {event["tid"]: event["fields"] for event in found if event["ts"] == time}

    assert carried(20) == {1: {"state": "sleeping"}, 2: {"state": "runnable"}}
    assert carried(100) == {1: {"state": None}, 2: {"state": None}, None: {
        "count": None, "reason": "begun before the cut", "duration": 50, "scope": "any"}}


@pytest.mark.parametrize("counted, amount", [(0, "some"), (9, "9 or more")])
def test_a_loss_without_a_count_is_not_summed_up_as_none(planted, tmp_path, counted, amount):
    planted.attach(1, 2)
    planted.lose(50, 100)
    if counted:
        planted.lose(200, 10)
    planted.switch(300, 2, SLEEPING, 1)
    cut = export("weft", planted.write(), tmp_path, "--from", "100ns")
    for command in ("info", "report", "profile"):
        found = json.loads(weft(command, "--json", cut).stdout)
        assert (found["lost"], found["uncounted_losses"]) == (counted, 1)
    assert f"Lost      {amount}\n" in weft("info", cut).stdout
    assert "?  begun before the cut\n" in weft("info", cut).stdout
    assert f", {amount} lost\n" in weft("report", cut).stdout
    assert f", {amount} events lost\n" in weft("profile", cut).stdout
    assert f"{amount} events were lost" in weft("print", "--where", "tid == 2", cut).stderr


def test_a_cut_by_filter_makes_up_no_times(planted, tmp_path):
    planted.attach(1)
    planted.call(1, "read", 10, 20, fd=3)
    planted.call(1, "read", 30, 90, fd=4)
    planted.switch(100, 1, SLEEPING, 2)
    planted.switch(110, 2, RUNNABLE, 1, cpu=1)
    planted.switch(120, 1, SLEEPING, 2, cpu=1)
    planted.switch(500, 2, RUNNABLE, 1)
    where = 'fd == 3 || (event == "sched_switch" && cpu == 0)'
    cut = export("weft", planted.write(), tmp_path, "--where", where)
    assert [event["ts"] for event in events(cut)] == [0, 10, 20, 100, 500]
    assert info(cut)["attributes"]["filter"] == where
    (task,) = json.loads(weft("profile", "--json", cut).stdout)["tasks"]
    assert [(row["name"], row["total"]) for row in task["rows"]] == [("read", 10)]
    assert json.loads(weft("report", "--json", cut).stdout)["threads"][0]["blocked"] is None


def test_another_tools_trace_is_converted(timed, tmp_path):
    data = tmp_path / "perf.data"
    subprocess.run(["perf", "record", "-qN", "--no-bpf-event", "-g", "-e", "cpu-clock",
                    "--switch-events", "-o", data, timed.binary],
                   check=True, stdout=subprocess.DEVNULL)
    converted = export("weft", data, tmp_path)
    assert events(converted) == events(data) != []
    for command in ("report", "profile"):
        assert weft(command, "--json", converted).stdout == weft(command, "--json", data).stdout
    assert '"off_cpu"' in weft("profile", "--json", converted).stdout
    weights = weights_by_stack(export("pprof", data, tmp_path), "-sample_index=samples")
    assert sum(weights.values()) == info(data)["events"]
    assert b"nanoseconds" in gzip.decompress(export("pprof", data, tmp_path).read_bytes())


def test_samples_by_a_timer_are_times_in_pprof(planted, tmp_path):
    planted.attributes["sample_event"] = "timer"
    planted.add(1, 7, "sample", stack=["main"], period=1000)
    profile = export("pprof", planted.write(), tmp_path)
    assert b"nanoseconds" in gzip.decompress(profile.read_bytes())


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_trace_gives_a_whole_output(timed, tmp_path, kind):
    cut = tmp_path / "cut"
    cut.write_bytes(timed.trace.read_bytes()[:-20])
    output = export(kind, cut, tmp_path, status=3)
    assert output.stat().st_mode & 0o777 == (0o700 if kind == "ctf" else 0o600)
    if kind == "weft":
        *found, loss = events(output)
        assert found == timed.events and loss["fields"]["reason"] == "damaged input"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_failed_write_leaves_what_was_there(timed, tmp_path, kind):
    output = tmp_path / "out"
    if kind != "ctf":
        output.write_text("precious")
    result = weft("export", "--format", kind, "-o", output, timed.trace, status=1,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)))
    assert "File too large" in result.stderr and str(output) in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"] * (kind != "ctf")


@pytest.mark.parametrize("kind", ["ctf", "perfetto"])
def test_an_interrupted_export_leaves_nothing(timed, spawn, tmp_path, kind):
    process = spawn(WEFT, "export", "--format", kind, "-o", tmp_path / "out", "-",
                    stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    process.stdin.write(timed.trace.read_bytes()[:-20])
    process.stdin.flush()
    wait_until(lambda: any(tmp_path.iterdir()), "the unfinished output")
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM and not any(tmp_path.iterdir())


def test_only_an_empty_folder_is_replaced(timed, tmp_path):
    (tmp_path / "exported.ctf").mkdir()
    metadata = export("ctf", timed.trace, tmp_path) / "kernel" / "metadata"
    before = metadata.read_bytes()
    for taken in (metadata.parents[1], metadata):
        assert "it exists" in weft("export", "--format", "ctf", "-o", taken, timed.trace,
                                   status=1).stderr
    assert metadata.read_bytes() == before
    weft("export", "--format", "ctf", "-o", "slash/", timed.trace, cwd=tmp_path)
    assert (tmp_path / "slash" / "ust" / "metadata").exists()


def test_mistakes_are_explained(planted, tmp_path):
    planted.call(1, "read", 1, 2)
    trace, output = planted.write(), tmp_path / "out"
    for options, status, message in [
        (["-o", output], 2, "--format is missing\n      the formats are: ctf, parquet"),
        (["--format", "json", "-o", output], 2, "no format called 'json'"),
        (["--format", "ctf"], 2, "-o is missing"),
        (["--format", "ctf", "-o", "-"], 2, "is a folder"),
        (["--format", "weft", "-o", trace], 2, "the trace itself"),
        (["--format", "ctf", "--off-cpu", "-o", output], 2, "only for --format pprof"),
        (["--format", "weft", "--where", "size > 1", "-o", output], 2, "size"),
        (["--format", "weft", "--from", "1s", "-o", output], 1, "ends before --from"),
        (["--format", "pprof", "-o", output], 1, "no samples in the trace"),
    ]:
        assert message in weft("export", *options, trace, status=status).stderr
        assert list(tmp_path.iterdir()) == [trace]


def test_progress_shows_on_a_terminal(timed, tmp_path):
    """The trace is held back for longer than progress takes to appear."""
    data, shown = timed.trace.read_bytes(), b""
    reader, writer = os.pipe()
    pid, terminal = pty.fork()
    if pid == 0:
        os.dup2(reader, 0)
        os.execve(WEFT, [WEFT, "export", "--format", "perfetto", "-o", tmp_path / "out", "-"],
                  os.environ | {"TERM": "xterm"})
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe:
        pipe.write(data[:2000])
        wait_until(lambda: any(tmp_path.iterdir()), "the unfinished output")
        time.sleep(0.6)
        pipe.write(data[2000:])
    with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as screen:
        while more := screen.read(4096):
            shown += more
    assert os.waitpid(pid, 0)[1] == 0 and b"reading, " in shown
