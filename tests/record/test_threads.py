"""A recorder whose work is spread over threads writes the trace that one thread would."""

import json
import os
import signal
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from guest import LINUX_6_1, in_guests
from harness import BUILD, IS_SANITIZED, ROOT, events, info, named, wait_until, weft

FIRST_DESCRIPTOR, FIRST_OF_CHILD = 1000000, 2000000
TALKING = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
RING_SIZE = max((64 << 20) // os.cpu_count(), 8 << 20)


def with_threads(count):
    return {"env": os.environ | {"WEFT_THREADS": str(count), "TSAN_OPTIONS": "halt_on_error=1"}}


def thread_names(pid):
    return Counter(path.read_text().strip() for path in Path(f"/proc/{pid}/task").glob("*/comm"))


def request_name(thread, turn):
    return "GET /{}/{}{}".format(*(chr(ord("g") + n % 20) for n in (thread, turn // 20, turn)))


def check_crowd(trace, threads, turns):
    """Holds the trace to what crowd.c does."""
    found = events(trace)
    assert "ring full" not in [event["fields"]["reason"] for event in named(found, "lost")]
    times = [event["ts"] for event in found]
    assert times == sorted(times)

    closes = defaultdict(list)
    for event in named(found, "syscall_entry_close"):
        if event["fields"]["fd"] >= FIRST_DESCRIPTOR:
            closes[event["tid"]].append((event["comm"], event["fields"]["fd"]))
    assert sorted(closes.values()) == sorted(
        [[(f"{thread}.{turn}", FIRST_DESCRIPTOR + turn) for turn in range(turns)]
         for thread in range(threads)]
        + [[("crowd", FIRST_OF_CHILD + turn)] for turn in range(0, turns, 16)] * threads)

    reads = [event for event in named(found, "syscall_entry_read") if event["fields"]["count"] == 7]
    assert [list(event["files"].values()) for event in reads] == [["/dev/zero"]] * threads * turns

    requests = named(found, "request")
    assert Counter((e["fields"]["role"], e["fields"]["name"]) for e in requests) == Counter(
        (role, request_name(thread, turn))
        for role in ("client", "server") for thread in range(threads) for turn in range(turns))
    for event in requests:
        if event["fields"]["role"] == "client":
            assert event["fields"]["name"] == request_name(*map(int, event["comm"].split(".")))
    return found


def comparable(trace):
    """Kernel programs come and go, and with them what is known of a stack's innermost frames."""
    found = events(trace)
    for event in found:
        if stack := event.get("stack"):
            kernel = sum(frame["module"] == "[kernel]" for frame in stack)
            event["stack"] = [frame["address"] for frame in stack[:kernel][-1:]] + stack[kernel:]
    return found


def check_same(one, other):
    expected, found = comparable(one), comparable(other)
    for place, pair in enumerate(zip(expected, found)):
        assert pair[0] == pair[1], f"event {place}"
    assert len(found) == len(expected)


def compare_feedings(build, crowd, spawn, folder, threads, turns):
    target = spawn(crowd, threads, turns, **TALKING)
    assert target.stdout.readline() == "ready\n"
    pipes = target.stdin.fileno(), target.stdout.fileno()
    rings = [build / "bench" / "rings"]
    subprocess.run([*rings, "capture", folder / "rings", str(target.pid), str(RING_SIZE),
                    "echo; read done"], stdin=pipes[1], stdout=pipes[0], check=True, timeout=120)
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target")

    def feed(manner, count):
        trace = folder / f"{manner}-{count}.weft"
        result = subprocess.run([*rings, manner, folder / "rings", str(target.pid), "16", trace],
                                capture_output=True, text=True, timeout=300, **with_threads(count))
        assert result.returncode == 0, result.stderr
        assert bool(json.loads(result.stdout)["spread_rounds"]) == (count > 1)
        return trace

    one = feed("plain", 1)
    check_crowd(one, threads, turns)
    check_same(one, feed("varying", 7))
    return one, feed


def test_the_same_rings_give_the_same_trace(program, spawn, tmp_path):
    compare_feedings(BUILD, program("record/crowd.c"), spawn, tmp_path, 6, 24)


def test_a_recording_has_every_event_with_its_name_and_its_stack(program, trace):
    weft("record", "-o", trace, "--stacks", "close", "--", program("record/crowd.c"), 4, 32,
         input="\n", **with_threads(3))
    for event in named(check_crowd(trace, 4, 32), "syscall_entry_close"):
        if event["fields"]["fd"] >= FIRST_DESCRIPTOR:
            caller = "main" if event["fields"]["fd"] >= FIRST_OF_CHILD else "take_turns"
            assert caller in [frame["function"] for frame in event["stack"]]


@pytest.mark.parametrize("trigger", [
    f"close if fd == {FIRST_DESCRIPTOR + 5} && ret < 0", request_name(1, 5),
])
def test_a_trigger_sees_what_other_threads_decode(program, trace, trigger):
    weft("record", "-o", trace, "--only", "syscalls,requests", "--ring", "4M", "--trigger", trigger,
         "--", program("record/crowd.c"), 2, 8, input="\n", **with_threads(3))
    assert info(trace.with_name("trace-001.weft"))["attributes"]["snapshot"] == trigger
    check_crowd(trace, 2, 8)


def test_every_loss_is_counted_at_its_place(program, spawn, start_recording, trace):
    count, cpu = 20000, min(os.sched_getaffinity(0))
    target = spawn("taskset", "-c", cpu, program("record/calls.c"), count, 1, env={"WAIT": "1"},
                   **TALKING)
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "the target")
    recorder = start_recording("--only", "syscalls", "-s", "close", "--buffer", "128K",
                               "-p", target.pid, **with_threads(2))
    wait_until(lambda: thread_names(recorder.pid)["weft-encode"] == 2, "the recorder's threads")
    recorder.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in Path(f"/proc/{recorder.pid}/status").read_text(), "a stop")
    target.communicate("\n")
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(60) == 0

    so_far = 0
    for event in named(events(trace), "syscall_entry_close", "syscall_exit_close", "lost"):
        if event["event"] == "syscall_entry_close":
            assert so_far == 2 * (event["fields"]["fd"] - FIRST_DESCRIPTOR)
        so_far += event["fields"].get("count", 1)
    assert info(trace)["lost"] and so_far == 2 * count


def test_a_count_of_threads_that_makes_no_sense_is_refused(trace):
    result = weft("record", "-o", trace, "--only", "none", "--", "true", status=None,
                  **with_threads("many"))
    assert result.returncode and "WEFT_THREADS" in result.stderr and not trace.exists()


def run_on_sixteen_cpus(guest, script, folder, trace):
    programs = [guest.compile("record/crowd.c", folder), BUILD / "bench" / "rings"]
    result = guest.run(f"ifconfig lo up\n{script}", folder, programs, cpus=16, memory=3072,
                       timeout=900)
    found = check_crowd(result.folder / trace, 16, 8)
    assert {event["cpu"] for event in named(found, "syscall_entry_close")} == set(range(16))
    return result.folder


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_a_recording_on_sixteen_cpus(guest, tmp_path):
    script = """echo | WEFT_THREADS=5 weft record -o live.weft --buffer 2M -F 19 \\
        --without counters -- /usr/bin/crowd 16 8"""
    run_on_sixteen_cpus(guest, script, tmp_path, "live.weft")


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_the_rings_of_sixteen_cpus_give_the_same_trace(guest, tmp_path):
    script = f"""
        export RINGS_FREQUENCY=19
        mkfifo /in /out
        /usr/bin/crowd 16 8 </in >/out &
        exec 3>/in 4</out
        read ready <&4
        rings capture /rings $! {4 << 20} 'echo >&3; read done <&4'
        until grep -q pipe /proc/$!/wchan; do :; done
        WEFT_THREADS=1 rings plain /rings $! 16 one.weft
        WEFT_THREADS=7 rings plain /rings $! 16 many.weft >many.json"""
    folder = run_on_sixteen_cpus(guest, script, tmp_path, "one.weft")
    threads = Counter(name for name, _ in json.loads((folder / "many.json").read_text())["threads"])
    assert threads["weft-decode"] == threads["weft-encode"] == 7
    check_same(folder / "one.weft", folder / "many.weft")


@pytest.mark.slow
@pytest.mark.skipif(IS_SANITIZED, reason="it makes a build of its own")
def test_thread_sanitizer_finds_no_race(program, spawn, tmp_path):
    build, crowd = ROOT / "build-tsan", program("record/crowd.c")
    if not (build / "build.ninja").exists():
        subprocess.run(["meson", "setup", build, ROOT, "-Db_sanitize=thread", "-Doptimization=1",
                        "-Dc_args=-g1"], check=True)
    subprocess.run(["ninja", "-C", build, "weft", "bench/rings"], check=True)
    assert b"__tsan_init" in (build / "weft").read_bytes()
    one, feed = compare_feedings(build, crowd, spawn, tmp_path, 8, 64)
    check_same(one, feed("plain", 5))
    feed("copies", 5)

    trace = tmp_path / "live.weft"
    result = subprocess.run(
        [build / "weft", "record", "-o", trace, "--stacks", "close", "-e", "sched:sched_switch",
         "--ring", "16M", "--trigger", request_name(1, 5), "--after-trigger", "10ms",
         "--", crowd, "8", "64"],
        input="\n", capture_output=True, text=True, timeout=300, **with_threads(4))
    assert result.returncode == 0 and "ThreadSanitizer" not in result.stderr, result.stderr
    assert (tmp_path / "live-001.weft").exists()
    check_crowd(trace, 8, 64)
