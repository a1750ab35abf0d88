"""Whatever the program or the recorder does, the program is unharmed and its events are true."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from app_support import INCLUDE, ONLY_APP, SHARED, STATIC, Host, field, freeze, lost, stop, ticks
from app_support import host_fixture  # noqa: F401
from harness import PROGRAMS, ROOT, WEFT, events, info, named, wait_until, weft

SMALL = ("--buffer", "256K")


@pytest.mark.parametrize("library", [STATIC, SHARED], ids=["static", "shared"])
def test_from_constructors_to_destructors(program, record, library):
    recorded = record(*ONLY_APP, "--", program("app/host.c", *library), "fire=1")
    names = [event["event"] for event in recorded if ":" in event["event"]]
    assert names == ["life:constructor", "host:tick", "life:destructor"]


@pytest.mark.parametrize("step", ["forks", "clones", "execs"])
def test_children_speak_for_themselves(host, record, step):
    recorded = named(record(*ONLY_APP, "--", host, "fire=2", f"{step}=3", "fire=1"), "host:tick")
    parent, child = recorded[0]["pid"], recorded[2]["pid"]
    assert parent != child
    assert [event["pid"] for event in recorded] == [parent] * 2 + [child] * 3 + [parent]
    assert all(event["tid"] == event["fields"]["own_tid"] for event in recorded)


def test_a_daemon_that_closes_every_descriptor(host, record):
    steps = ["fire=1", "closes=0", "daemonises", "fire=1", "closes=0", "threads=10", "forks=1"]
    assert sorted(ticks(record(*ONLY_APP, "--", host, *steps))) == list(range(13))


def test_events_in_signal_handlers(host, trace):
    output = weft("record", "-o", trace, *ONLY_APP, "--block", "--", host, "signals=300").stdout
    fired, handled = map(int, output.split())
    facts = info(trace)
    assert (facts["counts"]["host:tick"], facts["lost"]) == (fired, 0)
    inner = events(trace, "--where", 'event == "host:handler"')
    expected = [{"number": number, "name": "timer"} for number in range(handled)]
    assert [event["fields"] for event in inner] == expected


def test_a_long_jump_out_of_an_event(host, trace):
    result = weft("record", "-o", trace, *ONLY_APP, "--block", "--", host, "jumps=300", "spans=1")
    fired, handled = map(int, result.stdout.split())
    facts = info(trace)
    counts = facts["counts"]
    assert (counts["host:handler"], counts["host:span"], facts["lost"]) == (handled, 1, 0)
    assert fired - handled <= counts["host:tick"] <= fired


@pytest.mark.parametrize("library", [STATIC, SHARED], ids=["static", "shared"])
def test_plugins_come_and_go_beside_another_copy_of_the_library(program, host, record, library):
    def plugin(value):
        return str(program("app/plugin.c", "-shared", "-fPIC", f"-DVARIANT={value}", *library))

    environment = {**os.environ, "EVEN_PLUGIN": plugin("0.5"), "ODD_PLUGIN": plugin('"odd"')}
    steps = ["plugins=40", "threads=10", "forks=1"]
    recorded = record(*ONLY_APP, "--", host, *steps, env=environment)
    assert field(recorded, "plugin:call", "number") == list(range(40))
    assert field(recorded, "plugin:variant", "variant") == [0.5, "odd"] * 20
    assert (len(named(recorded, "plugin:loaded")), len(ticks(recorded))) == (40, 11)


def test_thousands_of_threads_share_a_few_rings(host, spawn, trace):
    running = Host(spawn, WEFT, "record", "-o", trace, *ONLY_APP, "--", host)
    running.do("threads=3000")
    assert running.resident() < 4 << 20
    running.process.stdin.close()
    assert running.process.wait() == 0
    recorded = named(events(trace), "host:tick")
    assert sorted(ticks(recorded)) == list(range(3000))
    assert all(event["tid"] == event["fields"]["own_tid"] for event in recorded)


@pytest.mark.slow
def test_living_threads_beyond_the_rings_lose_nothing(host, record):
    count = 9000  # past the rings, and past the library's table of threads
    recorded = record(*ONLY_APP, "--", host, f"crowds={count}")
    fired = named(recorded, "host:tick")
    assert (len(fired), lost(recorded)) == (2 * count, 0)
    assert all(event["tid"] == event["fields"]["own_tid"] for event in fired)
    assert len({event["tid"] for event in fired}) == count


@pytest.mark.slow
def test_pages_are_allocated_ahead_of_a_backlog_only(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, "-p", running.pid)

    def allocated():
        maps = Path(f"/proc/{running.pid}/map_files").iterdir()
        return max(path.stat().st_blocks * 512 for path in maps if "memfd:" in os.readlink(path))

    running.do("fire=100")
    freeze(recorder)
    assert 0 < allocated() < 1 << 20
    running.do("fire=50000")
    backlog = allocated()
    recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: allocated() > backlog * 3 // 2, "pages beyond the backlog")
    freeze(recorder)
    running.do("fire=100000")
    recorder.send_signal(signal.SIGCONT)
    assert ticks(stop(recorder, trace)) == list(range(150100))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_events_outlive_the_program(host, record, number):
    steps = ["fire=1000", f"raises={number}"]
    assert ticks(record(*ONLY_APP, "--", host, *steps, status=128 + number)) == list(range(1000))


def test_events_outlive_a_program_that_the_recorder_never_saw_alive(host, spawn, trace):
    script = f"echo 0 0; read line; {host} fire=5 forks=2 raises=9; echo 0 0"
    recorder = spawn(WEFT, "record", "-o", trace, *ONLY_APP, "--", "sh", "-c", script,
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # fmt: skip
    recorder.stdout.readline()
    freeze(recorder)
    recorder.stdin.close()
    recorder.stdout.readline()
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait() == 0
    assert ticks(events(trace)) == list(range(7))


@pytest.mark.parametrize(
    "setting",
    [
        "mount -t tmpfs -o size=4k none /dev/shm; cat /dev/zero >/dev/shm/fill",
        "ulimit -f 2000",
        "ulimit -v 60000",
    ],
    ids=["full /dev/shm", "file size limit", "address space limit"],
)
def test_shortages(host, record, setting):
    script = f"{setting}; exec {host} fire=5000"
    assert ticks(record(*ONLY_APP, "--", "unshare", "-m", "sh", "-c", script)) == list(range(5000))


def test_a_program_that_can_have_no_region_is_named(host, trace):
    script = f"ulimit -f 0; exec {host} fire=1"
    result = weft("record", "-o", trace, *ONLY_APP, "--", "sh", "-c", script)
    assert "could not set up shared memory: File too large" in result.stderr


def test_events_without_a_descriptor_to_join_with_are_counted(host, record):
    recorded = record(*ONLY_APP, "--", host, "starves=7")
    assert lost(recorded) >= 7
    assert ticks(recorded) == list(range(lost(recorded), 57)) != []


def test_a_host_that_locks_its_memory_stays_small(host, spawn, start_recording):
    running = Host(spawn, host)
    running.do("locks")
    start_recording(*ONLY_APP, "-p", running.pid)
    assert running.do("fire=1") == 1
    assert 0 < running.resident() < 1 << 20


def test_a_full_ring_drops_and_counts_at_the_place(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, *SMALL, "-p", running.pid)
    running.do("begin=1")
    for _ in range(2):
        freeze(recorder)
        running.do("fire=20000")
        recorder.send_signal(signal.SIGCONT)
        running.do("sleeps=100")
        running.do("fire=10")
    running.do("end=1")
    recorded = stop(recorder, trace)
    expected = 0
    for event in named(recorded, "host:tick", "lost"):
        assert event["tid"] == running.pid
        assert event["fields"].get("number", expected) == expected
        expected += event["fields"].get("count", 1)
    assert expected == 40020 and lost(recorded) > 20000
    assert field(recorded, "host:job", "dur") == [None]


def test_block_waits_for_room(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, *SMALL, "--block", "-p", running.pid)
    freeze(recorder)
    running.start("fire=30000")
    # Until it has waited for long enough to wonder whether the recorder is alive.
    status = Path(f"/proc/{running.pid}/status")
    sleeps = re.compile(r"\nvoluntary_ctxt_switches:\s*(\d+)")
    wait_until(lambda: int(sleeps.search(status.read_text())[1]) > 250, "a long wait")
    recorder.send_signal(signal.SIGCONT)
    assert running.finish() == 30000
    assert ticks(stop(recorder, trace)) == list(range(30000))


@pytest.mark.parametrize("options", [[], ["--block"]], ids=["drop", "block"])
def test_events_go_off_when_the_recorder_is_killed(host, spawn, start_recording, trace, options):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, *SMALL, *options, "-p", running.pid)
    assert running.do("fire=10") == 10
    recorder.kill()
    wait_until(lambda: running.do("fire=20000") == running.do("fire=1"), "events to go off")
    assert running.resident() < 64 << 10
    recorder.wait()  # until then the name is taken
    trace.unlink()
    recorder = start_recording(*ONLY_APP, "-p", running.pid)
    last = running.do("fire=1")
    assert ticks(stop(recorder, trace)) == [last - 1]


def test_without_a_recorder_nothing_is_waited_for_written_or_kept(host, spawn, tmp_path):
    # In a network namespace of its own, where no other test's recorder listens.
    log = tmp_path / "calls"
    subprocess.run(["unshare", "-n", "strace", "-f", "-o", log, host, "fire=1000"], check=True)
    calls = log.read_text()
    assert not re.search("poll|sleep|clone|O_CREAT|sigaction|mkdir", calls.replace(str(host), ""))
    assert len(calls.splitlines()) < 80
    assert sorted(os.listdir(f"/proc/{Host(spawn, host).pid}/fd")) == ["0", "1", "2"]


def test_there_is_no_system_call_for_each_event(host, trace):
    weft("record", "-o", trace, "--only", "app,syscalls", "--", host, "fire=100000")
    counts = info(trace)["counts"]
    assert counts["host:tick"] == 100000
    assert sum(count for name, count in counts.items() if name.startswith("syscall_entry")) < 1000


def test_scribbling_damages_only_the_scribbler(host, trace):
    script = f"""
        for seed in $(seq 0 11); do
            {host} fire=3000 text=9000 spans=1 scribbles=$seed fire=3000 sleeps=50 &
            scribblers="$scribblers $!"
        done
        {host} calls=1000
        for scribbler in $scribblers; do wait $scribbler || exit; done
    """
    result = weft("record", "-o", trace, *ONLY_APP, "--", "bash", "-c", script)
    assert "overwrote the memory" in result.stderr
    assert info(trace)["counts"]["host:after"] == 1000
    reasons = field(events(trace, "--where", 'event == "lost"'), "lost", "reason")
    assert any("damaged" in reason for reason in reasons)


def test_a_program_is_heard_again_after_scribbling(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, "-p", running.pid, stderr=subprocess.PIPE)
    running.do("fire=1")
    running.do("scribbles=0")
    assert b"overwrote" in recorder.stderr.readline()
    running.do("fire=3")
    assert ticks(stop(recorder, trace))[-2:] == [2, 3]


def test_a_program_from_the_first_release_is_understood(program, record):
    (event,) = named(record(*ONLY_APP, "--", program("app/impostor.c"), "honest"), "old:event")
    assert event["fields"] == {"number": -42, "text": "hello"}
    assert event["attributes"].items() >= {"file": "old.c", "line": 12, "level": "warning"}.items()


@pytest.mark.parametrize("lie", ["unsealed", "size", "offset", "key"])
def test_a_false_region_is_refused(program, trace, lie):
    result = weft("record", "-o", trace, *ONLY_APP, "--", program("app/impostor.c"), lie)
    assert not named(events(trace), "old:event")
    assert lie == "key" or "not a sealed region" in result.stderr


def test_a_program_cannot_speak_as_another(program, record):
    script = f"{shlex.quote(str(program('app/impostor.c')))} tid $$; true"
    recorded = record(*ONLY_APP, "--", "sh", "-c", script)
    (event,) = named(recorded, "old:event")
    (impostor,) = field(recorded, "sched_process_fork", "child_pid")
    assert (event["pid"], event["tid"]) == (impostor, -1)


@pytest.fixture(scope="module")
def ring_race(tmp_path_factory):
    output = tmp_path_factory.mktemp("race") / "ring_race"
    source = ROOT / "src"
    files = [*source.glob("libweft-trace/*.c"), source / "record/sources/app/region.c"]
    files.append(source / "base/error.c")
    flags = ["-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", "-DWEFT_START_AT_FIRST_EVENT"]
    flags += [INCLUDE, f"-I{source}"]
    subprocess.run(["gcc", *flags, "-o", output, PROGRAMS / "app/ring_race.c", *files], check=True)
    return output


@pytest.mark.parametrize("control", [0, 1, 3], ids=["clock", "counter", "block"])
def test_rings_under_thread_sanitizer(ring_race, control):
    # Its shadow memory does not allow for all the addresses that newer kernels choose.
    command = ["setarch", "--addr-no-randomize", ring_race, str(control)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    read, dropped, fired = map(int, result.stdout.split())
    assert read + dropped == fired and read > 0
    assert not (control & 2 and dropped)
