import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "real_servers")

from harness import IS_SANITIZED, PROGRAMS, WEFT, events, wait_until, weft  # noqa: E402

os.environ.pop("DEBUGINFOD_URLS", None)

# What the usual run repeats under the sanitizers: the code that reads what others wrote.
SANITIZED_FILES = (
    "test_units", "test_store", "test_print", "test_import", "test_trace_dat", "test_export",
    "test_library", "test_flight", "test_why", "test_profile", "test_probes.", "test_probe_places",
    "test_app_events", "test_syscalls.", "test_loss", "test_kernel_tracepoints", "test_reports",
    "test_diff", "test_sql.",
)


def pytest_addoption(parser):
    parser.addoption(
        "--extent", choices=("usual", "all"), default="usual",
        help="all: also the slow tests, and in a sanitized build every file",
    )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("extent") == "all":
            return True
        is_in_pass = not IS_SANITIZED or item.path.name.startswith(SANITIZED_FILES)
        return is_in_pass and not item.get_closest_marker("slow")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    # That one mostly waits, so it is best begun while the other workers have much to do.
    items[:] = sorted(filter(is_wanted, items), key=lambda item: "ten_minutes" not in item.name)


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
            subprocess.run([*command, *flags], check=True, cwd=output.parent)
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
def cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    folder = Path(next(m[1] for m in mounts if m[2] == "cgroup2")) / f"weft-test-{os.getpid()}"
    (folder / "inner").mkdir(parents=True)
    yield folder
    (folder / "inner").rmdir()
    folder.rmdir()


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
