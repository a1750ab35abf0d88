import os
import subprocess

import pytest

pytest.register_assert_rewrite("harness")

from harness import PROGRAMS, WEFT, events, wait_until, weft  # noqa: E402

os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """program("folder/name.c", flags...) compiles a file of tests/programs, once."""
    built = {}

    def build(source, *flags, compiler="gcc"):
        key = (source, flags, compiler)
        if key not in built:
            path = PROGRAMS / source
            output = tmp_path_factory.mktemp("program") / path.stem
            command = [compiler, "-O2", "-g", "-pthread", "-o", output, path]
            if path.suffix == ".c":
                command.append("-D_GNU_SOURCE")
            subprocess.run([*command, *flags], check=True)
            built[key] = output
        return built[key]

    return build


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.weft"


@pytest.fixture
def record(trace):
    """record(arguments...) records into `trace` and returns its events."""

    def run(*arguments, **options):
        weft("record", "-o", trace, *arguments, **options)
        return events(trace)

    return run


@pytest.fixture
def spawn():
    """Starts processes that are killed when the test ends."""
    started = []

    def start(*command, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        started.append(subprocess.Popen([str(word) for word in command], **options))
        return started[-1]

    yield start
    for process in reversed(started):
        process.kill()
        process.wait()


@pytest.fixture
def start_recording(spawn, trace):
    """Starts `weft record` in the background. The file appears once events are being recorded."""

    def start(*arguments, output=trace, **options):
        recorder = spawn(WEFT, "record", "-o", output, *arguments, **options)
        wait_until(lambda: output.exists() or recorder.poll() is not None, "the recording")
        return recorder

    return start
