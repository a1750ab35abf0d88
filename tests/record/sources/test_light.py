"""Light recordings: exact counts, the requests that are kept, and what `why` makes of them."""

import json
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from guest_jobs import guest_job, unpreempted_job
from harness import WEFT, events, info, named, wait_until, weft
from real_servers import free_port, is_at_rest, serving
from why_answers import functions, own_cause, why

FAMILIES = ["four", pytest.param("six", marks=pytest.mark.slow), "unix"]


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    with serving(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                 "--unixsocket", tmp_path / "socket", "--enable-debug-command", "local",
                 stdout=subprocess.DEVNULL) as server:
        yield server


def ask(redis, *commands):
    """One at a time, on a new connection. Each reply must be a line."""
    with socket.create_connection(("127.0.0.1", redis.port)) as client:
        for command in commands:
            words = command.encode().split()
            client.sendall(b"*%d\r\n" % len(words)
                           + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
            assert client.recv(999).endswith(b"\r\n")


def finish(recorder, server):
    wait_until(lambda: is_at_rest(server.pid), "the server's last reply to return")
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0


def rows(trace):
    report = json.loads(weft("report", "--json", trace).stdout)
    return {row["name"]: row for row in report["requests"] if row["role"] == "server"}


def test_quick_requests_are_counted_and_failed_ones_kept(redis, start_recording, trace, tmp_path):
    recorder = start_recording("--light", "--slow", "1m", "-p", redis.pid)
    hooks = "".join(path.read_text() for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir())
    assert "sock_recv_length" in hooks and "sys_enter" not in hooks and "sys_exit" not in hooks
    for options in (["-p", redis.port], ["-p", redis.port, "-P", 20], ["-s", tmp_path / "socket"]):
        subprocess.run(["redis-benchmark", "-t", "set", "-n", "2000", "-c", "5",
                        *map(str, options)], check=True, capture_output=True)
    ask(redis, "SET word x", *["INCR word"] * 3, *["INCR number"] * 4)
    finish(recorder, redis)
    found = rows(trace)
    assert [(found[name]["count"], found[name]["errors"]) for name in ("SET", "INCR")] == [
        (6001, 0), (7, 3)]
    assert [each["fields"]["name"] for each in named(events(trace), "request")] == ["INCR"] * 3
    assert not info(trace)["lost"] and not info(trace)["uncounted_losses"]
    assert "quicker than" in weft("why", "--span", "SET", trace, status=1).stderr


@pytest.mark.slow
def test_summaries_agree_with_a_full_recording(redis, start_recording, trace, tmp_path):
    """Both recorders see the same arrivals, and the ends of a send a moment apart."""
    full = tmp_path / "full.weft"
    recorders = [start_recording("--only", "requests", "-p", redis.pid, output=full),
                 start_recording("--light", "--slow", "1m", "-p", redis.pid)]
    ask(redis, "PING", *["DEBUG SLEEP 0.001", "DEBUG SLEEP 0.01", "DEBUG SLEEP 0.01"] * 7)
    for recorder in recorders:
        finish(recorder, redis)
    (name,) = set(rows(full)) - {"PING"}
    exact, counted = rows(full)[name], rows(trace)[name]
    assert exact["count"] == counted["count"] == 21
    for key in ("p50", "p99"):
        assert 10e6 < counted[key] <= exact[key] * 17 / 16
    assert 147e6 < counted["time"] <= exact["time"] + 21 * 50e3


def test_why_explains_a_slow_request_against_all_of_its_name(redis, start_recording, trace):
    recorder = start_recording("--light", "--slow", "500ms", "-p", redis.pid)
    ask(redis, *["DEBUG SLEEP 0.001"] * 20, "DEBUG SLEEP 1")
    finish(recorder, redis)
    (name,) = rows(trace)
    answer = why(trace)
    assert (answer["span"], answer["count"]) == (name, 21) and 1e6 < answer["median"] < 500e6
    cause = own_cause(answer)
    assert cause["state"] == "timer" and cause["dur"] > 500e6 and "nanosleep" in functions(cause)
    assert any("light recording" in note for note in answer["notes"])
    tail = json.loads(weft("why", "--json", "--tail", "1%", trace).stdout)
    assert (tail["count"], tail["tail"]["count"]) == (21, 1)
    for command in (["print"], ["profile"], ["flame", "--off-cpu", "-o", "-"], ["view", "-o", "-"],
                    ["diff", trace]):
        assert weft(*command, trace).stdout


def test_quick_requests_downstream_of_a_slow_one_are_kept(redis, spawn, start_recording, trace):
    application = spawn("/usr/bin/python3", "-uc", f"""if True:
        import socket
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1])
        client, _ = listener.accept()
        store = socket.create_connection(("127.0.0.1", {redis.port}))
        client.recv(999)
        for _ in range(200):
            store.send(b"*3\\r\\n$5\\r\\nDEBUG\\r\\n$5\\r\\nSLEEP\\r\\n$5\\r\\n0.002\\r\\n")
            store.recv(99)
        client.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
        client.recv(999)
    """, stdout=subprocess.PIPE)
    port = int(application.stdout.readline())
    recorder = start_recording("--light", "--slow", "400ms", "-p", f"{application.pid},{redis.pid}")
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"GET /list HTTP/1.1\r\n\r\n")
        assert client.recv(99)
        wait_until(lambda: is_at_rest(redis.pid), "Redis's last reply to return")
        finish(recorder, application)
    answer = why(trace, "--span", "GET /list")
    cause = own_cause(answer)
    assert (cause["pid"], cause["state"]) == (redis.pid, "timer")
    assert sum(share["dur"] for share in answer["shares"] if share["pid"] == redis.pid) > 400e6
    assert cause["request"].startswith("DEBUG") and rows(trace)[cause["request"]]["count"] == 200


def test_a_snapshot_has_the_counts_so_far_and_takes_none_away(redis, spawn, trace, tmp_path):
    recorder = spawn(WEFT, "record", "--light", "--slow", "1m", "--ring", "1M", "--trigger",
                     "request if failed", "-o", trace, "-p", redis.pid, stderr=subprocess.PIPE)
    assert b"keeping" in recorder.stderr.readline()
    ask(redis, *["PING"] * 10, "INCRBY key word")
    assert b"wrote" in recorder.stderr.readline()
    ask(redis, *["PING"] * 5)
    finish(recorder, redis)
    assert rows(tmp_path / "trace-001.weft")["PING"]["count"] == 10
    assert rows(trace)["PING"]["count"] == 15


@pytest.mark.slow
def test_more_names_than_the_table_holds_keep_their_counts(trace):
    weft("record", "--light", "--slow", "1m", "-o", trace, "--", "/usr/bin/python3", "-c", """if 1:
        import itertools, socket
        client, server = socket.socketpair()
        for letters in itertools.islice(itertools.product("ghjklmnpqrstvw", repeat=3), 1500):
            client.send(f"GET /{''.join(letters)} HTTP/1.1\\r\\n\\r\\n".encode())
            server.recv(99)
            server.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
            client.recv(99)
    """)
    assert Counter(row["count"] for row in rows(trace).values()) == {1: 1500}


SHAPES = r"""
import socket
listener = socket.create_server(("127.0.0.1", 0))
def reply(status="200 OK", length=5, name="Content-Length", more=""):
    return f"HTTP/1.1 {status}\r\n{more}{name}: {length}\r\n\r\n".encode() + b"x" * length
def get(path, more=""):
    return f"GET /{path} HTTP/1.1\r\n{more}\r\n".encode()
def converse(*steps):
    client = socket.create_connection(listener.getsockname())
    server = listener.accept()[0]
    for end in (client, server):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for way, data in [(">", get("first")), ("<", reply()), *zip(steps[::2], steps[1::2])]:
        sender, receiver = (client, server) if way == ">" else (server, client)
        size = sender.sendmsg(data) if isinstance(data, list) else sender.send(data)
        assert len(receiver.recv(size, socket.MSG_WAITALL)) == size
    server.close()
    return client
ok = reply()
kept = [
    converse(">", get("plain"), "<", ok, ">", get("item/12?a=b", "Host: x\r\n"), "<", ok),
    converse(">", get("broken"), "<", reply("503 No"), ">", get("lower"), "<",
             reply(name="content-length"), ">", get("empty"), "<", reply(length=0)),
    converse(">", get("parts"), "<", ok[:-5], "<", ok[-5:-2], "<", ok[-2:]),
    converse(">", get("vector"), "<", [reply(length=900)[:-900], b"x" * 900]),
    converse(">", get("split"), "<", ok[:20], "<", ok[20:]),
    converse(">", get("one") + get("two"), "<", ok + ok, ">", get("after"), "<", ok),
    converse(">", get("early"), ">", get("late"), "<", ok, "<", reply("404 No")),
    converse(">", get("three") + get("four"), "<", ok, ">", get("five"), "<", reply("404 No"),
             "<", reply("500 No")),
    converse(">", get("cached"), "<", reply("304 Same")[:-5], ">", get("next"), "<", ok),
    converse(">", get("auth"), "<", reply(more="X-Auth: 7\r\nX-Content-Length: 1\r\n")),
    converse(">", get("chunks"), "<", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
             "<", b"1\r\nx\r\n0\r\n\r\n"),
    converse(">", get("long?" + "q" * 200), "<", ok, ">", get("wide", "A: b\r\n" * 300), "<", ok),
    converse(">", get("cut"), "<", ok[:-1]),
    converse(">", get("dropped")),
]
"""


def test_the_kernels_shortcut_for_http_finds_what_the_parser_does(trace):
    def served(*options):
        weft("record", *options, "--only", "requests", "-o", trace, "--", "/usr/bin/python3", "-c",
             SHAPES)
        recorded = events(trace)
        assert not named(recorded, "lost")
        keys = ("name", "status", "failed", "request_bytes", "reply_bytes")
        return [(each["event"], *map(each["fields"].get, keys))
                for each in named(recorded, "request", "unanswered_request")
                if each["fields"]["role"] == "server"]

    full = served()
    assert len(full) == 14 + 24 and served("--light", "--slow", "1ns") == full


@pytest.mark.parametrize("options, complaint", [
    (["--light", "-s", "read"], "no system calls"),
    (["--light", "--only", "syscalls"], "no system calls"),
    (["--slow", "1s"], "is for --light"),
    (["--light", "--slow", "2m"], "over a minute"),
])
def test_options_that_do_not_go_together(options, complaint, trace):
    assert complaint in weft("record", "-o", trace, *options, "--", "true", status=2).stderr


def check_ways(trace, output, family):
    """Every request that is found has the sizes and times that its program said."""
    recorded = events(trace)
    said = {f"GET {path}": list(map(int, rest))
            for path, *rest in map(str.split, output.splitlines())}
    for role in ("server", "client"):
        found = [each["fields"] for each in named(recorded, "request")
                 if each["fields"]["role"] == role]
        names = Counter(each["name"] for each in found)
        print(role, names, [each["fields"] for each in named(recorded, "lost")])
        unseen = {f"GET /{family}/{way}" for way in ("messages", "splice")}
        assert all(names[name] == 1 for name in set(said) - unseen)
        assert names[f"GET /{family}/threads"] == 300
        for each in found:
            if each["name"] not in said:
                continue
            *sizes, least_queued, most_queued, least, most = said[each["name"]]
            assert [each["request_bytes"], each["reply_bytes"]] == sizes
            if role == "server" and each["queued"] is not None:
                assert least_queued <= each["queued"] <= most_queued, each
                assert least <= each["dur"] <= most, each
    assert {each["fields"]["scope"] for each in named(recorded, "lost")} == {"requests"}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_way_of_sending_and_receiving(program, trace, family):
    output = weft("record", "--light", "--slow", "1ns", "--only", "requests", "-o", trace, "--",
                  program("requests/ways.c", "-D_GNU_SOURCE"), family).stdout
    check_ways(trace, output, family)


@guest_job()
def kernels(guest, scratch):
    script = """
    ip link set lo up
    unpreempted weft record -o ways.weft --light --slow 1ns -- sh -c '
        cat /proc/$PPID/fdinfo/* >hooks 2>/dev/null; ways four >said; true' 2>messages
    uname -m >machine
    """
    return unpreempted_job(guest, scratch, script, [guest.compile("requests/ways.c", scratch)])


@pytest.mark.slow
def test_on_each_kernel(kernels):
    trace, hooks = kernels / "ways.weft", (kernels / "hooks").read_text()
    assert "mmap_lock_released" in hooks and "sys_e" not in hooks
    stints = [each["fields"] for each in named(events(trace), "stint")]
    assert any(each.get("call") == "wait4" and "waker_tid" in each for each in stints)
    if "requests" in info(trace)["attributes"].get("left_out", ""):
        assert (kernels / "machine").read_text() == "aarch64\n"
        assert "Linux 6.3" in (kernels / "messages").read_text()
    else:
        check_ways(trace, (kernels / "said").read_text(), "four")
