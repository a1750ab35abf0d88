"""Debian's servers on the loopback address, and recordings of both ends of their connections."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import weft_format
from harness import WEFT, events, info, named, wait_until

# Tests put this wherever a user's data could be.
SECRET = "hunter2secret77"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def words(*command):
    return [str(word) for word in command]


@contextmanager
def folder_of(user):
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="weft-test-") as name:
        shutil.chown(name, user)
        yield Path(name)


@contextmanager
def serving(port, *command, stop=signal.SIGTERM, **options):
    """Yields the server's process, which also has the `port`."""
    with subprocess.Popen(words(*command), stdin=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port), command[0], 120)
            assert server.poll() is None
            server.port = port
            yield server
        finally:
            server.send_signal(stop)


def unpacked(trace):
    chunks = weft_format.chunks(trace.read_bytes())
    kinds = (kind for chunk in chunks for kind in weft_format.sections(chunk).values())
    return b"".join(section.data for kind in kinds for section in kind)


class Recording:
    """The requests of a trace, which must not hold SECRET anywhere."""

    def __init__(self, trace):
        found = named(events(trace), "request", "unanswered_request")
        self.requests = [event["fields"] for event in found if event["event"] == "request"]
        self.unanswered = [event["fields"] for event in found if event["event"] != "request"]
        self.missed = info(trace)["lost"] + info(trace)["uncounted_losses"]
        stored = unpacked(trace)
        assert SECRET.encode() not in stored
        assert all((request.get("name") or "").encode() in stored for request in self.requests)

    def count(self, role, protocol):
        """By name and status. Everything else in that role counts under its protocol."""
        return Counter(
            (request.get("name"), request.get("status")) if request["protocol"] == protocol
            else request["protocol"]
            for request in self.requests if request["role"] == role
        )

    def expect(self, protocol, wanted):
        """Both ends saw exactly these requests."""
        assert self.count("server", protocol) == wanted
        assert self.count("client", protocol) == wanted
        assert not self.unanswered and not self.missed


class Client:
    """A program that takes commands as lines, and that can be started before a recording."""

    def __init__(self, spawn, *command, **options):
        options.setdefault("env", {**os.environ, "SECRET": SECRET, "no_proxy": "*"})
        self.process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                             **options)
        self.pid = self.process.pid

    def ask(self, line):
        """Returns one line of its answer."""
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().strip()

    def finish(self, script):
        output = self.process.communicate(script, timeout=120)[0]
        assert self.process.returncode == 0, output
        return output


def record_client(trace, server, client, script):
    """Records a running server and client while the client does the rest of its work."""
    command = words(WEFT, "record", "-o", trace, "--only", "requests", "--tree",
                    "-p", f"{server.pid},{client.pid}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as recorder:
        try:
            wait_until(lambda: trace.exists() or recorder.poll() is not None, "the recording")
            output = client.finish(script)
            wait_until(lambda: is_at_rest(server.pid), "the server's last reply to return")
        finally:
            recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 0
    recording = Recording(trace)
    recording.output = output
    return recording


def shell(spawn):
    """Its scripts have $SECRET. A secret on a command line would be recorded with the process."""
    return Client(spawn, "bash", "-e")


def is_at_rest(pid):
    """No thread of the process or of its children is running."""
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            folder = Path(f"/proc/{pid}/task/{thread}")
            state = (folder / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" or not all(map(is_at_rest, (folder / "children").read_text().split())):
                return False
    except (FileNotFoundError, ProcessLookupError):
        return False
    return True
