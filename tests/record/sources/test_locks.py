"""The owner of the lock that a wait is for."""

import signal
import subprocess
from pathlib import Path

import pytest
from guest_jobs import Job, guest_job
from harness import WEFT, events, named, wait_until
from stack_checks import functions

WAITS = ("--only", "waits")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
CONTAINER = ("unshare", "--pid", "--fork", "--mount-proc")
MUTEXES = ["normal", "recursive", "checking", "adaptive", "robust", "inheriting", "timed", "shared"]
FILES = {"flock": "whole", "record": "records", "other-record": "records", "open-file": "records"}
OWNERS = {
    **dict.fromkeys([*MUTEXES, "reader", "writer"], "locks"),
    **dict.fromkeys(["shared", *FILES], "holder"),
    "other-record": "other-holder",
    "join": "normal",
    **dict.fromkeys(["condition", "semaphore", "behind-reader", "lookalike"]),
}


def check_owners(recorded, printed, is_open):
    waits = [e for e in named(recorded, "wait") if e["fields"]["state"] == "sleeping"]
    names = {wait["tid"]: wait["comm"] for wait in waits}
    found = {}
    for wait in sorted(waits, key=lambda wait: wait["ts"] - wait["fields"]["duration"]):
        if wait["comm"] in OWNERS:
            found.setdefault(wait["comm"], wait["fields"])
            assert "wait_for_it" in functions(wait)
    owners = {name: f.get("owner_tid") and names[f["owner_tid"]] for name, f in found.items()}
    assert owners == OWNERS
    assert {fields["open"] for fields in found.values()} == {is_open}
    paths = {name: f["lock_file"] for name, f in found.items() if "lock_file" in f}
    assert {name: Path(path).name for name, path in paths.items()} == FILES
    assert {name for name in found if "lock" in found[name]} == {
        name for name in OWNERS if OWNERS[name] and name not in FILES}
    assert int(str(found["normal"]["lock"]), 0) == int(printed, 16)
    return paths


@pytest.fixture
def locks(program):
    return program("stacks/locks.c")


@pytest.mark.parametrize("where", ["host", "target-contained", "both-contained"])
def test_the_owner_when_the_wait_began(locks, spawn, trace, tmp_path, where):
    recorder = spawn(*(CONTAINER if where == "both-contained" else ()), WEFT, "record", *WAITS,
                     "-o", trace, "--", *(CONTAINER if where == "target-contained" else ()), locks,
                     cwd=tmp_path, **PIPES)
    printed = recorder.stdout.readline()
    recorder.stdin.close()
    assert recorder.wait(60) == 0
    assert check_owners(events(trace), printed, False)["flock"] == str(tmp_path / "whole")


@pytest.mark.parametrize("wrapper", [(), CONTAINER], ids=["host", "contained"])
@pytest.mark.parametrize("is_open", [True, False], ids=["open", "ended"])
def test_waits_that_began_before_the_recording(locks, spawn, start_recording, trace, tmp_path,
                                               wrapper, is_open):
    target = spawn(*wrapper, locks, cwd=tmp_path, **PIPES)
    printed = target.stdout.readline()
    recorder = start_recording(*WAITS, "--wait-threshold", "1us", "--tree", "-p", target.pid)
    if is_open:
        recorder.terminate()
    else:
        target.stdin.close()
    assert recorder.wait(60) == 0
    assert check_owners(events(trace), printed, is_open)["flock"] == str(tmp_path / "whole")


def test_a_snapshot_has_the_open_waits_and_no_later_file_has_them_twice(locks, spawn, tmp_path):
    target = spawn(locks, cwd=tmp_path, **PIPES)
    printed = target.stdout.readline()
    recorder = spawn(WEFT, "record", *WAITS, "--wait-threshold", "1us", "--ring", "4M", "--tree",
                     "-p", target.pid, cwd=tmp_path, stderr=subprocess.PIPE)
    assert b"keeping the latest" in recorder.stderr.readline()
    for count in (1, 2):
        recorder.send_signal(signal.SIGUSR1)
        wait_until(lambda n=count: len(list(tmp_path.glob("trace*.weft"))) == n, "a snapshot")
    recorder.terminate()
    assert recorder.wait(60) == 0
    files = list(tmp_path.glob("trace*.weft"))
    assert len(files) == 3
    for file in files:
        recorded = events(file)
        check_owners(recorded, printed, True)
        assert [wait["comm"] for wait in named(recorded, "wait")].count("normal") == 1


def test_a_shell_holds_the_lock_that_flock_took_for_it(spawn, start_recording, trace, tmp_path):
    script = "exec 9>lock; flock 9; echo; read line; flock lock true 9>&- & cat"
    shell = spawn("sh", "-c", script, cwd=tmp_path, **PIPES)
    shell.stdout.readline()
    recorder = start_recording(*WAITS, "--wait-threshold", "1us", "-p", shell.pid)
    print(file=shell.stdin, flush=True)
    inode = f":{(tmp_path / 'lock').stat().st_ino} "
    wait_until(lambda: Path("/proc/locks").read_text().count(inode) == 2, "the second flock")
    recorder.terminate()
    assert recorder.wait(60) == 0
    (wait,) = [e["fields"] for e in named(events(trace), "wait") if "lock_file" in e["fields"]]
    assert (wait["owner_tid"], wait["lock_file"]) == (shell.pid, str(tmp_path / "lock"))


@guest_job()
def in_guest(guest, scratch):
    script = """
        mkfifo input output
        weft record --only waits -o whole.weft -- locks <input >output &
        exec 3>input
        head -n 1 output >whole.printed
        exec 3>&-
        wait $!
        locks <input >output &
        exec 3>input
        head -n 1 output >open.printed
        weft record --only waits -o open.weft -d 0.1s --tree -p $!
    """
    return Job(script, [guest.compile("stacks/locks.c", scratch)])


@pytest.mark.parametrize("name", ["whole", "open"])
def test_owners_on_other_kernels(in_guest, name):
    printed = (in_guest / f"{name}.printed").read_text()
    check_owners(events(in_guest / f"{name}.weft"), printed, name == "open")
