"""weft record --ring and --rotate."""

import signal
import subprocess
import sys
import time

import pytest
from app_support import STATIC
from harness import WEFT, events, info, named, wait_until, weft

KIB = 1024
SERVE_AND_ASK = """
import http.client, http.server, threading, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2 * ("slow" in self.path))
        self.send_response(200 if "slow" in self.path else 500)
        self.send_header("Content-Length", "0")
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for path in ("/slow/7", "/broken"):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", path)
    connection.getresponse().read()
"""


class Flight:
    """Records tests/programs/flight/busy.c."""

    def __init__(self, spawn, busy, trace, *options):
        self.trace = trace
        self.recorder = spawn(
            WEFT, "record", "-o", trace, "--only", "syscalls,app", "--data", 128, "--block",
            *options, "--", busy, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, bufsize=0,
        )

    def do(self, letters):
        for letter in letters:
            self.recorder.stdin.write(letter.encode())
            assert self.recorder.stdout.read(1) == b"."

    def part(self, number):
        return self.trace.with_name(f"trace-{number:03}.weft")

    def await_part(self, number):
        wait_until(self.part(number).exists, "a snapshot")
        return self.part(number)

    def snapshot(self, number):
        self.recorder.send_signal(signal.SIGUSR1)
        return self.await_part(number)

    def finish(self, last=b"", status=0):
        messages = self.recorder.communicate(last, timeout=60)[1].decode()
        assert self.recorder.returncode == status, messages
        return messages

    def files(self):
        return sorted(path.name for path in self.trace.parent.iterdir())


@pytest.fixture
def fly(spawn, program, trace):
    return lambda *options: Flight(spawn, program("flight/busy.c", *STATIC), trace, *options)


def serials(all_events):
    return [event["fields"]["serial"] for event in named(all_events, "test:request:begin")]


def reason(trace):
    return info(trace)["attributes"]["snapshot"]


def test_a_snapshot_stands_alone_after_a_hundred_wraps(fly):
    flight = fly("--ring", "128K", "--stacks", "write")
    rounds = 100 * 128 * KIB // (250 * 128)
    for _ in range(rounds):
        flight.do("w")
        time.sleep(0.004)  # so that the rings keep up
    snapshot = flight.snapshot(1)
    flight.do("w")
    flight.finish()

    kept = events(snapshot)
    numbers = serials(kept)
    assert numbers[0] > 0.8 * rounds * 250 and numbers[-1] == rounds * 250 - 1
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    writes = [e for e in named(kept, "syscall_entry_write") if e["fields"]["count"] == 128]
    assert {(e["comm"], *e["files"].values()) for e in writes} == {("named-once", "/dev/zero")}
    assert all("write_noise" in [frame["function"] for frame in e["stack"]] for e in writes)
    listed = [e for e in named(kept, "statedump:bin_info") if e["ts"] >= writes[-1]["ts"]]
    assert any(e["fields"]["path"].endswith("/busy") for e in listed)
    facts = info(snapshot)
    assert facts["complete"] and 0 <= kept[0]["ts"] - facts["start"] < 10**9
    assert (reason(snapshot), reason(flight.trace)) == ("SIGUSR1", "the end")
    assert serials(events(flight.trace))[-1] == numbers[-1] + 250


def test_the_ring_bounds_the_snapshot(fly):
    flight = fly("--ring", "3M")
    flight.do("w" * 150)
    flight.finish()
    assert 1500 * KIB < flight.trace.stat().st_size < 3100 * KIB


@pytest.mark.parametrize("trigger", ["test:slow if dur > 50ms", "clock_nanosleep if dur > 50ms"])
def test_a_trigger_keeps_what_came_before_and_after(fly, trigger):
    flight = fly("--ring", "8M", "--trigger", trigger, "--after-trigger", "1h")
    flight.do("wsw")
    assert flight.files() == []
    first = flight.snapshot(1)  # hastens the one that is pending
    assert reason(first) == trigger and serials(events(first)) == list(range(500))
    flight.do("s")
    flight.finish()
    assert len(named(events(flight.part(2)), "test:slow")) == 2
    assert flight.files() == ["trace-001.weft", "trace-002.weft", "trace.weft"]


@pytest.mark.parametrize("trigger, fires", [
    ("GET /slow/* if dur > 150ms", True), ("GET /slow/* if failed", False),
    ('"* /broken" if failed && role == server', True), ('request if status == "404"', False),
])
def test_a_request_is_a_trigger_by_its_name(trace, trigger, fires):
    messages = weft("record", "-o", trace, "--ring", "1M", "--only", "requests", "--trigger",
                    trigger, "--", sys.executable, "-c", SERVE_AND_ASK).stderr
    assert len(named(events(trace), "request")) == 4
    assert trace.with_name("trace-001.weft").exists() == fires, messages


def test_a_trigger_has_a_call_s_arguments_and_a_function_s_return(program, tmp_path):
    busy = program("flight/busy.c", *STATIC)
    triggers = {
        'openat if filename == "/dev/zero" && ret > 0 && dur > 0': True,
        'openat if filename == "/dev/null" && ret > 0': False,
        "write_noise if dur > 0": True,
    }
    for number, (trigger, fires) in enumerate(triggers.items()):
        weft("record", "-o", f"{number}.weft", "--ring", "1M", "--only", "syscalls", "--probe",
             f"{busy}:write_noise%return", "--trigger", trigger, "--", busy, input="w",
             cwd=tmp_path)
        assert (tmp_path / f"{number}-001.weft").exists() == fires


def test_a_full_disk_gets_the_latest_of_the_ring(program, tmp_path):
    script = """mount -t tmpfs -o size=2m small . && cd "$PWD" &&
        "$0" record --ring 8M --block --only syscalls,app --data 128 -- "$1" >/dev/null &&
        cat trace.weft"""
    result = subprocess.run(["unshare", "-m", "sh", "-c", script, WEFT,
                             program("flight/busy.c", *STATIC)],
                            input=b"w" * 100, capture_output=True, cwd=tmp_path, timeout=120)
    assert result.returncode == 0 and b"room for only the latest" in result.stderr, result.stderr
    (tmp_path / "kept.weft").write_bytes(result.stdout)
    numbers = serials(events(tmp_path / "kept.weft", "--where", "event == 'test:request:begin'"))
    assert numbers[0] > 0 and numbers[-1] == 100 * 250 - 1


def test_a_busy_target_does_not_push_the_trigger_out(fly):
    flight = fly("--ring", "128K", "--trigger", "test:slow", "--after-trigger", "1h")
    flight.do("s" + "w" * 40)
    assert named(events(flight.await_part(1)), "test:slow")
    flight.finish()


def test_max_snapshots_bounds_the_disk(fly, trace):
    earlier = trace.with_name("trace-007.weft")
    earlier.write_text("from an earlier recording")
    flight = fly("--ring", "1M", "--trigger", "test:slow", "--after-trigger", "0",
                 "--max-snapshots", 2)
    for number in (8, 9):
        flight.do("s")
        flight.await_part(number)
    flight.do("sss")
    flight.snapshot(10)
    assert "3 more triggers made no snapshot" in flight.finish()
    assert flight.files() == ["trace-007.weft", "trace-009.weft", "trace-010.weft", "trace.weft"]
    assert earlier.read_text() == "from an earlier recording"


def test_a_crash_is_saved(fly):
    flight = fly("--ring", "1M", "--after-trigger", "200ms")
    flight.do("wc")
    assert reason(flight.await_part(1)).endswith("died of SIGABRT")
    flight.do("w")
    flight.finish(b"k", status=128 + signal.SIGABRT)
    assert reason(flight.trace).endswith("died of SIGABRT")
    assert serials(events(flight.trace)) == list(range(500))


def test_a_snapshot_that_cannot_be_written_does_not_end_the_recording(fly):
    flight = fly("--ring", "1M")
    flight.do("w")
    flight.part(1).mkdir()
    flight.recorder.send_signal(signal.SIGUSR1)
    assert b"keeping the latest" in flight.recorder.stderr.readline()
    assert b"no snapshot for 'SIGUSR1'" in flight.recorder.stderr.readline()
    flight.do("w")
    flight.finish()
    assert serials(events(flight.trace)) == list(range(500))


@pytest.mark.parametrize("keep", [None, 2])
def test_rotated_files_are_whole_and_follow_on(fly, keep):
    flight = fly("--rotate", "2M", *(["--keep", keep] if keep else []))
    flight.do("w" * 200)
    flight.finish()
    parts = [flight.trace.with_name(name) for name in flight.files()]
    assert len(parts) == keep if keep else len(parts) > 2
    assert all(part.stat().st_size <= 2048 * KIB and info(part)["complete"] for part in parts)
    wanted = ("--where", "event == 'test:request:begin'")
    numbers = [number for part in parts for number in serials(events(part, *wanted))]
    assert numbers == list(range(numbers[0] if keep else 0, 200 * 250))


@pytest.mark.parametrize("options, words", [
    (["--trigger", "a:b"], "--ring 64M"),
    (["--keep", "2"], "--rotate 100M"),
    (["--ring", "1M", "--rotate", "1M"], "only one of"),
    (["--ring", "0"], "too small"),
    (["--ring", "1M", "-o", "-"], "no file's name"),
    (["--ring", "1M", "--trigger", "a:b when x"], "expected 'if'"),
    (["--ring", "1M", "--trigger", "a:b if x >"], "--trigger"),
])
def test_mistakes_show_before_the_command_runs(options, words, tmp_path):
    assert words in weft("record", *options, "--", "touch", "ran", status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_trigger_that_cannot_fire_is_reported(fly):
    flight = fly("--ring", "1M", "--trigger", "test:slow if lenght > 1", "--trigger", "test:never")
    flight.do("s")
    messages = flight.finish(status=2)
    assert "lenght" in messages and "dur" in messages and "called 'test:never'" in messages
    assert named(events(flight.trace), "test:slow")
