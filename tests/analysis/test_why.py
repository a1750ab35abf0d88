"""weft why on planted faults: the cause must be the planted one."""

import json
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from app_support import STATIC
from export_support import RUNNABLE, SLEEPING, UNINTERRUPTIBLE, planted_fixture  # noqa: F401
from harness import BUILD, WEFT, events, info, named, wait_until, weft
from why_answers import functions, own_cause, why

STALL = 150_000_000


@pytest.fixture(scope="module")
def faults(program):
    return program("why/faults.c", "-fno-optimize-sibling-calls", *STATIC)


@pytest.fixture
def plant(faults, trace, tmp_path):
    def run(*arguments, options=()):
        weft("record", "-o", trace, "--without", "counters", *options, "--", faults, *arguments,
             cwd=tmp_path)
        return why(trace)

    return run


@pytest.mark.parametrize("kind, comm, state, function, words", [
    ("convoy", "culprit", "timer", "planted_sleep", "waiting on table_lock, held by culprit"),
    ("two-locks", "culprit", "running", "planted_computation", "on queue_lock, held by culprit"),
    ("condition", "culprit", "timer", "planted_sleep", "waiting on queue_filled, waiting for"),
    ("false-alarms", "culprit", "timer", "planted_sleep", "waiting on queue_filled, waiting for"),
    ("pipe", "culprit", "timer", "planted_sleep", "in read(pipe:["),
    ("unix", "culprit", "timer", "planted_sleep", "in read(unix:"),
    ("server", "culprit", "timer", "planted_sleep", "waiting for a reply from culprit"),
    ("server epoll", "culprit", "timer", "planted_sleep", "in epoll_wait(tcp:127.0.0.1:"),
    ("server exit", "culprit", "timer", "planted_sleep", "in read(tcp:127.0.0.1:"),
    ("child", "culprit", "running", "planted_computation", "in wait4(), waiting for culprit"),
    ("sleep", "faults", "timer", "planted_sleep", "from planted_sleep() at faults.c:"),
    ("timeout", "faults", "timer", "planted_timeout", "until a timer ran out"),
    ("computation", "faults", "running", "planted_computation", "running in planted_computation()"),
])
def test_the_cause_is_the_planted_one(plant, trace, kind, comm, state, function, words):
    answer = plant(*kind.split())
    cause = own_cause(answer)
    assert (answer["span"], cause["comm"], cause["state"]) == ("test:request", comm, state)
    assert function in functions(cause)
    assert cause["dur"] > STALL / 2 > answer["median"]
    assert not [s for s in answer["shares"] if (s["comm"], s["state"]) == ("bystander", "timer")]
    assert words in cause["text"] and cause["text"] in " ".join(weft("why", trace).stdout.split())


def test_every_victim_of_a_convoy_is_led_to_the_holder(plant, trace):
    plant("convoy")
    victims = {e["tid"] for e in named(events(trace), "test:request") if e["comm"] == "victim"}
    wakers = {e["fields"].get("waker_comm") for e in named(events(trace), "wait")}
    assert len(victims) == 4 and "victim" in wakers
    for tid in victims:
        answer = why(trace, "--span", "request", "--where", f"tid == {tid}")
        cause = own_cause(answer)
        assert (answer["tid"], cause["comm"], cause["lock"]) == (tid, "culprit", "table_lock")


def test_a_cpu_hog_is_named_with_its_stack(plant):
    cause = plant("hog")["cause"]
    assert (cause["comm"], cause["state"]) == ("faults", "runnable")
    assert cause["cpu_holder"]["comm"] == "culprit"
    assert "planted_computation" in functions(cause["cpu_holder"])


@pytest.mark.parametrize("kind, state, function", [
    ("sync", "disk", "planted_sync"), ("faults", "page_fault", "planted_faults"),
])
def test_waits_for_the_disk(plant, trace, kind, state, function):
    """A fast disk's waits are shorter than the work around them, so only waits are compared."""
    plant(kind, options=("--wait-threshold", "1us"))
    shares = why(trace, "--span", "request")["shares"]
    first = next(share for share in shares if share["state"] not in ("running", "runnable"))
    assert first["state"] == state and function in functions(first)
    assert kind != "sync" or "in fsync(wal.dat) from planted_sync() at" in first["text"]


def test_an_untraced_server_is_a_network_peer(plant):
    with socket.create_server(("127.0.0.1", 0)) as server:
        def answer_late():
            with server.accept()[0] as connection:
                request = connection.recv(1)
                time.sleep(STALL / 1e9)
                connection.send(request)

        threading.Thread(target=answer_late, daemon=True).start()
        port = server.getsockname()[1]
        cause = own_cause(plant("untraced-server", port))
    assert (cause["comm"], cause["state"]) == ("faults", "network")
    assert f"the network peer 127.0.0.1:{port}" in cause["text"]


def test_it_says_where_the_path_leaves_the_traced_processes(faults, trace, spawn):
    recorder = spawn(WEFT, "record", "-o", trace, "--", faults, "untraced-pipe",
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    request = recorder.stdout.read(1)
    time.sleep(STALL / 1e9)
    recorder.stdin.write(request)
    assert recorder.wait(60) == 0
    answer = why(trace)
    assert answer["cause"]["state"] == "outside" and "is not traced" in answer["cause"]["text"]
    assert "leaves the traced processes" in answer["notes"][0]


def test_a_call_a_thread_and_a_pipe_give_the_same_cause(plant, trace):
    span = plant("pipe")
    start = info(trace)["start"]
    limits = ["--from", f"{span['ts'] - start}ns", "--to", f"{span['ts'] + span['dur'] - start}ns"]
    by_thread = why(trace, "--tid", span["tid"], *limits)
    assert by_thread["span"] is None and by_thread["segments"] == span["segments"]
    assert why(trace, "--span", "read")["cause"]["stack"] == span["cause"]["stack"]
    piped = weft("why", "--json", "-", input=trace.read_bytes(), text=False).stdout
    assert json.loads(piped) == span

    # A range that ends within the wait still has its waker.
    limits[3] = f"{span['cause']['ts'] + STALL // 2 - start}ns"
    assert why(trace, "--tid", span["tid"], *limits)["cause"]["comm"] == "culprit"


def test_a_lock_keeps_its_name_when_the_binary_is_gone(faults, trace, tmp_path):
    binary = shutil.copy(faults, tmp_path / "faults")
    weft("record", "-o", trace, "--", binary, "convoy")
    binary.unlink()
    assert why(trace)["cause"]["lock"] == "table_lock"


def test_a_stripped_lock_is_named_only_from_the_same_build(faults, trace, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "faults", faults], check=True)
    weft("record", "-o", trace, "--", tmp_path / "faults", "convoy")
    shutil.copy(WEFT, tmp_path / "faults")
    assert why(trace)["cause"]["lock"].startswith("0x")
    assert why(trace, "--debug-dir", faults.parent)["cause"]["lock"] == "table_lock"


def test_a_process_that_hangs_all_through_the_recording(faults, trace, spawn):
    process = spawn(faults, "hang")
    wait_until(lambda: "futex" in Path(f"/proc/{process.pid}/wchan").read_text(), "it to hang")
    weft("record", "-o", trace, "--without", "counters", "-d", "20ms", "-p", process.pid)
    answer = why(trace)
    cause = answer["cause"]
    assert (cause["state"], cause["lock"], answer["notes"]) == ("deadlock", "table_lock", [])
    assert [member["owner_tid"] for member in cause["cycle"]] == [process.pid]
    assert "in use_table() at faults.c:" in cause["text"]


def test_without_scheduler_events_it_does_not_guess(plant):
    answer = plant("pipe", options=("--only", "app,syscalls"))
    assert (answer["cause"]["state"], answer["cause"]["syscall"]) == ("unknown", "read")
    assert "no scheduler events" in answer["notes"][0]


def test_a_program_without_spans_is_explained_whole(trace):
    weft("record", "-o", trace, "--only", "sched,waits", "--", "sh", "-c", "sleep 0.3; true")
    answer = why(trace)
    assert answer["comm"] == "sh"
    assert next(s for s in answer["shares"] if s["state"] == "timer")["comm"] == "sleep"


def test_the_example_server_stalls_on_its_checkpoint(trace):
    weft("record", "-o", trace, "--", "nice", "-n", "-20", BUILD / "examples" / "shop", "0.6")
    shares = why(trace, "--span", "checkout", "--where", "dur > 20ms")["shares"]
    asleep = next(share for share in shares if share["state"] == "timer")
    assert (asleep["comm"], asleep["lock"]) == ("flusher", "table_lock")
    assert "from checkpoint() at shop.c:" in asleep["text"]


def test_mistakes_and_a_cut_trace(plant, trace):
    plant("sleep")
    assert "the trace has: test:request" in weft("why", "--span", "nope", trace, status=1).stderr
    assert "no thread 1 was traced" in weft("why", "--tid", 1, trace, status=1).stderr
    assert "the trace's end" in weft("why", "--tid", 1, "--from", "1h", trace, status=1).stderr
    weft("why", "--tid", 1, "--span", "request", trace, status=2)
    trace.write_bytes(trace.read_bytes()[:-10])
    assert why(trace, status=3)["cause"]["state"] == "timer"


def test_time_that_is_spread_over_many_files_is_one_cause(planted):
    planted.attach(1)
    planted.annotate(1, 1, "app:scan:begin", "begin")
    now = 1
    for number in range(3000):
        path, time = ("/big", 20_000_000) if number == 700 else (f"/small/{number}", 100_000)
        planted.add(now + 1, 1, "syscall_entry_openat", filename=path)
        planted.switch(now + 2, 1, UNINTERRUPTIBLE, 0)
        planted.wake(now + 2 + time, 0, 1)
        planted.switch(now := now + 2 + time, 0, RUNNABLE, 1)
        planted.add(now := now + 1, 1, "syscall_exit_openat", ret=3)
    planted.annotate(now, 1, "app:scan", "end", dur=now - 1)
    first, second = why(planted.write())["shares"][:2]
    assert "openat(many files)" in first["text"] and "file" not in first
    assert first["dur"] >= (2999 - 64) * 100_000
    assert (second["file"], second["dur"]) == ("/big", 20_000_000)


@pytest.mark.parametrize("places, expected", [(["save"], [5]), (["save", "audit"], [6, 2, 2])])
def test_short_waits_for_the_disk_join_the_long_ones_of_their_call(planted, places, expected):
    unit = 1_000_000
    planted.attach(1)
    planted.annotate(now := 1, 1, "app:job:begin", "begin")
    for place in places:
        planted.add(now := now + 1, 1, "syscall_entry_fsync")
        for length in (unit, 2 * unit, unit, unit):
            planted.switch(now := now + 1, 1, UNINTERRUPTIBLE, 0)
            planted.wake(now := now + length, 0, 1)
            planted.switch(now, 0, RUNNABLE, 1)
            if length > unit:
                planted.add(now, 1, "wait", stack=[place], duration=length, state=UNINTERRUPTIBLE)
        planted.add(now := now + 1, 1, "syscall_exit_fsync", ret=0)
    planted.annotate(now, 1, "app:job", "end", dur=now - 1)
    shares = [share for share in why(planted.write())["shares"] if share["state"] == "disk"]
    assert [share["dur"] / unit for share in shares] == expected
    assert {name for share in shares for name in functions(share)} == set(places)


def test_what_the_awaited_thread_was_serving_is_named(planted):
    planted.attach(1, 2)
    planted.add(10, 2, "syscall_entry_clock_nanosleep", cpu=1)
    planted.switch(11, 2, SLEEPING, 0, cpu=1)
    planted.add(20, 1, "syscall_entry_semop")
    planted.switch(21, 1, SLEEPING, 0)
    planted.wake(STALL, 0, 2, cpu=1)
    planted.switch(STALL + 1, 0, RUNNABLE, 2, cpu=1)
    planted.add(STALL + 2, 2, "syscall_exit_clock_nanosleep", ret=0, cpu=1)
    planted.wake(STALL + 3, 2, 1, cpu=1)
    planted.switch(STALL + 4, 0, RUNNABLE, 1)
    planted.add(STALL + 5, 1, "syscall_exit_semop", ret=0)
    planted.request(2, "GET /holder", 5, STALL + 6)
    planted.request(1, "GET /victim", 15, STALL + 7)
    cause = why(planted.write(), "--span", "GET /victim")["cause"]
    assert (cause["tid"], cause["state"]) == (2, "timer")
    assert cause["text"].endswith(", while it served GET /holder")
