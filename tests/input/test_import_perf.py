"""perf.data: files that perf makes here, against perf script, and made-up ones for the rest."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import foreign_writers as made
from foreign_writers import Perf
from harness import events, info, named, wait_until, weft
from reference_readers import (
    assert_same_events, babeltrace, nanoseconds, perf_samples, perf_script, run,
)

CLOCK = ["-e", "cpu-clock", "-F", "2000"]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def worker(program):
    return [program("imports/worker.c", "-fno-omit-frame-pointer")]


@pytest.fixture
def held_worker(worker, tmp_path, monkeypatch):
    """A worker that is certain to be off its CPU for 5 ms in each of its three sleeps.

    A timer would not do: a thread that is preempted after it has set one may never block.
    """
    pid_file = tmp_path / "pid"
    monkeypatch.setenv("PID_FILE", str(pid_file))

    def wake_thrice():
        pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the worker"))
        place, call = Path(f"/proc/{pid}/wchan"), Path(f"/proc/{pid}/syscall")
        for _ in range(3):
            wait_until(lambda: "nanosleep" in place.read_text() and call.read_text() != "running\n",
                       "its sleep")
            time.sleep(0.005)
            os.kill(pid, signal.SIGUSR1)

    with ThreadPoolExecutor() as pool:
        waker = pool.submit(wake_thrice)
        yield worker
        waker.result()


@pytest.fixture
def perf_record(tmp_path):
    def record(options, command, pipe=False, cache=False):
        path = tmp_path / "recording"
        words = ["perf", "record", "-q", "--no-bpf-event", *([] if cache else ["-N"]), *options]
        result = run(*words, "-o", "-" if pipe else path, "--", *command)
        if pipe:
            path.write_bytes(result.stdout)
        return path

    return record


@pytest.fixture
def write(tmp_path):
    def save(data):
        (tmp_path / "made").write_bytes(data)
        return tmp_path / "made"

    return save


@pytest.mark.parametrize("options, pipe", [
    (["-z", "--sample-cpu", "-e", "page-faults/period=3/", *CLOCK], False),
    (["-z", *CLOCK], True),
    (["-e", "{cpu-clock,page-faults,task-clock}:S", "-c", "500000", "--no-inherit"], False),
    (["--threads", *CLOCK], False),
], ids=["zstd", "zstd-pipe", "group", "folder"])
def test_samples_equal_perf_script(perf_record, worker, options, pipe):
    path = perf_record(options, worker, pipe)
    ours = events(path)
    assert len(ours) > 20
    assert_same_events(ours, perf_samples(path))
    if path.is_file():
        piped = weft("print", "--json", "-", input=path.read_bytes(), text=False).stdout
        assert [json.loads(line) for line in piped.splitlines()] == ours
    else:
        last = len(list(path.glob("data.*"))) - 1
        (path / f"data.{last}").rename(path / f"data.{last + 1}")
        result = weft("print", "--json", path, status=3)
        assert f"data.{last} is missing" in result.stderr
        assert len(result.stdout.splitlines()) == len(ours)


def user_functions(event):
    frames = [frame for frame in event["stack"] if not frame.get("inlined")]
    return [frame["function"] for frame in frames if frame["module"] != "[kernel]"]


def test_call_chains_equal_perf_script(perf_record, worker):
    path = perf_record(["-g", *CLOCK], worker)
    blocks = perf_script(path, "time,ip,sym,dso", "--no-inline").strip().split("\n\n")
    samples = events(path)
    assert len(samples) == len(blocks)
    compared = Counter()
    for sample, block in zip(samples, blocks):
        theirs = re.findall(r"^\s+[0-9a-f]+ (.*) \((.*)\)$", block, re.MULTILINE)
        ours = [frame for frame in sample["stack"] if not frame.get("inlined")]
        assert len(ours) == len(theirs)
        for frame, (function, module) in zip(ours, theirs):
            if module == str(worker[0]) and function in ("inner", "outer", "main"):
                assert (frame["function"], frame["module"]) == (function, module)
            compared[frame["function"]] += frame["function"] == function
    assert compared["inner"] > 10 and compared["main"] > 10


def test_kernel_frames_are_named(perf_record, held_worker):
    path = perf_record(["-g", "-e", "sched:sched_switch"], held_worker)
    stacks = [[frame["function"] for frame in event["stack"]] for event in events(path)]
    assert sum("schedule" in stack and "do_nanosleep" in stack for stack in stacks) >= 3


def test_stack_dumps_are_unwound_only_with_the_same_build(perf_record, program, tmp_path):
    binary = shutil.copy(program("imports/worker.c", "-fomit-frame-pointer"), tmp_path)
    path = perf_record(["--call-graph", "dwarf", "-m", "4M", *CLOCK], [binary], cache=True)
    inner = [event for event in events(path) if user_functions(event)[:1] == ["inner"]]
    assert len(inner) > 10
    for event in inner:
        assert user_functions(event)[:3] == ["inner", "outer", "main"]
        assert user_functions(event)[-1] == "_start" and "stack_incomplete" not in event
    folded = weft("flame", "--folded", path).stdout
    assert sum(map(int, re.findall(r";main;outer;inner\S* (\d+)", folded))) == len(inner)

    os.unlink(binary)
    shutil.copy(program("imports/worker.c", "-fno-omit-frame-pointer"), binary)
    assert [event for event in events(path) if event in inner] == inner  # from perf's cache
    shutil.rmtree(tmp_path / ".debug")
    result = weft("print", "--json", path)
    assert f"frames in {binary} have no names" in result.stderr
    assert '"inner"' not in result.stdout and '"main"' not in result.stdout


def test_tracepoints_equal_perf_script_and_its_ctf(perf_record, worker):
    path = perf_record(["-e", "sched:sched_switch,raw_syscalls:sys_exit"], worker)
    ours = events(path)
    assert_same_events(ours, perf_samples(path))
    text = perf_script(path, "time,event,trace")
    exits = re.findall(r"([\d.]+):\s+raw_syscalls:sys_exit: NR (-?\d+) = (-?\d+)", text)
    assert exits and [(nanoseconds(ts), int(id), int(ret)) for ts, id, ret in exits] == [
        (event["ts"], event["fields"]["id"], event["fields"]["ret"])
        for event in named(ours, "raw_syscalls:sys_exit")
    ]
    # Where libtraceevent's plugins are installed, perf prints a switch in their shorter form.
    short = r"sched_switch: (\S+):(\d+) \[-?\d+\] \S+ ==> .*?:(\d+) \[-?\d+\]$"
    text = re.sub(short, r"prev_comm=\1 prev_pid=\2 ==> next_pid=\3", text, flags=re.M | re.S)
    # A neighbour may have any name.
    switches = re.findall(r"prev_comm=(\S+) prev_pid=(\d+) .*? next_pid=(\d+)", text, re.DOTALL)
    assert switches and switches == [
        tuple(str(event["fields"][name]) for name in ("prev_comm", "prev_pid", "next_pid"))
        for event in named(ours, "sched:sched_switch")
    ]


@pytest.mark.parametrize("calls", [
    "raw_syscalls:*", "syscalls:sys_*_chdir", "raw_syscalls:*,syscalls:sys_*_chdir",
])
def test_report_on_switch_records_and_system_calls(perf_record, held_worker, calls):
    path = perf_record(["--switch-events", "-g", "-e", f"sched:sched_switch,{calls}"], held_worker)
    report = json.loads(weft("report", "--json", path).stdout)
    assert report["events"] == info(path)["events"]
    (thread,) = report["threads"]
    assert thread["comm"] == "worker" and thread["unknown"] == 0
    assert thread["running"] >= 20e6 and thread["blocked"] >= 15e6
    (chdir,) = [call for call in report["syscalls"] if call["name"] == "chdir"]
    assert (chdir["count"], chdir["timed"], chdir["error_counts"]) == (3, 3, {"ENOENT": 3})
    folded = weft("flame", "--folded", "--off-cpu", path).stdout
    assert sum(map(int, re.findall(r"do_nanosleep\S* (\d+)", folded))) >= 15000


def test_losses_equal_what_perf_reports(perf_record, worker):
    path = perf_record(["-m", "1", "-e", "raw_syscalls:sys_enter"], [*worker, "flood"])
    text = perf_script(path, "time", "--show-lost-events")
    told = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", text)))
    summary = info(path)
    assert summary["lost"] >= max(told, 1)
    # Beside the flood there are only the calls with which a program starts.
    assert 0 <= summary["counts"]["raw_syscalls:sys_enter"] + summary["lost"] - 50000 < 100


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("layout", ["file", "pipe"])
@pytest.mark.parametrize("compression", [None, made.COMPRESSED, made.COMPRESSED2])
def test_byte_orders_layouts_and_newer_writers(write, order, layout, compression):
    perf = Perf(order, attr_size=200)
    records = perf.comm(b"app") + perf.mapping(b"/gone", 0x1000, 0x1000, 0x3000)
    records += perf.record(55, bytes(16)) + perf.record(500, bytes(8))
    records += b"".join(perf.sample(100 + n, (0x1010, 0x1020), counter=1 + n % 2, cpu=3, period=n)
                        for n in range(50))
    records = perf.compressed(records, compression) if compression else records
    samples = events(write(getattr(perf, layout)(records)))
    assert [(event["ts"], event["event"], event["fields"]) for event in samples] == [
        (100 + n, ["cpu-clock", "page-faults"][n % 2], {"period": n, "ip": 0x1010})
        for n in range(50)
    ]
    assert {(event["cpu"], event["tid"], event["comm"]) for event in samples} == {(3, 7, "app")}
    assert [(frame["module"], frame["address"]) for frame in samples[0]["stack"]] == [
        ("/gone", 0x3010), ("/gone", 0x3020)
    ]


@pytest.mark.parametrize("order", "<>")
def test_perf_itself_reads_the_made_up_files(write, order):
    perf = Perf(order)
    path = write(perf.file(perf.comm(b"app") + perf.sample(5, counter=2) + perf.sample(4)))
    assert_same_events(events(path), perf_samples(path))


def test_order_is_exact_where_rounds_mislead(write):
    """More than the reader keeps copies of comes before the earliest sample."""
    perf = Perf()
    times = list(range(1000, 1700))
    random.Random(1).shuffle(times)
    padding = perf.mapping(b"/" * 30000, 0, 0) + perf.record(made.ROUND, b"")
    records = b"".join(padding + perf.sample(ts, period=ts) for ts in [*times, 999])
    samples = events(write(perf.file(records)))
    assert [(event["ts"], event["fields"]["period"]) for event in samples] == [
        (ts, ts) for ts in range(999, 1700)
    ]


def test_a_late_sample_in_a_pipe_is_told_of():
    perf = Perf()
    mark = perf.record(made.ROUND, b"")
    records = b"".join(perf.sample(ts) + mark for ts in (10, 20, 30, 40, 15))
    result = weft("info", "--json", "-", input=perf.pipe(records), text=False)
    assert json.loads(result.stdout)["events"] == 5 and b"came too late" in result.stderr


def test_a_loss_spans_the_time_that_is_missing_and_is_counted_once(write):
    perf = Perf()
    records = perf.sample(10) + perf.lost(4, 50) + perf.sample(50) + perf.sample(30, cpu=1)
    records += perf.side(made.LOST_SAMPLES, perf.pack("Q", 5), 0)
    losses = named(events(write(perf.file(records))), "lost")
    assert [(loss["ts"], loss["fields"]["count"], loss["fields"]["duration"])
            for loss in losses] == [(10, 4, 40), (50, 1, 0)]


def test_only_one_counter_is_profiled(write):
    perf = Perf()
    records = b"".join(perf.sample(n + 1, counter=2 if n < 7 else 1) for n in range(10))
    assert json.loads(weft("report", "--json", write(perf.file(records))).stdout)["samples"] == 3


def test_the_profiled_counter_has_samples_and_stays_the_same_when_converted(write, tmp_path):
    perf = Perf()
    path = write(perf.file(perf.sample(10, counter=2)))
    assert weft("flame", "--folded", path).stdout.endswith(" 1\n")
    path = write(perf.file(perf.sample(10, counter=2) + perf.sample(20) + perf.sample(30)))
    weft("export", "--format", "weft", "-o", tmp_path / "converted", path)
    assert weft("flame", "--folded", tmp_path / "converted").stdout.endswith(" 2\n")


def test_samples_without_times_are_told_of(perf_record, worker):
    path = perf_record(["--no-timestamp", *CLOCK], worker)
    assert "have no times" in weft("info", path).stderr


def test_switch_records_of_whole_cpus(write):
    perf = Perf()
    out, preempted = 1 << 13, 1 << 14

    def switch(ms, prev, next, misc=0):
        return b"".join(
            perf.side(made.CPU_SWITCH, perf.pack("II", other, other), ms * 10**6, own, misc=bits)
            for own, other, bits in [(prev, next, out | misc), (next, prev, 0)]
        )

    records = perf.sample(10**6, tid=0) + switch(1, 0, 7) + switch(3, 7, 8, preempted)
    records += switch(6, 8, 7) + switch(10, 7, 0) + perf.record(55, b"")
    result = weft("report", "--json", write(perf.file(records)))
    assert {thread["tid"]: [thread[state] // 10**6 for state in ("running", "runnable", "blocked")]
            for thread in json.loads(result.stdout)["threads"]} == {
        0: [0, 0, 0], 7: [6, 3, 0], 8: [3, 0, 4]
    }
    assert "1 records of unknown types" in result.stderr


def test_a_switch_record_does_not_say_how_a_thread_blocked(write, tmp_path):
    perf = Perf()
    path = write(perf.file(perf.sample(10**5) + b"".join(
        perf.side(made.CPU_SWITCH, perf.pack("II", 0, 0), ms * 10**6, misc=misc)
        for ms, misc in [(1, 0), (2, 1 << 13), (9, 0)]
    )))
    weft("export", "--format", "ctf", "-o", tmp_path / "ctf", path)
    for trace in (path, tmp_path / "ctf"):
        waits = json.loads(weft("report", "--json", trace).stdout)["waits"]
        assert [(wait["duration"], wait["state"]) for wait in waits] == [(7 * 10**6, "blocked")]


def test_samples_of_the_idle_task_and_of_no_task(write):
    perf = Perf()
    path = write(perf.file(perf.sample(1, tid=0) + perf.sample(2, tid=2**32 - 1)))
    lines = weft("flame", "--folded", path).stdout.splitlines()
    assert sorted(line.split(";")[0] for line in lines) == ["[unknown]", "swapper"]


@pytest.mark.parametrize("layout", ["file", "pipe"])
def test_a_cut_file_gives_the_samples_before_the_cut(write, layout):
    perf = Perf()
    size = len(perf.sample(1))
    data = getattr(perf, layout)(b"".join(perf.sample(n + 1) for n in range(20)))
    start = data.index(perf.sample(1))
    for cut in [12, 50, start - 3, start + 3, start + 7 * size + 9, len(data) - 1]:
        result = weft("print", "--json", write(data[:cut]), status=3)
        assert result.stdout.count("\n") == min(20, max(0, cut - start) // size)
        assert re.search("cut short|missing", result.stderr)


def test_a_killed_recorder_and_a_damaged_stretch(write):
    perf = Perf()
    samples = [perf.sample(n + 1) for n in range(20)]
    data = bytearray(perf.file(b"".join(samples)))
    unfinished = data[:48] + bytes(8) + data[56:data.index(samples[-1]) + len(samples[-1])]
    assert len(events(write(unfinished), status=3)) == 20
    at = data.index(samples[5])
    data[at:at + 100] = b"\xff" * 100
    assert [event["ts"] for event in events(write(data), status=3)] == [*range(1, 6), *range(8, 21)]


def test_declared_sizes_are_not_believed(write):
    perf = Perf()
    data = perf.file(perf.sample(1))
    for offset in (16, 32, 48, 120 + 128 + 8, len(data) - 20):
        huge = data[:offset] + perf.pack("Q", 2**62) + data[offset + 8:]
        weft("info", write(huge), status=3)
    weft("info", write(perf.pipe(perf.record(66, perf.pack("II", 2**32 - 8, 0)))), status=3)


def test_unsupported_variants_are_named(write, tmp_path):
    perf = Perf()
    assert "version 1" in weft("info", write(b"PERFFILE" + bytes(200)), status=1).stderr
    hardware = perf.record(made.AUXTRACE, perf.pack("5Q", 16, 0, 0, 0, 0)) + b"\xff" * 16
    assert "hardware trace" in weft("info", write(perf.file(hardware)), status=1).stderr
    result = weft("info", "--json", write(perf.file(hardware + perf.sample(1))))
    assert "hardware trace" in result.stderr and json.loads(result.stdout)["events"] == 1
    run("perf", "stat", "record", "-e", "task-clock", "-o", tmp_path / "counts", "true")
    assert "perf stat" in weft("info", tmp_path / "counts", status=1).stderr


def test_ctf_written_by_perf(perf_record, worker, tmp_path):
    path = perf_record(["-g", "--sample-cpu", *CLOCK], worker)
    folder = tmp_path / "ctf"
    command = ["perf", "data", "convert", "-i", path, "--to-ctf", folder]
    if subprocess.run(command, capture_output=True).returncode or not os.path.isdir(folder):
        pytest.skip("this perf was built without CTF")
    assert_same_events(events(folder), babeltrace(folder)[0])
    assert json.loads(weft("report", "--json", folder).stdout)["samples"] == len(events(path))
