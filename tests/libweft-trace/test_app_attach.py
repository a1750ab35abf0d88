"""How programs and recorders find each other: late, several at once, and across users and
namespaces."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from app_support import ALICE, BOB, LIBRARY, ONLY_APP, Host, as_user, field, freeze, stop, ticks
from app_support import host_fixture, public_fixture  # noqa: F401
from guest import LINUX_6_1, LINUX_6_1_ARM64, in_guests
from harness import WEFT, events, named, wait_until, weft


def attach_as(user, spawn, public, pid, **options):
    trace = public / f"{user}.weft"
    command = [public / "weft", "record", "-o", trace, *ONLY_APP, "-p", pid]
    recorder = spawn(*command, **as_user(user), **options)
    wait_until(lambda: trace.exists() or recorder.poll() is not None, "the recording")
    return recorder, trace


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def test_attaching_switches_events_on_and_then_off(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    running.do("closes=3")
    running.do("begin=5")
    assert running.do("fire=10") == 0
    for first in range(0, 9, 3):
        recorder = start_recording("--only", "app", "-p", running.pid)
        running.do("end=5")
        running.do("fire=3")
        recorded = stop(recorder, trace)
        assert running.do("fire=10") == first + 3
        assert ticks(recorded) == [first, first + 1, first + 2]
        (end,) = named(recorded, "host:channel")
        assert end["fields"] == {"dur": None, "group": "group", "channel": "channel"}
        assert str(host) in field(recorded, "statedump:bin_info", "path")
        trace.unlink()
    assert running.resident() < 256 << 10


def test_children_of_an_attached_program(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, "-p", running.pid)
    for step in ("forks=1", "clones=2", "execs=3"):
        running.do(step)
    assert ticks(stop(recorder, trace)) == [0, 0, 1, 0, 1, 2]


def test_a_region_is_kept_just_as_long_as_its_program(host, spawn, start_recording):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, "-p", running.pid)

    def regions(pid):
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        return [line.split()[4] for line in lines if "/memfd:weft-trace " in line]

    running.do("fire=1")
    own = regions(running.pid)
    for step in ["forks=1", "execs=1"] * 10 + ["sleeps=200", "fire=1"]:
        running.do(step)
    wait_until(lambda: regions(recorder.pid) == own, "the children's regions to be let go")
    assert len(own) == 1 and regions(running.pid) == own


def test_a_library_that_is_loaded_after_attaching(spawn, start_recording, trace):
    script = (
        "import ctypes; print(flush=True); input();"
        f"ctypes.CDLL('{LIBRARY}/libweft-trace.so').weft_trace_mark(b'late')"
    )
    python = spawn("/usr/bin/python3", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    python.stdout.readline()
    recorder = start_recording(*ONLY_APP, "-p", python.pid)
    python.communicate(b"\n")
    assert recorder.wait() == 0
    assert field(events(trace), "app:mark", "text") == ["late"]


def test_several_recordings_each_get_their_own(host, spawn, start_recording, tmp_path):
    running = Host(spawn, host)
    one, two = tmp_path / "one.weft", tmp_path / "two.weft"
    first = start_recording("--only", "app", "-p", running.pid, output=one)
    running.do("fire=2")
    second = start_recording("--only", "app", "--app", "host:tick", "-p", running.pid, output=two)
    running.do("fire=2")
    running.do("spans=1")
    by_first = stop(first, one)
    running.do("fire=2")
    by_second = stop(second, two)
    assert (ticks(by_first), ticks(by_second)) == ([0, 1, 2, 3], [2, 3, 4, 5])
    assert named(by_first, "host:span") and not named(by_second, "host:span")
    assert len(named(by_first, "statedump:end")) == len(named(by_second, "statedump:end")) == 1


def test_a_ninth_recording_is_told_and_a_killed_one_makes_room(host, spawn, tmp_path):
    # In a network namespace of their own, so as not to take the public sockets of other tests.
    running = Host(spawn, "unshare", "--net", host)

    def attach(number):
        trace = tmp_path / f"{number}.weft"
        command = [WEFT, "record", "-o", trace, *ONLY_APP, "-p", running.pid]
        beside = ["nsenter", "--net", "--target", running.pid]
        # Without these capabilities it loads nothing into the kernel, and starts at once.
        plain = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"]
        recorder = spawn(*beside, *plain, *command, stderr=subprocess.PIPE, text=True)
        wait_until(trace.exists, "the recording")
        running.do("fire=1")
        return recorder, trace

    recordings = [attach(number) for number in range(9)]
    assert not ticks(stop(*recordings[8]))
    assert "in 8 recordings already" in recordings[8][0].stderr.read()
    recordings[0][0].kill()
    recordings[0][0].wait()
    assert ticks(stop(*attach(9))) == [9]
    assert ticks(stop(*recordings[1])) == list(range(1, 10))


def test_a_recording_inside_a_recording(host, record, tmp_path):
    inner = tmp_path / "inner.weft"
    outer = record(*ONLY_APP, "--", WEFT, "record", "-o", inner, *ONLY_APP, "--", host, "fire=3")
    assert ticks(outer) == ticks(events(inner)) == [0, 1, 2]


def test_other_programs_stay_out_even_of_a_stopped_recorder(host, spawn, start_recording, trace):
    running = Host(spawn, host)
    recorder = start_recording(*ONLY_APP, "-p", running.pid)
    assert Host(spawn, host).do("fire=5") == 0
    freeze(recorder)
    assert Host(spawn, host).do("fire=5") == 0
    recorder.send_signal(signal.SIGCONT)
    assert not named(stop(recorder, trace), "host:tick", "life:constructor")


def test_a_program_can_opt_out(host, record):
    assert not ticks(record(*ONLY_APP, "--", "env", "WEFT_TRACE=off", host, "fire=1"))


def test_no_root_is_needed(public, spawn):
    trace = public / "launched.weft"
    steps = ["fire=1", "forks=1", "execs=1", "threads=10", "daemonises", "execs=1"]
    command = [public / "weft", "record", "-o", trace, *ONLY_APP, "--", public / "host", *steps]
    subprocess.run(command, check=True, **as_user(ALICE))
    recorded = named(events(trace), "host:tick")
    assert len(recorded) == 14
    assert all(event["tid"] == event["fields"]["own_tid"] and event["comm"] for event in recorded)

    running = Host(spawn, public / "host", **as_user(ALICE))
    recorder, trace = attach_as(ALICE, spawn, public, running.pid)
    running.do("fire=2")
    running.do("execs=1")
    assert Host(spawn, public / "host", **as_user(ALICE)).do("fire=5") == 0
    assert ticks(stop(recorder, trace)) == [0, 1, 0]


def test_another_user_can_neither_attach_nor_invite(public, spawn):
    running = Host(spawn, public / "host", **as_user(ALICE))
    recorder, _ = attach_as(BOB, spawn, public, running.pid, stderr=subprocess.DEVNULL)
    assert recorder.wait() == 1
    assert running.do("fire=1") == 0

    # As when a recorder has gone, and someone else has taken the name of its socket.
    for listener_user, evaluations in ((BOB, 0), (ALICE, 1)):
        name = f"weft-test/{os.getpid()}/{listener_user}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind("\0" + name)
            listen = f"import socket; socket.socket(fileno={listener.fileno()}).listen()"
            options = {"pass_fds": [listener.fileno()], **as_user(listener_user)}
            subprocess.run(["/usr/bin/python3", "-c", listen], check=True, **options)
            environment = {"WEFT_TRACE": f"key=1 socket={name} pool=1048576 on=*"}
            invited = Host(spawn, public / "host", env=environment, **as_user(ALICE))
            assert invited.do("fire=1") == evaluations


def test_a_setuid_program_does_not_answer_to_its_caller(public):
    privileged = Path(shutil.copy(public / "host", public / "privileged"))
    os.chown(privileged, BOB, BOB)
    privileged.chmod(0o4755)
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    trace = public / "trace.weft"
    command = [public / "weft", "record", "-o", trace, *ONLY_APP, "--", privileged, "fire=1"]
    subprocess.run(command, check=True, **as_user(ALICE))
    assert not ticks(events(trace))


def test_root_records_other_users(public, spawn, record, start_recording, trace):
    steps = ["fire=1", f"becomes={ALICE}", "fire=1", "forks=1", "execs=1"]
    assert ticks(record(*ONLY_APP, "--", public / "host", *steps)) == [0, 1, 2, 0]
    trace.unlink()
    running = Host(spawn, public / "host", **as_user(ALICE))
    recorder = start_recording(*ONLY_APP, "-p", running.pid)
    running.do("fire=2")
    assert ticks(stop(recorder, trace)) == [0, 1]


@pytest.mark.parametrize("namespaces", ["--net", "--pid --mount-proc", "--time --monotonic=5000"])
def test_a_command_in_namespaces_of_its_own(host, record, namespaces):
    unshare = ["unshare", "--fork", *namespaces.split()]
    recorded = record(*ONLY_APP, "--", *unshare, host, "fire=1", "threads=20")
    started = field(recorded, "sched_process_fork", "child_tid")
    assert sorted(event["tid"] for event in named(recorded, "host:tick")) == sorted(started)


def test_attaching_to_a_container(public, spawn, start_recording, trace):
    container = "unshare --map-root-user --net --ipc --pid --fork --kill-child --mount-proc".split()
    running = Host(spawn, *container, public / "host", **as_user(ALICE))
    pid = only_child(running.process.pid)
    recorder = start_recording(*ONLY_APP, "-p", pid)
    for step in ("fire=1", "threads=10", "execs=1"):
        running.do(step)
    recorded = stop(recorder, trace)
    expected = [pid, *field(recorded, "sched_process_fork", "child_tid")]
    assert sorted(event["tid"] for event in named(recorded, "host:tick")) == sorted(expected)


def test_a_command_that_cannot_call_out_is_reached_late_and_that_is_said(host, spawn, trace):
    container = "unshare --net --pid --fork --mount-proc".split()
    command = [WEFT, "record", "-o", trace, *ONLY_APP, "--", *container, host]
    recorder = Host(spawn, *command, stderr=subprocess.PIPE)
    wait_until(lambda: recorder.do("fire=1"), "events to come on")
    _, errors = recorder.process.communicate()
    recorded = events(trace)
    assert ticks(recorded) == [0]
    assert named(recorded, "life:constructor") or "only after it had started" in errors


@pytest.mark.parametrize("namespaces", ["--pid --mount-proc", "--map-root-user"])
def test_a_short_program_that_cannot_call_out_leaves_a_mark(host, trace, namespaces):
    """It ends while the recorder is stopped, so there is no reaching it."""
    script = f"""
    kill -STOP $PPID
    unshare --net --fork {namespaces} {host} fire=1
    unshare --net --fork {namespaces} true
    {host} fire=2
    kill -CONT $PPID
    """
    said = weft("record", "-o", trace, *ONLY_APP, "--", "sh", "-c", script).stderr
    recorded = events(trace)
    (loss,) = named(recorded, "lost")
    assert (loss["comm"], loss["fields"]["count"]) == ("host", None)
    assert ticks(recorded) == [0, 1] and loss["pid"] != named(recorded, "host:tick")[0]["pid"]
    assert "never reached the recorder" in said and "some lost" in said


GUEST_SCRIPT = """
weft record -o order.weft --only app,syscalls -s getppid -- host calls=400
weft record -o stacks.weft --only app --stacks host:tick -- host fire=1
weft record -o time.weft --only app -- host fire=1 shifts=5000 forks=1 fire=1

step() {
    echo "$1" >&3
    count=$((count + 1))
    until [ "$(wc -l <replies)" -ge $count ]; do sleep 0.05; done
}
record_steps() {
    until [ -e "$1" ]; do sleep 0.05; done
    step fire=2; step forks=1; step execs=1
    kill -TERM $!
    wait $!
    step fire=1
}

echo 1 >/proc/sys/kernel/yama/ptrace_scope
mkdir -p /etc
echo alice:x:1000:1000::/:/bin/sh >/etc/passwd
chmod 777 .
mkfifo steps
touch replies
su alice -c 'exec host' <steps >replies &
exec 3>steps
step daemonises; step closes=3
su alice -c "exec weft record -o yama.weft --only app -p $(tail -1 replies | cut -d' ' -f2)" &
record_steps yama.weft
weft record -o system.weft --only app -a &
record_steps system.weft
tail -1 replies | cut -d' ' -f1
echo raises=9 >&3
while [ "$(wc -l </proc/sysvipc/shm)" -gt 1 ]; do sleep 0.05; done
rm steps
"""


@in_guests(LINUX_6_1, LINUX_6_1_ARM64)
def test_other_clocks_yama_and_the_whole_system(guest, tmp_path):
    library = guest.architecture.build / "src" / "libweft-trace" / "libweft-trace.a"
    host = guest.compile("app/host.c", tmp_path, library)
    result = guest.run(GUEST_SCRIPT, tmp_path, programs=[host])
    cycle = ["host:before", "syscall_entry_getppid", "syscall_exit_getppid", "host:after"]
    ordered = named(events(result.folder / "order.weft"), *cycle)
    assert [event["event"] for event in ordered] == cycle * 400
    (tick,) = named(events(result.folder / "stacks.weft"), "host:tick")
    assert {"fire", "main"} <= {frame["function"] for frame in tick["stack"]}
    shifted = named(events(result.folder / "time.weft"), "host:tick")
    assert [event["pid"] == shifted[0]["pid"] for event in shifted] == [True, False, True]
    assert ticks(events(result.folder / "yama.weft")) == [0, 1, 2, 0]
    assert ticks(events(result.folder / "system.weft")) == [2, 3, 4, 0]
    assert result.stdout.split() == ["4"]
