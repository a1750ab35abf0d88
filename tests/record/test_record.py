"""Targets, exit statuses and the ways in which a recording ends."""

import json
import os
import pty
import re
import select
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import WEFT, events, info, named, wait_until, weft

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
CALLS_ONLY = ("--only", "syscalls")


def test_a_command_is_traced_from_its_exec_with_all_descendants(record, trace):
    recorded = record(*CALLS_ONLY, "--", "sh", "-c", "(sleep 0.3; /bin/true) & exit 5", status=5)
    assert recorded[0]["event"] == "syscall_entry_execve"
    assert recorded[0]["fields"]["argv"][0] == "sh"
    programs = [Path(e["fields"]["filename"]).name for e in named(recorded, "sched_process_exec")]
    assert programs == ["sh", "sleep", "true"]
    born = {e["fields"]["child_pid"] for e in named(recorded, "sched_process_fork")}
    assert {e["pid"] for e in recorded} == born | {recorded[0]["pid"]}
    assert [e["ts"] for e in recorded] == sorted(e["ts"] for e in recorded)
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--pid", "--fork", "--mount-proc"]])
def test_life_cycle_agrees_with_the_program_in_any_pid_namespace(program, trace, wrapper):
    command = [*wrapper, WEFT, "record", *CALLS_ONLY, "-o", trace, "--", program("record/life.c")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 7, result.stderr
    ids = json.loads(result.stdout)
    pid, child, thread = ids["pid"], ids["child"], ids["thread"]
    recorded = events(trace)

    forks = [e["fields"] for e in named(recorded, "sched_process_fork")]
    assert [(f["parent_tid"], f["child_pid"], f["child_tid"]) for f in forks] == [
        (pid, child, child), (pid, pid, thread)]
    assert named(recorded, "sched_process_rename")[1]["fields"] == {
        "tid": thread, "old_comm": "life", "new_comm": "renamed"}
    call = named(recorded, "syscall_entry_getppid")[0]
    assert (call["pid"], call["tid"], call["comm"]) == (pid, thread, "renamed")
    assert named(recorded, "sched_process_exec")[1]["fields"] == {
        "filename": "/bin/sh", "tid": pid, "old_tid": thread, "command": "sh -c exit 7"}
    exits = [e["fields"] for e in named(recorded, "sched_process_exit")]
    assert exits[0] == {"comm": "life", "tid": child, "signal": "SIGKILL", "core_dumped": False}
    assert exits[-1] == {"comm": "sh", "tid": pid, "exit_code": 7}


def test_the_command_inherits_nothing_from_the_recorder(trace):
    script = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n"
    untraced = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert weft("record", "-o", trace, "--", "sh", "-c", script).stdout == untraced


def test_statuses_of_commands_and_an_older_file_survives_a_failed_start(trace, tmp_path):
    trace.write_text("precious")
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    for status, cause, *arguments in [
        (127, "no such command in PATH", "--", "no-such-command"),
        (126, "Permission denied", "--", script),
        (126, "Is a directory", "--", tmp_path),
        (1, "no such process", "-p", 4194303),
        (1, "not a cgroup", "--cgroup", tmp_path),
        (2, "the sources are: syscalls", "--only", "sycalls", "--", "true"),
        (2, "leaves out", "--without", "samples", "-F", "99", "--", "true"),
        (2, "no event of this recording", "--stacks", "nonsense", "--", "true"),
        (2, "not a duration", "-d", "soon", "--", "true"),
        (2, "a quarter of the memory", "--buffer", "4000G", "--", "true"),
        (2, "only one of", "-p", os.getpid(), "--", "true"),
        (2, "nothing to record"),
    ]:
        assert cause in weft("record", "-o", trace, *arguments, status=status).stderr
    script.chmod(0o755)
    assert "interpreter" in weft("record", "-o", trace, "--", script, status=127).stderr
    assert trace.read_text() == "precious"
    assert sorted(tmp_path.iterdir()) == [script, trace]

    marker = tmp_path / "ran"
    result = weft("record", "-o", tmp_path / "absent" / "t", "--", "touch", marker, status=125)
    assert "No such file or directory" in result.stderr and not marker.exists()
    weft("record", *CALLS_ONLY, "-o", trace, "--", "sh", "-c", "kill -TERM $$", status=128 + 15)
    assert info(trace)["complete"]


def test_recording_to_a_pipe_moves_the_output_of_the_command_aside():
    result = weft("record", *CALLS_ONLY, "-o", "-", "--", "echo", "hello", text=False)
    assert b"hello\n" in result.stderr
    printed = weft("print", "-", input=result.stdout, text=False).stdout
    assert b"exit_group(0)" in printed


def test_attaching_and_leaving_interrupt_nothing(program, spawn, start_recording, trace):
    target = spawn(program("record/blocked.c"), **PIPES)
    bystander = spawn(program("record/calls.c"), 100000, 1, 1000)
    assert target.stdout.readline() == "ready\n"
    threads = {int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")}
    recorder = start_recording("-p", max(threads))
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(30) == 0
    assert target.communicate()[0] == f"epoll_wait 1\nsigtimedwait {signal.SIGUSR1:d}\n"

    assert info(trace)["complete"]
    recorded = events(trace)
    attached = named(recorded, "sched_process_attach")
    assert {(e["tid"], e["comm"]) for e in attached} == {
        (tid, "blocked" if tid == target.pid else "waiter") for tid in threads}
    assert not [e for e in recorded if e["pid"] == bystander.pid and "syscall" in e["event"]]


def test_threads_that_end_while_weft_attaches_have_their_names(program, spawn, record):
    target = spawn(program("record/mayflies.c"), **PIPES)
    assert target.stdout.readline() == "ready\n"
    recorded = record(*CALLS_ONLY, "-p", target.pid, "-d", "50ms")
    assert {e["comm"] for e in recorded if e["pid"] == target.pid} == {"mayflies"}


def test_several_pids_are_recorded_until_the_last_ends(program, spawn, start_recording, trace):
    waiting = {"env": {"WAIT": "1"}, **PIPES}
    targets = [spawn(program("record/calls.c"), count, 2, **waiting) for count in (100, 300)]
    recorder = start_recording(*CALLS_ONLY, "-p", ",".join(str(t.pid) for t in targets))
    for target in targets:
        assert recorder.poll() is None
        target.communicate("\n")
    assert recorder.wait(30) == 0
    calls = [e["pid"] for e in named(events(trace), "syscall_entry_close")
             if e["fields"]["fd"] >= 1000000]
    assert [calls.count(target.pid) for target in targets] == [200, 600]


def test_a_pid_that_exits_during_start_up_ends_the_recording(spawn, trace, tmp_path):
    target, fifo = spawn("sleep", "100"), tmp_path / "fifo"
    os.mkfifo(fifo)
    recorder = spawn(WEFT, "record", *CALLS_ONLY, "-o", fifo, "-p", target.pid)
    # Opening the FIFO holds the recorder between checking the pid and tracing it.
    waiting_in = Path(f"/proc/{recorder.pid}/wchan")
    wait_until(lambda: re.search("partner|fifo", waiting_in.read_text()), "the recorder")
    target.kill()
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    copier = spawn("cp", fifo, trace)
    assert recorder.wait(30) == 0 and copier.wait(30) == 0
    assert info(trace)["complete"]


def test_a_process_that_joins_the_cgroup_has_waits(cgroup, spawn, start_recording, trace):
    recorder = start_recording("--only", "waits", "--cgroup", cgroup)
    visitor = spawn("sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; sleep 0.2; true")
    visitor.wait()
    recorder.send_signal(signal.SIGTERM)
    assert recorder.wait(30) == 0
    waits = named(events(trace), "wait")
    assert {e["comm"] for e in waits if e["fields"]["duration"] > 190e6} >= {"sh", "sleep"}


def test_a_cgroup_is_followed_as_processes_enter_and_leave(cgroup, spawn, start_recording, trace):
    resident, visitor = spawn("sh", **PIPES), spawn("sh", **PIPES)

    def do(shell, command):
        shell.stdin.write(f"{command}; echo\n")
        shell.stdin.flush()
        shell.stdout.readline()

    (cgroup / "inner" / "cgroup.procs").write_text(str(resident.pid))
    recorder = start_recording(*CALLS_ONLY, "-s", "access,faccessat,faccessat2", "--cgroup", cgroup)
    do(resident, "test -r /mark/resident; sh -c 'test -r /mark/child'")
    do(visitor, "test -r /mark/before")
    (cgroup / "cgroup.procs").write_text(str(visitor.pid))
    do(visitor, "test -r /mark/inside")
    (cgroup.parent / "cgroup.procs").write_text(str(visitor.pid))
    do(visitor, "test -r /mark/after; sh -c 'test -r /mark/later'")
    recorder.send_signal(signal.SIGTERM)
    assert recorder.wait(30) == 0
    recorded = events(trace)
    paths = re.findall(r'"/mark/(\w+)"', json.dumps(recorded))
    assert paths == ["resident", "child", "inside"]
    assert [e["pid"] for e in named(recorded, "sched_process_attach")] == [
        resident.pid, visitor.pid]


def test_a_duration_ends_the_recording_but_not_the_command(trace):
    recorder = subprocess.Popen(
        [WEFT, "record", "-d", "100ms", "-o", trace, "--", "sh", "-c", "read line; exit 4"],
        stderr=subprocess.PIPE, **PIPES)
    with recorder:
        assert any("waiting for 'sh'" in line for line in recorder.stderr)
        facts = info(trace)
        assert facts["complete"] and "sched_process_exit" not in facts["counts"]
    assert recorder.returncode == 4


def test_a_terminal_shows_progress_and_ctrl_c_leaves_a_whole_file(program, spawn, trace):
    master, slave = pty.openpty()
    recorder = spawn("setsid", "--ctty", WEFT, "record", "-o", trace, "--",
                     program("record/calls.c"), 100000, 1, 1000,
                     stdin=slave, stdout=slave, stderr=slave, env={**os.environ, "TERM": "xterm"})
    screen = bytearray()

    def shows(pattern):
        if select.select([master], [], [], 0)[0]:
            screen.extend(os.read(master, 4096))
        return re.search(pattern, screen)

    wait_until(lambda: shows(rb"\d\.\d s, [\d,]+ events, [\d.]+ KiB, 0 lost"), "progress")
    os.write(master, b"\x03")
    assert recorder.wait(30) == 128 + signal.SIGINT
    wait_until(lambda: shows(b"next: weft report " + bytes(trace)), "the next step")
    assert info(trace)["complete"]
    assert named(events(trace), "sched_process_exit")[-1]["fields"]["signal"] == "SIGINT"
    assert "garble" in weft("record", "-o", "-", "--", "true", stdout=slave, status=2).stderr
    os.close(master)
    os.close(slave)


def test_trace_shows_a_call_while_it_is_still_blocked(spawn):
    tracer = spawn(WEFT, "trace", "-s", "read", "--", "sh", "-c", "read line", **PIPES)
    seen = b""
    while b"read(0<pipe:" not in seen:
        assert select.select([tracer.stdout], [], [], 30)[0]
        seen += os.read(tracer.stdout.fileno(), 4096)
    assert '"\\n"' in tracer.communicate("\n")[0]
    assert tracer.returncode == 0


def test_trace_into_head_ends_quietly(program):
    pipeline = f"{WEFT} trace -- {program('record/calls.c')} 50000 1 | head -3"
    result = subprocess.run(pipeline, shell=True, capture_output=True, text=True, timeout=60)
    assert (len(result.stdout.splitlines()), result.stderr) == (3, "")


@pytest.mark.parametrize("command", ["record", "trace", "top", "profile"])
def test_ids_may_be_separate_words_as_pidof_gives_them(command, spawn, trace):
    pids = [spawn("sleep", 100).pid for _ in range(2)]
    if command == "record":
        weft(command, "-p", *pids, pids[0], "-d", "100ms", "-o", trace, *CALLS_ONLY)
        assert [e["pid"] for e in named(events(trace), "sched_process_attach")] == pids
    # Every word was taken for an id if the last one is refused as such.
    said = weft(command, "-p", *pids, 2**31 - 1, "-d", "100ms", status=1).stderr
    assert f"cannot attach to {2**31 - 1}: there is no such process" in said
    assert "it found none" in weft(command, "-p", "-d", "100ms", status=2).stderr
