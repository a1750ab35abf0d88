"""What the tests of application events share."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, WEFT, events, named, wait_until

LIBRARY = BUILD / "src" / "libweft-trace"
INCLUDE = f"-I{ROOT / 'include'}"
STATIC = (INCLUDE, str(LIBRARY / "libweft-trace.a"))
SHARED = (INCLUDE, f"-L{LIBRARY}", "-lweft-trace", f"-Wl,-rpath,{LIBRARY}")
ONLY_APP = ("--only", "app", "--no-statedump")
ALICE, BOB = 61001, 61002


def as_user(user):
    return {"user": user, "group": user, "extra_groups": []}


def field(all_events, name, key):
    return [event["fields"][key] for event in named(all_events, name)]


def ticks(all_events):
    return field(all_events, "host:tick", "number")


def lost(all_events):
    return sum(field(all_events, "lost", "count"))


def stop(recorder, trace):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0
    return events(trace)


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    status = Path(f"/proc/{process.pid}/status")
    wait_until(lambda: "\nState:\tT" in status.read_text(), "the process to stop")


class Host:
    """tests/programs/app/host.c, taking its steps from a pipe."""

    def __init__(self, spawn, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = spawn(*command, text=True, bufsize=1, **pipes, **options)
        self.do("fire=0")

    def start(self, step):
        self.process.stdin.write(step + "\n")

    def finish(self):
        """Returns how many fields it has evaluated so far."""
        evaluations, self.pid = map(int, self.process.stdout.readline().split())
        return evaluations

    def do(self, step):
        self.start(step)
        return self.finish()

    def resident(self):
        """Bytes of its regions that are in memory."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssShmem"))


@pytest.fixture(name="host")
def host_fixture(program):
    return program("app/host.c", *STATIC)


@pytest.fixture(name="public")
def public_fixture(host):
    """A folder that other users can use, with weft and the host in it."""
    folder = Path(tempfile.mkdtemp(prefix="weft-test-"))
    os.chmod(folder, 0o777)
    for program in (WEFT, host):
        shutil.copy(program, folder)
    yield folder
    shutil.rmtree(folder)
