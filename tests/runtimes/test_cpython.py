"""Python's frames in stacks. The oracle is what Python itself says of its stack."""

import gzip
import json
import subprocess
import sysconfig
from pathlib import Path

import pytest
from conda import from_conda
from guest import each_guest
from harness import PROGRAMS, events, named, weft
from stack_checks import is_complete
from users import nobody_fixture  # noqa: F401
from why_answers import why

PYTHON = "/usr/bin/python3"
SHAPES, WORK = PROGRAMS / "python" / "shapes.py", PROGRAMS / "python" / "work.py"
MARKS = ["--only", "syscalls", "-s", "access,faccessat", "--stacks", "syscalls"]
ON_MUSL = """
import _thread, posix
def mark(name):
    posix.access("/mark/" + name, 0)
def run(pipe):
    mark("thread")
    posix.close(pipe)
mark("main")
reader, writer = posix.pipe()
_thread.start_new_thread(run, (writer,))
posix.read(reader, 1)
posix._exit(0)
"""


def python_frames(event):
    return [[frame["function"], frame["file"], frame["line"]] for frame in event.get("stack", [])
            if frame.get("language") == "python"]


def names(event):
    return [function for function, _, _ in python_frames(event)]


def marks(all_events):
    found = {}
    for event in all_events:
        for value in event["fields"].values():
            if "stack" in event and str(value).startswith("/mark/"):
                found[value.removeprefix("/mark/")] = event
    return found


def check_shapes(all_events, output):
    said, found = json.loads(output), marks(all_events)
    assert len(said) > 80 and found.keys() == said.keys()
    for name, frames in said.items():
        assert python_frames(found[name]) == frames, name
        assert is_complete(found[name]), name
    order = [frame["function"] or "" for frame in found["callback"]["stack"]]
    sort = next(index for index, function in enumerate(order) if "qsort" in function)
    assert order.index("compare") < sort < order.index("main")


def record_shapes(trace, *python):
    result = weft("record", "-o", trace, *MARKS, "--", *python, SHAPES)
    assert "Python" not in result.stderr
    check_shapes(events(trace), result.stdout)


def test_frames_are_those_that_python_gives(trace):
    record_shapes(trace, PYTHON)


def test_python_in_a_shared_library_and_a_namespace(trace, program):
    python = program("python/embedded.c", f"-l:{sysconfig.get_config_var('INSTSONAME')}")
    record_shapes(trace, "unshare", "--pid", "--fork", "--mount-proc", python)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_later_versions(trace, version):
    record_shapes(trace, from_conda(f"python={version}", "libpython") / "bin/python")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_later_versions_in_a_shared_library(trace, program, version):
    home = from_conda(f"python={version}", "libpython")
    python = program("python/embedded.c", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib",
                     f"-lpython{version}")
    record_shapes(trace, "env", f"PYTHONHOME={home}", python)


@pytest.mark.slow
def test_system_calls_have_frames_without_root(nobody):
    result = nobody.run("record", *MARKS, "--", PYTHON, nobody.copy(SHAPES))
    check_shapes(events(nobody.trace), result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["command", "child", "running"])
def test_samples_have_frames_without_root(nobody, how):
    command = [PYTHON, nobody.copy(WORK), "split"]
    if how == "running":
        script = ("import sys, runpy; print(flush=True); input(); sys.argv.pop(0); "
                  "runpy.run_path(sys.argv[0], run_name='__main__')")
        process = nobody.spawn(PYTHON, "-c", script, *command[1:],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        recorder = nobody.start_recording("-F", 499, "-p", process.pid)
        process.communicate(b"\n")
        assert recorder.wait() == 0
    else:
        nobody.run("record", "-F", 499, "--", *(["timeout", 100] if how == "child" else []),
                   *command)
    samples = named(events(nobody.trace), "sample")
    stacks = [names(sample) for sample in samples if "split" in names(sample)]
    assert len(stacks) > 0.85 * len(samples) > 100
    assert sum("large" in each for each in stacks) / len(stacks) == pytest.approx(0.6, abs=0.12)


@pytest.mark.slow
def test_python_on_musl(trace, program):
    library = Path(sysconfig.get_config_var("LIBPL")) / sysconfig.get_config_var("LIBRARY")
    python = program("python/on_musl.c", "-static", "-fno-builtin", "-Wl,--eh-frame-hdr", library,
                     "-Wl,--unresolved-symbols=ignore-all,--defsym=fcntl64=control_file",
                     compiler="musl-gcc")
    result = weft("record", "-o", trace, *MARKS, "--", python, "-S", "-c", ON_MUSL)
    assert "Python" not in result.stderr
    found = marks(events(trace))
    assert names(found["main"]) == ["mark", "<module>"]
    assert python_frames(found["thread"]) == [["mark", "<string>", 4], ["run", "<string>", 6]]
    assert is_complete(found["main"]) and is_complete(found["thread"])


@pytest.mark.slow
@each_guest
def test_other_kernels(guest, tmp_path):
    if not guest.architecture.is_native:
        pytest.skip("the guest has no Python of its architecture")
    library = Path(sysconfig.get_path("stdlib"))
    files = {str(path): path.read_bytes() for path in (library / "encodings").glob("*.py")}
    files[str(library / "os.py")] = b""
    files["/mark.py"] = b"import posix\ndef f():\n posix.access('/mark/one', 0)\nf()\n"
    script = ("PYTHONHOME=/usr weft record -o one.weft -F 49 --stacks '*' -e sched:sched_switch "
              "--probe libc:access --probe kernel:do_faccessat -- python3 -S /mark.py")
    result = guest.run(script, tmp_path, programs=[Path(PYTHON)], files=files, timeout=600)
    event = marks(events(result.folder / "one.weft"))["one"]
    assert python_frames(event) == [["f", "/mark.py", 3], ["<module>", "/mark.py", 4]]


def test_samples_show_the_split_and_summaries_fold_the_interpreter(record, trace):
    samples = named(record("--only", "samples", "-F", 999, "--", PYTHON, WORK, "split"), "sample")
    stacks = [names(sample) for sample in samples if "split" in names(sample)]
    assert len(stacks) > 0.9 * len(samples)
    for function, share in ("large", 0.6), ("medium", 0.3), ("small", 0.1):
        count = sum(function in each for each in stacks)
        assert count / len(stacks) == pytest.approx(share, abs=0.03)
    folded = weft("flame", "--folded", trace).stdout
    assert ";<module>;split;large;spin;spin.<locals>.<genexpr> " in folded
    assert not [line for line in folded.splitlines() if ";spin" in line and "_PyEval" in line]
    functions = json.loads(weft("report", "--json", trace).stdout)["functions"]
    assert (functions[0]["function"], functions[0]["module"]) in [
        ("spin.<locals>.<genexpr>", str(WORK)), ("spin", str(WORK))]
    for kind in ("pprof", "perfetto"):
        exported = weft("export", "--format", kind, "-o", "-", trace, text=False).stdout
        exported = gzip.decompress(exported) if kind == "pprof" else exported
        assert b"spin.<locals>.<genexpr>" in exported and bytes(WORK) in exported
    everything = weft("flame", "--folded", "--all-frames", trace).stdout
    assert ";_PyEval_EvalFrameDefault;<module>;split;" in everything


def test_a_process_that_was_already_waiting(spawn, record):
    process = spawn(PYTHON, WORK, "await_order", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    waits = named(record("-d", "100ms", "-p", process.pid), "wait")
    assert names(waits[-1]) == ["await_order", "<module>"]


def test_a_stack_past_the_limit_is_marked(record):
    event = marks(record(*MARKS, "--", PYTHON, WORK, "too_deep"))["bottom"]
    assert set(names(event)) == {"descend"} and len(names(event)) > 900
    assert not is_complete(event)


def test_an_unknown_version_gives_one_message(program, trace):
    future = program("python/future.c", "-rdynamic")
    result = weft("record", "-o", trace, *MARKS, "--", "sh", "-c", f"{future}; {future}")
    assert result.stderr.count("stacks have no Python frames") == 1
    event = marks(events(trace))["two"]
    assert is_complete(event) and not python_frames(event)


def share_texts(trace, *options):
    return [share["text"] for share in why(trace, *options)["shares"]]


def test_why_names_the_program_and_not_the_standard_library(record, trace):
    record("--", PYTHON, WORK, "reserve_stock")
    line = WORK.read_text().splitlines().index("def reserve_stock():") + 2
    assert [text for text in share_texts(trace) if f"reserve_stock() at work.py:{line}" in text]


def test_why_names_the_holder_of_the_gil(record, trace):
    record("--", PYTHON, WORK, "gil")
    assert [text for text in share_texts(trace) if "waiting for the GIL from gil()" in text
            and "held by" in text and "hash_catalog() at work.py" in text]


def test_all_that_wait_for_the_gil_are_led_straight_to_its_holder(record, trace):
    found = record("--", PYTHON, WORK, "gil_queue")
    waiters = {event["tid"] for event in named(found, "wait") if event["tid"] != event["pid"]}
    assert len(waiters) == 3
    for tid in waiters:
        texts = share_texts(trace, "--tid", tid)
        largest = next(text for text in texts if "running in hash_catalog()" in text)
        assert largest.startswith("waiting for the GIL") and largest.count("held by") == 1
