"""How requests are captured: every call, every kind of socket, and the time that bytes arrived."""

import platform
import signal
import socket
import subprocess
import time
from collections import Counter

import pytest
from guest_jobs import guest_job, unpreempted_job
from harness import events, info, named, wait_until, weft
from real_servers import free_port, is_at_rest, serving
from users import each_back_end, nobody_fixture  # noqa: F401

FAMILIES = ["four", "six", "unix"]
TURNS = 300


def fields_of(recorded, event, role):
    return [each["fields"] for each in named(recorded, event) if each["fields"]["role"] == role]


def check_ways(trace, output, family, knows_arrivals=True, tells_arrivals_apart=True):
    recorded = events(trace)
    assert not named(recorded, "lost")
    said = {f"GET {path}": list(map(int, rest))
            for path, *rest in map(str.split, output.splitlines())}
    assert len(said) == 14
    wanted = Counter([*said, f"GET /{family}/shutdown", *[f"GET /{family}/threads"] * TURNS])
    again = f"GET /{family}/again"
    for role in ("server", "client"):
        found = fields_of(recorded, "request", role)
        assert Counter(each["name"] for each in found if each["name"] != again) == wanted
        for each in found:
            sizes = [each["request_bytes"], each["reply_bytes"]]
            assert each["name"] not in said or sizes == said[each["name"]][:2]
        assert [each["name"] for each in fields_of(recorded, "unanswered_request", role)] in (
            [f"GET /{family}/closed", f"GET /{family}/reset"],
            [f"GET /{family}/reset", f"GET /{family}/closed"])
    for each in fields_of(recorded, "request", "server"):
        if not knows_arrivals or (not tells_arrivals_apart and "later" in each["name"]):
            assert each["queued"] is None
        elif each["name"] in said:
            _, _, least_queued, most_queued, least, most = said[each["name"]]
            assert least_queued <= each["queued"] <= most_queued, each
            assert least <= each["dur"] <= most, each
    if knows_arrivals and family != "unix":
        (request,) = [each for each in named(recorded, "request")
                      if each["fields"]["name"] == again and each["fields"]["role"] == "client"]
        resent = [each for each in named(recorded, "tcp_retransmission")
                  if each["files"] == request["files"]]
        assert resent and request["ts"] - request["fields"]["dur"] < resent[0]["ts"] < request["ts"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_way_of_sending_and_receiving(user, family):
    ways = user.program("requests/ways.c", "-D_GNU_SOURCE")
    output = user.run("record", "--only", "requests", "--", ways, family).stdout
    check_ways(user.trace, output, family, knows_arrivals=user.is_root)


def test_the_syscalls_source_runs_the_programs_for_requests(program, trace):
    links = "cat /proc/$PPID/fdinfo/* 2>/dev/null | grep -c 'tp_name:.sys_e' >&2"
    result = weft("record", "-o", trace, "--only", "syscalls,requests", "-s", "accept", "--", "sh",
                  "-c", f'{links}; exec "$0" four', program("requests/ways.c", "-D_GNU_SOURCE"))
    check_ways(trace, result.stdout, "four")
    assert "2" in result.stderr.splitlines()


def check_stuck(trace):
    recorded = events(trace)
    assert not named(recorded, "request", "lost")
    assert len(fields_of(recorded, "unanswered_request", "client")) == 6
    served = fields_of(recorded, "unanswered_request", "server")
    assert Counter(each.get("name", each["protocol"]) for each in served) == {
        "GET /stuck": 2, "tcp": 2, "unix": 2}
    for each in served:
        assert each["request_bytes"] == len("GET /stuck HTTP/1.1\r\n\r\n") and each["dur"] > 100e6
        assert (each["queued"] == each["dur"]) == ("name" not in each)


def test_requests_that_wait_when_the_recording_ends(program, spawn, start_recording, trace):
    shell = spawn("sh", "-c", 'read go; exec "$0"', program("requests/stuck.c"),
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    recorder = start_recording("--only", "requests", "-p", shell.pid)
    shell.stdin.close()
    assert shell.stdout.readline() == b"stuck\n"
    time.sleep(0.1)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    check_stuck(trace)


@guest_job()
def kernels(guest, scratch):
    script = """
    ip link set lo up
    for family in four six unix; do
        unpreempted weft record -o $family.weft --only requests -- ways $family >$family.said
    done
    unpreempted weft record -o both.weft --only syscalls,requests -- ways four >both.said
    mkfifo go
    unpreempted sh -ec '
        sh -c "read go <go; exec stuck" >said &
        weft record -o stuck.weft --only requests -p $! &
        until [ -e stuck.weft ]; do sleep 0.1; done
        echo >go
        until [ -s said ]; do sleep 0.1; done
        sleep 0.2
        kill -TERM $!
        wait $!'
    uname -r >release
    """
    programs = [guest.compile(f"requests/{name}.c", scratch) for name in ("ways", "stuck")]
    return unpreempted_job(guest, scratch, script, programs)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_way_on_each_kernel(kernels, family):
    release = tuple(map(int, (kernels / "release").read_text().split(".")[:2]))
    check_ways(kernels / f"{family}.weft", (kernels / f"{family}.said").read_text(), family,
               tells_arrivals_apart=family != "unix" or release >= (6, 4))


def test_with_system_calls_on_each_kernel(kernels):
    check_ways(kernels / "both.weft", (kernels / "both.said").read_text(), "four")


def test_waiting_requests_on_each_kernel(kernels):
    check_stuck(kernels / "stuck.weft")


@pytest.mark.parametrize("listening, connecting", [
    ("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("::ffff:127.0.0.1", "127.0.0.1"),
])
def test_the_ends_of_an_old_connection_to_a_listener_with_no_backlog(
        spawn, start_recording, trace, listening, connecting):
    both = spawn("/usr/bin/python3", "-uc", """if True:
        import socket, sys
        listener = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
        listener.bind((sys.argv[1], 0))
        listener.listen(0)
        client = socket.create_connection((sys.argv[2], listener.getsockname()[1]))
        server = listener.accept()[0]
        print(client.fileno(), server.fileno())
        input()
        for _ in range(3):
            client.send(b"question")
            server.send(server.recv(99) * 2)
            client.recv(99)
    """, listening, connecting, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    descriptors = map(int, both.stdout.readline().split())
    recorder = start_recording("--only", "requests", "-p", both.pid)
    both.stdin.write(b"\n")
    assert recorder.wait() == 0
    for role, fd in zip(("client", "server"), descriptors):
        found = fields_of(events(trace), "request", role)
        assert found and {(each["fd"], each["request_bytes"], each["reply_bytes"])
                          for each in found} == {(fd, 8, 16)}


def test_io_uring_is_a_loss(program, trace):
    uring = program("requests/uring.c")
    if subprocess.run([uring]).returncode == 77:
        pytest.skip("this kernel has no io_uring")
    weft("record", "-o", trace, "--only", "requests", "--", uring)
    (loss,) = named(events(trace), "lost")
    assert "io_uring" in loss["fields"]["reason"] and info(trace)["uncounted_losses"] == 1


@pytest.mark.parametrize("way", ["range", "exec", "child", "copy"])
def test_a_close_that_no_call_shows_does_not_stretch_a_request(user, way):
    vanishing = user.program("requests/vanishing.c", "-D_GNU_SOURCE")
    recorded = user.record("--only", "requests", "--", vanishing, way)
    answered = fields_of(recorded, "request", "server")
    unanswered = fields_of(recorded, "unanswered_request", "server")
    losses = named(recorded, "lost")
    if way == "copy":
        assert [each["status"] for each in answered] == ["204"] and not unanswered + losses
    elif way == "child" and not user.is_root:
        # ptrace takes the parent's close for the end, which came before its sleep.
        (client,) = fields_of(recorded, "unanswered_request", "client")
        assert unanswered[0]["dur"] < client["dur"] - 300e6
    else:
        assert not answered + unanswered
        assert {each["fields"]["scope"] for each in losses} == {"requests"}


def test_a_request_that_a_child_holds_is_unanswered(spawn, start_recording, trace):
    server = spawn("/usr/bin/python3", "-uc", """if True:
        import os, socket, sys
        input()
        client, server = socket.socketpair()
        client.send(b"GET /held HTTP/1.1\\r\\n\\r\\n")
        server.recv(99)
        if os.fork():
            server.close()
            print("closed")
        sys.stdin.read()
    """, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    recorder = start_recording("--only", "requests", "-p", server.pid)
    server.stdin.write(b"\n")
    assert server.stdout.readline() == b"closed\n"
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    server.stdin.close()
    (request,) = fields_of(events(trace), "unanswered_request", "server")
    assert request["name"] == "GET /held"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for i386")
@pytest.mark.parametrize("way", ["WRITE", "SOCKETCALL"])
def test_a_32_bit_program_is_a_loss_if_it_uses_a_socket(user, way):
    narrow = user.program("requests/narrow.c", "-m32", "-nostdlib", "-static", "-fno-pie",
                          "-no-pie", f"-D{way}")
    assert not named(user.record("--only", "requests", "--", narrow), "lost")
    recorded = user.record("--only", "requests", "--", "/usr/bin/python3", "-c", """if True:
        import socket, subprocess, sys
        ends = socket.socketpair()
        subprocess.run(sys.argv[1], stdout=ends[0])
    """, narrow)
    (loss,) = named(recorded, "lost")
    assert "32-bit" in loss["fields"]["reason"]


def test_trace_shows_requests_only_if_asked(program):
    command = ["--", program("requests/ways.c", "-D_GNU_SOURCE"), "unix"]
    for options, count in (["-s", "accept"], 0), (["--only", "requests"], 2):
        result = weft("trace", *options, *command)
        assert (result.stdout + result.stderr).count('"GET /unix/splice"') == count


def test_requests_alone_do_not_bring_ptrace_in(nobody):
    nobody.run("record", "--without", "syscalls", "--", "true")
    attributes = info(nobody.trace)["attributes"]
    assert "ptrace" not in attributes["rootless"] and "requests" in attributes["left_out"]


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    with serving(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                 "--unixsocket", tmp_path / "socket", stdout=subprocess.DEVNULL) as server:
        yield server


def connect(redis, tmp_path, family):
    if family == "tcp":
        return socket.create_connection(("127.0.0.1", redis.port))
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(tmp_path / "socket"))
    return client


def command(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def finish(recorder, server):
    wait_until(lambda: is_at_rest(server.pid), "the server's last reply to return")
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_an_untraced_client_waits_on_an_old_connection(family, redis, start_recording, trace,
                                                       tmp_path):
    with connect(redis, tmp_path, family) as client:
        client.sendall(command(b"PING"))
        assert client.recv(99)
        recorder = start_recording("--only", "requests", "-p", redis.pid)
        redis.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        began = time.monotonic_ns()
        client.sendall(command(b"GET", b"key"))
        sent = time.monotonic_ns()
        time.sleep(0.05)
        woken = time.monotonic_ns()
        redis.send_signal(signal.SIGCONT)
        assert client.recv(99)
        ended = time.monotonic_ns()
        finish(recorder, redis)
    (request,) = fields_of(events(trace), "request", "server")
    assert request["name"] == "GET" and woken - sent <= request["queued"] <= ended - began


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_no_wrong_request_follows_lost_records(family, redis, start_recording, trace, tmp_path):
    """A reply's size and status tell which command it was for."""
    replies = {"PING": (7, False), "GET": (5, False), "INCR": (None, True)}
    commands = [command(b"PING"), command(b"GET", b"none"), command(b"INCR")]
    recorder = start_recording("--only", "requests", "--buffer", "128K", "-p", redis.pid)
    with connect(redis, tmp_path, family) as client:
        def ask(count):
            for turn in range(count):
                client.sendall(commands[turn % 3])
                assert client.recv(999)

        for count in (1000, 1001, 1002):
            recorder.send_signal(signal.SIGSTOP)
            ask(count)
            recorder.send_signal(signal.SIGCONT)
            time.sleep(0.2)
            ask(9)
        finish(recorder, redis)
    recorded = events(trace)
    assert any(loss["fields"]["scope"] == "requests" for loss in named(recorded, "lost"))
    found = named(recorded, "request")
    assert 27 < len(found) < 3000 and not named(recorded, "unanswered_request")
    assert [each["fields"]["name"] for each in found[-6:]] == 2 * list(replies)
    for each in found:
        size, has_failed = replies[each["fields"]["name"]]
        assert each["fields"]["failed"] == has_failed
        assert size in (None, each["fields"]["reply_bytes"])
