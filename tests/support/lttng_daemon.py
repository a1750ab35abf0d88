"""LTTng itself, recording a program that has every kind of field."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, wait_until
from real_servers import free_port
from reference_readers import run

LTTNG_FLAGS = "-O0", f"-I{ROOT / 'include'}", "-llttng-ust", "-ldl"
SHOP = "lttng/shop.c", str(ROOT / "tests/programs/lttng/notes.c"), *LTTNG_FLAGS


class Lttng:
    """A session daemon of the test's own. Root's would be the whole machine's."""

    def __init__(self, home, runner):
        self.home, self.runner = home, runner
        environment = {"LTTNG_HOME": home, "HOME": home, "LTTNG_UST_REGISTER_TIMEOUT": "60000"}
        self.options = {"env": {**os.environ, **environment}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __call__(self, command):
        run(*self.runner, "lttng", "--no-sessiond", *command.split(), **self.options)

    def is_ready(self):
        probe = [*self.runner, "lttng", "--no-sessiond", "list"]
        return subprocess.run(probe, capture_output=True, **self.options).returncode == 0

    def begin(self, name, channel="", session=""):
        self(f"create {name} --output {self.home / name} {session}")
        self(f"enable-channel -u {channel} channel")
        self("enable-event -u -c channel sample:*")
        return self.home / name

    def emit(self, count):
        run(*self.runner, self.home / "lttng_events", count, **self.options)


@contextmanager
def running_lttng(program, unpacked=None):
    """The system's LTTng, or that in a folder from unpacked_programs()."""
    flags = f"-I{ROOT / 'include'}", "-llttng-ust", "-ldl"
    with tempfile.TemporaryDirectory(prefix="weft-test-lttng-") as name:
        home, runner, options = Path(name), [], []
        shutil.copy(program("imports/lttng_events.c", *flags), home)
        if unpacked:  # the daemon's user cannot enter root's home
            root = shutil.copytree(unpacked, home / "root", symlinks=True)
            consumer = next(root.rglob("lttng-consumerd"))
            (home / "consumer").write_text(f'#!/bin/sh\nexec {root}/run {consumer} "$@"\n')
            (home / "consumer").chmod(0o755)
            runner, options = [root / "run"], [f"--consumerd64-path={home}/consumer"]
        control = Lttng(home, runner)
        command = [*runner, "lttng-sessiond", "--no-kernel", "--quiet", *options,
                   f"--agent-tcp-port={free_port()}"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, **control.options) as daemon:
            try:
                wait_until(control.is_ready, "lttng-sessiond")
                yield control
            finally:
                daemon.terminate()
