"""libweft and plugins, through the public header alone. `weft print` is the oracle."""

import json
import os
import re
import subprocess

import pytest
import weft_format
from harness import BUILD, ROOT, WEFT, events, info, named, weft
from library_support import FIRST_TRACE, INCLUDE, SHARED, link, output, sanitizers

FLAGS = (*INCLUDE, "-O0", "-Wall", "-Werror")


@pytest.fixture(scope="module")
def reading(program):
    return program("library/reading.c", *FLAGS, *link())


@pytest.fixture(scope="module")
def recording(program):
    return program("library/recording.c", *FLAGS, *link())


@pytest.fixture(scope="module")
def calls(program):
    return program("record/calls.c")


@pytest.fixture(scope="module")
def plugin(program):
    return program("library/plugin.c", *SHARED)


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory, calls):
    """Several chunks, and its events."""
    path = tmp_path_factory.mktemp("long") / "trace.weft"
    with path.open("wb") as file:
        weft("record", "-o", "-", "--only", "syscalls", "--", calls, 150, 2, 1000, stdout=file)
    assert len(list(weft_format.chunks(path.read_bytes()))) > 6
    return path, events(path)


def lines(some_events):
    return [f"{event['ts']} {event['event']}" for event in some_events]


def test_pulling_gives_every_event_or_those_of_a_filter(reading, long_trace):
    path, stored = long_trace
    assert output(reading, "pull", path).splitlines() == lines(stored)
    failed = [event for event in stored if event["fields"].get("ret", 0) < 0]
    assert output(reading, "pull", path, "ret < 0").splitlines() == lines(failed)


def test_hooks_are_kept_for_each_input_and_end_it_in_three_ways(reading):
    assert output(reading, "hooks", FIRST_TRACE) == ""


def test_two_inputs_in_two_threads(reading, long_trace):
    path, stored = long_trace
    expected = [
        f"{len(some)} {sum(event['ts'] for event in some) % 2**64}"
        for some in (events(FIRST_TRACE), stored)
    ]
    assert output(reading, "threads", FIRST_TRACE, path).splitlines() == expected


def test_seeking(reading, long_trace):
    path, stored = long_trace

    def after(*times):
        return [line for time in times for line in lines(e for e in stored if e["ts"] >= time)[:3]]

    early, middle, late = (stored[index]["ts"] for index in (100, len(stored) // 2, -20))
    times = (middle, late + 1, early, stored[-1]["ts"] + 1, 0, middle)
    assert output(reading, "seek", path, *times).splitlines() == after(*times)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        shown = output(reading, "seek", "-", early, late, middle, stdin=cat.stdout).splitlines()
    assert shown[:6] == after(early, late) and "cannot go back in standard input" in shown[6]


def test_merging_and_seeking_in_the_merge(reading, long_trace):
    merged = events(FIRST_TRACE, long_trace[0])
    expected = [f"{event['host']} {event['ts']} {event['event']}" for event in merged]
    assert output(reading, "merge", long_trace[0], FIRST_TRACE).splitlines() == expected * 2


@pytest.mark.parametrize("way", ["poll", "run"])
def test_a_pipe_is_read_as_it_comes_and_another_thread_stops_it(reading, long_trace, spawn, way):
    path, stored = long_trace
    stop, stopper = os.pipe()
    reader = spawn(
        reading, "stream", way, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        pass_fds=[stop], env=os.environ | {"FD": str(stop)},
    )
    sent, shown = b"", []
    for chunk in list(weft_format.chunks(path.read_bytes()))[:4]:
        sent += weft_format.seal(chunk)
        reader.stdin.write(weft_format.seal(chunk))
        due = weft("print", "--json", "-", input=sent, text=False, status=3).stdout.count(b"\n")
        while (line := reader.stdout.readline().decode().strip()) != "idle" or len(shown) < due:
            assert line
            shown += [line] if line != "idle" else []
    os.write(stopper, b"x")
    assert reader.wait(30) == 0
    assert 0 < len(shown) < len(stored) and shown == lines(stored[: len(shown)])


def test_the_default_display_is_that_of_print(reading):
    assert output(reading, "display", FIRST_TRACE, "text") == weft("print", FIRST_TRACE).stdout
    expected = weft("print", "--json", FIRST_TRACE).stdout
    assert output(reading, "display", FIRST_TRACE, "json") == expected


def test_a_copy_has_the_same_events(reading, trace):
    output(reading, "copy", FIRST_TRACE, trace)
    assert events(trace) == events(FIRST_TRACE)
    assert info(trace)["attributes"] == info(FIRST_TRACE)["attributes"]
    assert trace.stat().st_mode & 0o777 == 0o600


def test_a_trace_of_ones_own(reading, trace):
    output(reading, "invent", trace)
    fields = {"u": 2**64 - 1, "i": -5, "yes": True, "real": 1.5, "text": "ab", "data": None}
    common = {"event": "own:all", "fields": fields}
    assert events(trace) == [
        {"ts": 1000, "cpu": 3, "pid": 7, "tid": 8, "comm": "a-name-that-is-"} | common,
        {"ts": 2000, "cpu": None, "pid": None, "tid": None, "comm": None} | common,
    ]
    assert info(trace)["attributes"]["host"] == os.uname().nodename


def test_a_live_hook_and_a_file_of_the_same_run_agree(recording, calls, trace):
    script = f"{calls} 300 2 100 >/dev/null; exit 7"
    result = subprocess.run([recording, "tee", trace, "sh", "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"status 7\n")
    live = [json.loads(line) for line in result.stdout.splitlines()]
    assert live == events(trace)
    assert [event["ts"] for event in live] == sorted(event["ts"] for event in live)
    closed = [event["fields"]["fd"] for event in named(live, "syscall_entry_close")]
    assert sorted(fd for fd in closed if fd >= 10**6) == sorted([*range(10**6, 10**6 + 300)] * 2)


@pytest.mark.parametrize("scenario", ["guest", "threads", "early", "children"])
def test_recording_inside_a_program(recording, calls, scenario):
    output(recording, scenario, calls)


def test_a_plugin_gets_its_arguments_and_every_event(plugin):
    arguments = ("--plugin-arg", "0", "--plugin-arg", "b c")
    shown = weft("print", "--plugin", plugin, *arguments, FIRST_TRACE).stdout.splitlines()
    names = [event["event"] for event in events(FIRST_TRACE)]
    assert shown == ["argument 0", "argument b c", *names, "finish"]
    shown = weft("print", "--plugin", plugin, "--where", "count < 10", FIRST_TRACE).stdout
    assert shown.split() == ["lost", "lost", "finish"]


@pytest.mark.parametrize("result, status", [(1, 0), (-22, 1)])
def test_a_plugin_ends_the_run(plugin, result, status):
    ended = weft("print", "--plugin", plugin, "--plugin-arg", result, FIRST_TRACE, status=status)
    assert ended.stdout.splitlines()[1:] == ["shop:scalars", "finish"]
    assert ("returning -22" in ended.stderr) == bool(status)


def test_a_plugin_without_an_event_hook_leaves_the_display(program):
    quiet = program("library/plugin.c", *SHARED, "-DSHOWS_NOTHING")
    for form in ((), ("--json",)):
        expected = weft("print", *form, FIRST_TRACE).stdout + "finish\n"
        assert weft("print", *form, "--plugin", quiet, FIRST_TRACE).stdout == expected


def test_a_live_plugin_is_heard_while_the_command_runs(plugin, spawn):
    command = (WEFT, "trace", "--plugin", plugin, "-s", "getppid", "--", "sh", "-c", "read line")
    tracer = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert "syscall_exit_getppid\n" in iter(tracer.stdout.readline, "")
    assert tracer.communicate("\n")[0].endswith("finish\n") and tracer.returncode == 0


def test_a_bad_plugin_is_named_before_the_command_runs(program, tmp_path):
    def compiled(name, source):
        subprocess.run(["gcc", *SHARED, "-xc", "-", "-o", tmp_path / name], input=source, text=True)
        return tmp_path / name

    cases = {
        ROOT / "README.md": "invalid ELF header",
        compiled("none", "int other;"): "it has no weft_plugin",
        compiled("function", "void weft_plugin(void) {}"): "is not a struct weft_hooks",
        compiled("newer", "int weft_later(); int f() { return weft_later(); }"): "weft_later",
        compiled("grown", "long weft_plugin[20] = {160, [19] = 1};"): "use a newer release",
        program("library/plugin.c", *SHARED, "-DSIZE=0"): "set it to sizeof(struct weft_hooks)",
        program("library/plugin.c", *SHARED, "-DSIZE=400"): "has 32 bytes",
    }
    for path, cause in cases.items():
        message = weft("print", "--plugin", path, FIRST_TRACE, status=1).stderr
        assert cause in message and str(path) in message
        weft("trace", "--plugin", path, "--", "touch", tmp_path / "ran", status=125)
    assert not (tmp_path / "ran").exists()
    assert "no plugin" in weft("print", "--plugin-arg", "x", FIRST_TRACE, status=2).stderr


@pytest.fixture(scope="module")
def build_installed(tmp_path_factory):
    """Compiles source with nothing but what `meson install` installs."""
    folder = tmp_path_factory.mktemp("installed")
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder)
    description = next(folder.rglob("pkgconfig/weft.pc"))
    search = {"PKG_CONFIG_LIBDIR": description.parent, "PKG_CONFIG_SYSROOT_DIR": folder}

    def build(name, source, is_plugin=False):
        wanted = ["--cflags"] if is_plugin else ["--cflags", "--libs"]
        flags = output("pkg-config", *wanted, "weft", env=os.environ | search).split()
        flags += SHARED if is_plugin else [f"-Wl,-rpath,{description.parent.parent}", *sanitizers()]
        command = ["gcc", "-Wall", "-Werror", "-xc", "-", "-o", name]
        subprocess.run([*command, *flags], input=source, text=True, cwd=folder, check=True)
        return folder / name

    return build


def test_the_example_program(build_installed):
    slow_calls = build_installed("slow_calls", (ROOT / "examples" / "slow_calls.c").read_text())
    shown = output(slow_calls, "sh", "-c", "sleep 0.05; exit 3", status=3)
    assert float(re.search(r"clock_nanosleep returned 0 after (\S+) ms", shown)[1]) >= 50


def test_the_example_plugin(build_installed, long_trace, tmp_path):
    failures = build_installed("failures", (ROOT / "examples" / "failures.c").read_text(), True)
    path, _ = long_trace
    *shown, total = weft("print", "--plugin", failures, path).stdout.splitlines()
    expected = weft("print", "--where", "ret < 0", path).stdout.splitlines()
    assert shown[1:] == expected[1:] and total == f"{len(expected)} calls failed"
    options = ("--plugin", failures, "--plugin-arg")
    live = weft("trace", "--json", "-o", tmp_path / "lines", *options, 1, "--", "cat", "/missing",
                status=1)
    assert live.stdout == "1 calls failed\n"
    assert json.loads((tmp_path / "lines").read_text())["fields"]["ret"] < 0
    assert "not 'many'" in weft("print", *options, "many", path, status=1).stderr


def test_the_examples_in_the_manual(build_installed, long_trace):
    path, stored = long_trace
    manual = (ROOT / "docs" / "library.md").read_text()
    reader, counter = re.findall(r"```c\n(#include.*?)```", manual, re.DOTALL)
    total = sum(event["fields"]["ret"] for event in named(stored, "syscall_exit_read"))
    assert output(build_installed("bytes", reader), path) == f"{total} bytes\n" != "0 bytes\n"
    counted = weft("print", "--plugin", build_installed("count", counter, True), path).stdout
    assert counted == f"{len(stored)} events\n"
