"""Probes while programs fork, are deployed again, move their code and are debugged.

Each story is a shell script, so that it runs here and on the guests' kernels alike.
"""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from guest_jobs import Job, guest_job
from harness import WEFT, events, named, wait_until, weft

SOURCE = "probing/lifecycle.c"
BUILDS = {
    "first": ["-no-pie"],
    "second": ["-no-pie", "-DBASE=120"],
    "third": ["-no-pie", "-DBASE=7000", "-DSHIFTED"],
}

PRELUDE = """
cp "$BUILDS/first" app
record() { weft record --only none --probe './app:price n' "$@"; }
count() { weft print --json trace.weft 2>/dev/null | grep -c "\\"$1\\"" || true; }
await() { for _ in $(seq 600); do if eval "$1"; then return; fi; sleep 0.1; done; return 1; }
background() { weft record --only none --probe './app:price n' "$@" & await '[ -e trace.weft ]'; }
"""
STORIES = {}


def story(script):
    def register(check):
        STORIES[check.__name__] = (PRELUDE + script, check)
        return check

    return register


def hits(found):
    return [event["fields"]["n"] for event in named(found, "probe:price")]


def gaps(found):
    return [event["fields"]["reason"] for event in named(found, "probe_gap")]


@story("record -- ./app children 12")
def children_miss_nothing_and_their_parent_sees_no_stop(found, printed):
    assert (hits(found), gaps(found)) == (list(range(12)), [])


@story("""
record -- sh -ec './app price 1; cp $BUILDS/second app; ./app price 2
                  cp $BUILDS/third new; mv new app; exec ./app price 3'
""")
def each_new_build_is_probed_and_computes_its_own_result(found, printed):
    assert (printed, hits(found), gaps(found)) == (["101", "122", "7003"], [1, 2, 3], [])


@story("""
background -- sh -c './app price 1; touch ran; until [ -e end ]; do sleep 0.3; done'
await '[ -e ran ]'
cp $BUILDS/second app
./app price 2
./app move
touch end
wait $!
""")
def an_untraced_process_is_left_alone(found, printed):
    assert (printed, hits(found)) == (["101", "122", "122"], [1])


@story("record -- ./app move")
def code_that_is_moved_runs_on(found, printed):
    assert (printed, hits(found), gaps(found)) == (["102"], [1], ["moved_code"])


@story("record -- ./app copy")
def code_that_is_copied_runs_on(found, printed):
    assert (printed, hits(found), gaps(found)) == (["102"], [1], ["moved_code"])


@story("""
mkfifo start
{ read -r _ <start; exec ./app copy end; } &
target=$!
background -p $target
echo >start
await '[ -e moved ]'
kill $!
wait $! || true
touch end
wait $target
""")
def a_copy_that_first_runs_after_the_recording_has_no_breakpoint(found, printed):
    assert (printed, hits(found)) == (["102"], [1])


@story("record -- ./app trap")
def a_trap_of_the_programs_own_reaches_it(found, printed):
    assert (printed, hits(found), gaps(found)) == (["trapped"], [1], [])


# On one CPU, since another could run the debugger before it is held: see docs/probing.md.
@story("""
taskset 1 ./app loop end &
target=$!
./app loop end &
background -p $target,$!
await '[ $(count probe:price) != 0 ]'
taskset 1 ./app attach $target
await '[ $(count probe_gap_end) = 1 ]'
taskset 1 ./app seize $target
await '[ $(count probe_gap_end) = 2 ]'
before=$(count probe:price)
await '[ $(count probe:price) != $before ]'
touch end
wait $target
wait $!
""")
def a_debugger_has_the_process_to_itself(found, printed):
    assert gaps(found) == ["debugger"] * 2
    assert named(found, "probe:price")[-1]["ts"] > named(found, "probe_gap_end")[-1]["ts"]


# What follows records the whole system, and so runs in guests only.
LOCAL_STORIES = list(STORIES)


@story("""
taskset 1 ./app loop end &
target=$!
background -a
taskset 1 ./app attach $target
await '[ $(count probe_gap_end) = 1 ]'
touch end
wait $target
./app move
cp $BUILDS/third app
await './app quiet 2000; weft print trace.weft 2>/dev/null | grep -q n=2000'
kill $!
wait $! || true
""")
def the_whole_system_is_spared_too(found, printed):
    assert (printed, gaps(found)) == (["102"], ["debugger", "moved_code", "changed_file"])


def check_story(name, folder):
    STORIES[name][1](events(folder / "trace.weft"), (folder / "printed").read_text().split())


@pytest.fixture(scope="module")
def builds(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    for name, flags in BUILDS.items():
        shutil.copy(program(SOURCE, *flags), folder / name)
    return folder


@pytest.fixture
def app(builds, tmp_path):
    return shutil.copy(builds / "first", tmp_path / "app")


@pytest.mark.parametrize("name", LOCAL_STORIES)
def test_here(name, builds, tmp_path):
    settings = os.environ | {"BUILDS": str(builds), "PATH": f"{WEFT.parent}:{os.environ['PATH']}"}
    with open(tmp_path / "printed", "w") as printed:
        try:
            command = ["sh", "-ec", STORIES[name][0]]
            subprocess.run(command, cwd=tmp_path, env=settings, stdout=printed, check=True)
        finally:
            (tmp_path / "end").touch()
    check_story(name, tmp_path)


@guest_job()
def stories(guest, scratch):
    programs = [
        guest.compile(SOURCE, scratch, *flags).rename(scratch / name)
        for name, flags in BUILDS.items()
    ]
    files = {f"/stories/{name}": script.encode() for name, (script, _) in STORIES.items()}
    script = """
    export BUILDS=/usr/bin
    for story in /stories/*; do
        mkdir ${story##*/}
        (cd ${story##*/}; echo $story; sh -e $story >printed)
    done
    """
    return Job(script, programs, files)


@pytest.mark.parametrize("name", STORIES)
def test_in_guests(name, stories):
    check_story(name, stories / name)


def test_every_child_is_caught_in_a_shared_library(record):
    loop = "for i in {1..100}; do /bin/true; done; exit"
    found = record("--only", "none", "--probe", "libc:execve", "--", "bash", "-c", loop)
    assert len({event["pid"] for event in named(found, "probe:execve")}) == 100
    assert not gaps(found)


def test_a_spec_that_a_new_build_lacks_is_a_gap_and_spares_the_others(app, builds, trace):
    specs = ["--probe", f"{app}:retired", "--probe", f"{app}:price n"]
    script = f"cp {builds}/third {app}; {app} price 5"
    result = weft("record", "-o", trace, "--only", "none", *specs, "--", "sh", "-c", script)
    assert (hits(events(trace)), gaps(events(trace))) == ([5], ["failure"])
    assert f"in the new {app}" in result.stderr and "retired" in result.stderr


@pytest.mark.slow
def test_a_library_that_is_written_slowly_has_changed_once(program, record, tmp_path):
    library = program(SOURCE, "-shared", "-fPIC")
    shutil.copy(library, tmp_path / "libprice.so")
    script = f"""rm libprice.so
                 {{ head -c 4096 {library}; sleep 0.15; tail -c +4097 {library}; }} >libprice.so
                 until weft print trace.weft 2>&1 | grep -q changed_file; do sleep 0.1; done
                 sleep 1"""
    settings = os.environ | {"PATH": f"{WEFT.parent}:{os.environ['PATH']}",
                             "LD_PRELOAD": str(program("probing/slow_lease.c", "-shared", "-fPIC")),
                             "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99"}
    found = record("--only", "none", "--probe", "./libprice.so:price n", "--", "sh", "-c", script,
                   cwd=tmp_path, env=settings)
    assert gaps(found).count("changed_file") == 1


def test_a_stack_for_a_probe_is_not_sought_among_application_events(app, trace):
    result = weft("record", "-o", trace, "--only", "app", "--probe", f"{app}:price n",
                  "--stacks", "probe:price", "--", app, "price", "1")
    assert "--stacks" not in result.stderr
    assert named(events(trace), "probe:price")[0]["stack"][0]["function"] == "price"


def test_a_link_that_is_changed_is_followed(builds, record, tmp_path):
    for name in ("first", "third"):
        shutil.copy(builds / name, tmp_path)
    (tmp_path / "current").symlink_to("first")
    script = "./current price 1; ln -sfn third current; ./current price 2"
    options = ["--only", "none", "--probe", "./current:price n"]
    assert hits(record(*options, "--", "sh", "-c", script, cwd=tmp_path)) == [1, 2]


def test_a_library_that_is_overwritten_is_probed_again(app, program, trace, tmp_path):
    shutil.copy(program(SOURCE, "-shared", "-fPIC"), tmp_path / "libprice.so")
    newer = program(SOURCE, "-shared", "-fPIC", "-DBASE=120", "-DSHIFTED")
    script = f"./app load 1 ./libprice.so; cp {newer} libprice.so; ./app load 2 ./libprice.so"
    options = ["-o", trace, "--only", "none", "--probe", "./libprice.so:price n"]
    result = weft("record", *options, "--", "sh", "-c", script, cwd=tmp_path)
    assert (result.stdout.split(), hits(events(trace))) == (["101", "122"], [1, 2])


@pytest.mark.parametrize("is_gdb_first", [False, True])
def test_gdb_and_a_recording_overlap(is_gdb_first, app, spawn, start_recording, trace, tmp_path):
    """The recording ends while gdb has a breakpoint on the probed instruction."""
    target = spawn(app, "loop", tmp_path / "end")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def run_to_breakpoint():
        print("continue\necho done\\n", file=gdb.stdin, flush=True)
        assert "Breakpoint 1, price" in "".join(iter(gdb.stdout.readline, "(gdb) done\n"))

    def start():
        return start_recording("--only", "none", "--probe", f"{app}:price n", "-p", target.pid)

    recorder = None if is_gdb_first else start()
    commands = ["-ex", "set breakpoint always-inserted on", "-ex", "break *price"]
    gdb = spawn("gdb", "-q", "-nx", "-p", target.pid, *commands, **pipes)
    run_to_breakpoint()
    recorder = recorder or start()
    run_to_breakpoint()
    recorder.terminate()
    recorder.wait(60)
    run_to_breakpoint()
    gdb.communicate("detach\n", timeout=60)
    (tmp_path / "end").touch()
    assert target.wait(60) == 0
    assert gaps(events(trace)) == ["debugger"]


def test_a_return_never_gets_the_arguments_of_a_call_before_a_gap(
    app, spawn, start_recording, trace
):
    target = spawn(app, "prompt", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def begin_next_call(number):
        print(file=target.stdin, flush=True)
        assert target.stdout.readline() == f"{number}\n"

    assert target.stdout.readline() == "0\n"
    spec = f"{app}:prompt%return n $retval"
    recorder = start_recording("--only", "none", "--probe", spec, "-p", target.pid)
    begin_next_call(1)
    debugger = spawn("strace", "-o", os.devnull, "-p", target.pid)
    wait_until(lambda: gaps(events(trace, status=None)), "the gap")
    begin_next_call(2)
    debugger.terminate()
    wait_until(lambda: named(events(trace, status=None), "probe_gap_end"), "the end of the gap")
    begin_next_call(3)
    target.stdin.close()
    assert recorder.wait(60) == 0
    returns = [event["fields"] for event in named(events(trace), "probe:prompt:return")]
    assert [(fields["n"], fields["$retval"]) for fields in returns] == [(3, -1)]


@pytest.mark.parametrize("mode", ["move", "copy"])
def test_a_copy_is_mended_before_the_recorder_is_killed(mode, app, spawn, start_recording, trace):
    options = {"cwd": trace.parent, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    target = spawn("sh", "-c", f"read _; exec {app} {mode} end", **options)
    recorder = start_recording("--only", "none", "--probe", f"{app}:price n", "-p", target.pid)
    target.stdin.close()
    wait_until(lambda: gaps(events(trace, status=None)) == ["moved_code"], "the gap")
    recorder.kill()
    recorder.wait()
    (trace.parent / "end").touch()
    assert (target.stdout.read(), target.wait()) == (b"102\n", 0)


def children_of(pid):
    stats = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True).stdout
    return [int(word) for word in stats.split()]


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL])
def test_no_child_waits_long_for_a_recorder_that_cannot_answer(
    how, app, spawn, start_recording, trace
):
    shell = spawn("sh", "-c", f"read _; exec {app} children 30", stdin=subprocess.PIPE)
    recorder = start_recording("--only", "none", "--probe", f"{app}:price n", "-p", shell.pid)
    [holder] = children_of(recorder.pid)
    recorder.send_signal(signal.SIGSTOP)
    os.waitpid(recorder.pid, os.WUNTRACED)
    shell.stdin.close()
    status = Path(f"/proc/{shell.pid}/status")
    wait_until(lambda: "TracerPid:\t0" not in status.read_text(), "the hold")
    recorder.send_signal(how)
    assert shell.wait(30) == 0
    if how == signal.SIGKILL:
        program = Path(f"/proc/{holder}/exe")
        wait_until(lambda: not program.exists(), "the holder to end")
        return
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(60) == 0
    assert gaps(events(trace)) == ["new_process"] * 30


def test_a_trap_that_is_held_keeps_its_signal_when_weft_dies(program, spawn, start_recording):
    path = program("probing/own_trap.c")
    target = spawn(path, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    recorder = start_recording("--only", "none", "--probe", f"{path}:main", "-p", target.pid)
    [holder] = children_of(recorder.pid)
    recorder.send_signal(signal.SIGSTOP)
    os.waitpid(recorder.pid, os.WUNTRACED)
    target.stdin.close()
    threads = Path(f"/proc/{holder}/task")
    wait_until(lambda: any("futex" in path.read_text() for path in threads.glob("*/wchan"))
               and "\tt (" in Path(f"/proc/{target.pid}/status").read_text(), "the hold")
    recorder.kill()
    assert target.wait(30) == 0


@pytest.mark.slow
def test_a_tracer_of_weft_itself_is_not_held(app, spawn, trace):
    command = [WEFT, "record", "-o", trace, "--only", "none", "--probe", f"{app}:price n", "--",
               app, "children", 3]
    strace = spawn("strace", "-f", "-o", os.devnull, *command,
                   env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert strace.wait(60) == 0
