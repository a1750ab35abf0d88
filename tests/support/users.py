"""Running weft as root or as an ordinary user. Import the fixtures that a test file needs."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import WEFT, events, wait_until

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


class User:
    """Has a folder and copies of the programs, since pytest's folders are root's alone."""

    def __init__(self, folder, prefix, program, spawn):
        self.folder, self.prefix = folder, list(prefix)
        self.is_root = not prefix
        self.trace = folder / "trace.weft"
        self._program, self._spawn = program, spawn
        self.weft = self.copy(WEFT)

    def copy(self, path):
        copy = self.folder / "bin" / path.name
        copy.parent.mkdir(exist_ok=True)
        if not copy.exists():
            try:
                os.link(path, copy)
            except OSError:
                shutil.copy(path, copy)
        return copy

    def program(self, *arguments, **options):
        return self.copy(self._program(*arguments, **options))

    def spawn(self, *command, **options):
        return self._spawn(*self.prefix, *command, cwd=self.folder, **options)

    def run(self, *arguments, status=0, **options):
        """Runs weft, and checks its exit status."""
        command = [str(word) for word in (*self.prefix, self.weft, *arguments)]
        result = subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, timeout=120, **options)
        assert result.returncode == status, (result.returncode, result.stderr)
        return result

    def record(self, *arguments, **options):
        self.run("record", *arguments, **options)
        return events(self.trace)

    def start_recording(self, *arguments, **options):
        recorder = self.spawn(self.weft, "record", *arguments, **options)
        wait_until(lambda: self.trace.exists() or recorder.poll() is not None, "the recording")
        return recorder


def user_with(prefix, program, spawn):
    with tempfile.TemporaryDirectory(prefix="weft-test-") as name:
        os.chmod(name, 0o755)
        if prefix:
            os.chown(name, NOBODY, NOBODY)
        yield User(Path(name).resolve(), prefix, program, spawn)


@pytest.fixture(name="root")
def root_fixture(program, spawn):
    yield from user_with([], program, spawn)


@pytest.fixture(name="nobody")
def nobody_fixture(program, spawn):
    yield from user_with(AS_NOBODY, program, spawn)


@pytest.fixture(name="user", params=["bpf", "ptrace"])
def each_back_end(request, program, spawn):
    yield from user_with(AS_NOBODY if request.param == "ptrace" else [], program, spawn)


SLOW_WITHOUT_ROOT = pytest.mark.parametrize(
    "user", ["bpf", pytest.param("ptrace", marks=pytest.mark.slow)], indirect=True
)
