"""Recording as an ordinary user. The system call tests run on this back end too."""

import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import events, info, named, wait_until
from stack_checks import functions, is_complete, within
from syscall_checks import ENTRY, EXIT, UNDISTURBED, check_pairing
from users import NOBODY, nobody_fixture  # noqa: F401

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
CALLS_ONLY = ("--only", "syscalls")
# LeakSanitizer needs ptrace itself.
NO_LEAK_CHECK = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}


def confine(user, calls):
    user.prefix += [user.program("rootless/confine.c"), calls]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def check_profile(all_events, least):
    """programs/reports/split.c, with three times as long in `second` as in `first`.

    A virtual CPU that its host holds up takes no samples, though the time may count as used.
    """
    first, second = (len(within(all_events, name, "sample")) for name in ("first", "second"))
    assert first + second > least and second > first > 0
    for sample in within(all_events, "spin", "sample"):
        assert "main" in functions(sample) and is_complete(sample)


def test_everything_that_can_be_had_with_one_message(nobody):
    result = nobody.run("record", "--", nobody.program("reports/split.c"), 50, 150, 0)
    assert result.stderr.count("sudo") == 1
    assert "recording without waits, wake-ups, kernel stacks; system calls are slower" in (
        result.stderr)
    facts = info(nobody.trace)
    assert facts["attributes"]["left_out"] == "waits, wake-ups, kernel stacks"
    assert facts["complete"] and facts["counts"]["counter"]
    assert nobody.trace.stat().st_uid == NOBODY
    recorded = events(nobody.trace)
    check_pairing(recorded)
    check_profile(recorded, 60)
    assert {e["comm"] for e in named(recorded, EXIT + "clock_nanosleep")} == {"napper"}
    assert any(e["fields"]["path"].endswith("libc.so.6") for e in named(recorded, "lib:load"))


def test_switches_account_for_a_threads_time(nobody):
    recorded = nobody.record("--only", "sched", "--", nobody.program("reports/split.c"), 80, 0, 0)
    assert info(nobody.trace)["attributes"]["rootless"] == "perf events"
    naps = [e for e in named(recorded, "sched_switch") if e["comm"] == "napper"]
    assert [e["fields"]["prev_state"] for e in naps].count("blocked") >= 2
    assert all(e["fields"]["next_tid"] is None for e in naps)
    report = json.loads(nobody.run("report", "--json").stdout)
    threads = {thread["comm"]: thread for thread in report["threads"]}
    assert threads["napper"]["blocked"] >= 200e6 and threads["split"]["running"] >= 75e6


@pytest.mark.parametrize("source", ["syscalls", "none"])
def test_the_life_cycle(nobody, source):
    result = nobody.run("record", "--only", source, "--", nobody.program("record/life.c"), status=7)
    ids = json.loads(result.stdout)
    pid, child, thread = ids["pid"], ids["child"], ids["thread"]
    recorded = events(nobody.trace)
    forks = [e["fields"] for e in named(recorded, "sched_process_fork")]
    assert [(f["parent_tid"], f["child_pid"], f["child_tid"]) for f in forks] == [
        (pid, child, child), (pid, pid, thread)]
    assert named(recorded, "sched_process_rename")[1]["fields"] == {
        "tid": thread, "old_comm": "life", "new_comm": "renamed"}
    # Perf events tell neither what was run nor how it ended.
    by_ptrace = source == "syscalls"
    fields = named(recorded, "sched_process_exec")[1]["fields"]
    assert fields.pop("command") in ("sh -c exit 7", *([] if by_ptrace else [None]))
    assert fields == {
        "filename": "/bin/sh" if by_ptrace else None, "tid": pid, "old_tid": thread}
    exits = [e["fields"] for e in named(recorded, "sched_process_exit")]
    assert [(e["comm"], e["tid"]) for e in exits] == [("life", child), ("life", pid), ("sh", pid)]
    assert (exits[0]["signal"], exits[2]["exit_code"]) == (
        ("SIGKILL", 7) if by_ptrace else (None, None))
    dumped = [e["fields"]["path"] for e in named(recorded, "statedump:bin_info")]
    assert dumped.count(os.path.realpath("/bin/sh")) == 1 and dumped.count("[vdso]") == 3


def test_many_short_processes_are_counted_exactly(nobody):
    script = "for i in $(seq 60); do /bin/true & done; wait"
    counts = Counter(e["event"] for e in nobody.record(*CALLS_ONLY, "--", "sh", "-c", script))
    assert counts["sched_process_fork"] == 61
    assert counts["sched_process_exec"] == counts["sched_process_exit"] == 62
    assert counts[ENTRY + "exit_group"] == 62


def test_more_threads_than_descriptors(nobody):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    command = [nobody.program("rootless/crowd.c"), 300]
    recorded = nobody.record(*CALLS_ONLY, "-s", "fsync", "--", *command, preexec_fn=limit)
    calls = named(recorded, ENTRY + "fsync")
    assert len({e["tid"] for e in calls}) == len(named(recorded, "sched_process_fork")) == 300
    assert all(e["files"] == {"0": "/dev/null"} for e in calls)
    assert len(named(recorded, "sched_process_exit")) == 301


def test_the_command_inherits_nothing(nobody):
    script = "ls /proc/$$/fd; grep -E '^(Sig(Blk|Ign)|Seccomp|NoNew)' /proc/self/status; ulimit -n"
    untraced = nobody.spawn("sh", "-c", script, stdout=subprocess.PIPE, text=True)
    assert nobody.run("record", "--", "sh", "-c", script).stdout == untraced.communicate()[0]
    nobody.run("trace", "--", "sh", "-c", "kill -ABRT $$", status=128 + signal.SIGABRT)


def test_ignored_signals_interrupt_nothing(nobody):
    output = nobody.run("record", *CALLS_ONLY, "--", nobody.program("rootless/pestered.c")).stdout
    assert output.splitlines() == UNDISTURBED
    taken = {e["fields"]["sig"] for e in named(events(nobody.trace), "signal_deliver")}
    assert taken == {"SIGWINCH", "SIGKILL"}


@pytest.mark.parametrize("refused", ["nothing", "getfd"])
def test_ignored_signals_cut_no_transfer_short(nobody, refused):
    # Under a seccomp filter, a call is postponed in another way.
    if refused != "nothing":
        confine(nobody, refused)
    command = nobody.program("rootless/showered.c")
    untraced = nobody.spawn(command, **PIPES).communicate()[0]
    assert "whole" in untraced and "short" not in untraced
    assert nobody.run("record", *CALLS_ONLY, "--", command).stdout == untraced
    check_pairing(events(nobody.trace))


@pytest.mark.parametrize("then", ["nothing", "handler", "stop", "end", "end-first"])
def test_a_write_goes_on_after_sigcont_until_something_would_have_ended_it(nobody, then):
    script = """
import os, signal
signal.signal(signal.SIGUSR1, lambda *_: None)
print(flush=True), input()
os.write(2, b"%d\\n" % os.write(1, bytes(range(256)) * 4096))
"""
    target = nobody.spawn("/usr/bin/python3", "-SIc", script, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    target.stdout.readline()
    recorder = nobody.start_recording(*CALLS_ONLY, "-p", target.pid)
    target.stdin.write(b"\n")

    def wait_for_write(size):
        call = Path(f"/proc/{target.pid}/syscall")
        wait_until(lambda: call.read_text().split()[3:4] == [hex(size)]
                   and status_of(target.pid)["State"][0] == "S", "the write")

    def end_recording():
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(30) == 0

    room = fcntl.fcntl(target.stdout, fcntl.F_GETPIPE_SZ)
    wait_for_write(1 << 20)
    if then == "end-first":
        end_recording()
    target.send_signal(signal.SIGCONT)
    wait_for_write((1 << 20) - room)
    if then == "end":
        end_recording()
    elif then == "handler":
        target.send_signal(signal.SIGUSR1)
    elif then == "stop":
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        target.send_signal(signal.SIGCONT)
    expected = room if then in ("handler", "stop") else 1 << 20
    if expected == room:
        target.wait(30)
    assert target.stdout.read() == (bytes(range(256)) * 4096)[:expected]
    assert int(target.stderr.read()) == expected and target.wait() == 0


def test_a_write_that_outlasts_the_recording_is_whole_and_leaves_no_signal_blocked(nobody):
    script = """
import os
print(flush=True), input()
count = os.write(1, bytes(1 << 20))
os.close(1), input()
os._exit(count != 1 << 20)
"""
    target = nobody.spawn("/usr/bin/python3", "-SIc", script, **PIPES)
    target.stdout.readline()
    recorder = nobody.start_recording(*CALLS_ONLY, "-p", target.pid)
    print(file=target.stdin, flush=True)
    wait_until(lambda: int(status_of(target.pid)["SigBlk"], 16), "the write")
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(30) == 0
    target.send_signal(signal.SIGWINCH)
    assert len(target.stdout.read(1 << 20)) == 1 << 20
    wait_until(lambda: status_of(target.pid)["TracerPid"] == "0", "the tracer to go")
    assert not int(status_of(target.pid)["SigBlk"], 16)
    target.communicate("\n")
    assert target.returncode == 0


def test_job_control(nobody):
    # The parent is traced too, and must hear of the stop and of nothing else.
    script = """
import os, signal
if not (child := os.fork()):
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(6)
print(os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]), os.waitpid(child, os.WNOHANG)[0])
os.kill(child, signal.SIGCONT)
print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))
"""
    result = nobody.run("record", *CALLS_ONLY, "--", "/usr/bin/python3", "-SIc", script)
    assert result.stdout == f"{signal.SIGSTOP:d} 0\n6\n"


def test_a_stopped_job_runs_its_handler_and_goes_on(nobody):
    script = "trap 'echo suspending' TSTP; echo ready; read line; read line; exit 4"
    job = nobody.spawn(nobody.weft, "record", "--", "sh", "-c", script, process_group=0, **PIPES)
    assert job.stdout.readline() == "ready\n"
    os.killpg(job.pid, signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1])
    assert job.stdout.readline() == "suspending\n"
    os.killpg(job.pid, signal.SIGCONT)
    job.communicate("\n\n")
    assert job.returncode == 4 and info(nobody.trace)["complete"]


@pytest.mark.parametrize("victim", ["recorder", "tracer"])
def test_the_program_survives_and_misses_no_signal(nobody, victim):
    target = nobody.program("rootless/signalled.c")
    recorder = nobody.spawn(nobody.weft, "record", "--", target, stderr=subprocess.PIPE, **PIPES)
    assert recorder.stdout.readline() == "running\n"
    children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()
    pids = {status_of(pid)["Name"]: int(pid) for pid in children}
    os.kill(recorder.pid if victim == "recorder" else pids["weft-tracer"], signal.SIGKILL)
    wait_until(lambda: status_of(pids["signalled"])["TracerPid"] == "0", "the tracer to go")
    if victim == "tracer":
        assert any("was killed" in line for line in recorder.stderr)
    recorder.stdin.close()
    assert recorder.stdout.read() == "missing 0\n"
    assert recorder.wait() == (125 if victim == "tracer" else -signal.SIGKILL)


def test_attaching_and_leaving_interrupt_nothing(nobody):
    target = nobody.spawn(nobody.program("record/blocked.c"), **PIPES)
    assert target.stdout.readline() == "ready\n"
    recorder = nobody.start_recording("-p", target.pid)
    assert status_of(target.pid)["TracerPid"] != "0"
    second = nobody.run("trace", "-p", target.pid, status=1)
    assert f"process {target.pid} is being traced by" in second.stderr
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(30) == 0
    assert target.communicate()[0] == f"epoll_wait 1\nsigtimedwait {signal.SIGUSR1:d}\n"
    attached = named(events(nobody.trace), "sched_process_attach")
    assert {e["comm"] for e in attached} == {"blocked", "waiter"}


def copy_as_set_user_id(nobody, program, name):
    if os.statvfs(nobody.folder).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    other = Path(shutil.copy(program, nobody.folder / name))
    os.chown(other, NOBODY - 1, NOBODY)
    other.chmod(0o4750)


@pytest.mark.parametrize("source", ["syscalls", "samples"])
def test_a_set_user_id_program_keeps_its_privileges(nobody, source):
    copy_as_set_user_id(nobody, "/usr/bin/id", "other-id")
    result = nobody.run("record", "--only", source, "--", "sh", "-c", "./other-id -u; id -u")
    assert result.stdout.split() == [str(NOBODY - 1), str(NOBODY)]
    if source == "syscalls":
        assert "runs ./other-id, which gains privileges" in result.stderr
        (lost,) = named(events(nobody.trace), "lost")
        assert "gains privileges" in lost["fields"]["reason"]


def test_privileges_that_the_exec_does_not_show_are_kept(nobody):
    copy_as_set_user_id(nobody, "/bin/dash", "other-sh")
    script = nobody.folder / "script"
    script.write_text("#! ./other-sh -p\nid -u\n")
    script.chmod(0o755)
    # A program that may be run but not read is undumpable.
    Path(shutil.copy("/usr/bin/env", nobody.folder / "hidden")).chmod(0o711)
    for command in ["./script"], ["./hidden", "./other-sh", "-pc", "id -u"]:
        result = nobody.run("record", *CALLS_ONLY, "--", *command)
        assert result.stdout == f"{NOBODY - 1}\n" and "no longer recorded" in result.stderr


def test_a_set_user_id_program_in_a_user_namespace_is_recorded(nobody):
    copy_as_set_user_id(nobody, "/usr/bin/id", "other-id")
    recorded = nobody.record(*CALLS_ONLY, "--", "unshare", "--map-root-user", "./other-id", "-u")
    assert [e["comm"] for e in named(recorded, ENTRY + "exit_group")] == ["other-id"]


def test_a_program_may_use_ptrace_itself(nobody):
    result = nobody.run("record", "--", nobody.program("rootless/debugs.c"))
    assert result.stdout == "traceme 0\nseize 0\nhelper 0\n"
    assert result.stderr.count("no longer recorded") == 1
    assert len({e["pid"] for e in named(events(nobody.trace), "lost")}) == 3


def test_a_timer_samples_where_perf_events_are_refused(nobody):
    confine(nobody, "perf,getfd")
    result = nobody.run("record", "--", nobody.program("reports/split.c"), 100, 300, 0)
    assert "recording without sched, waits, kernel stacks" in result.stderr
    assert info(nobody.trace)["attributes"]["sample_event"] == "timer"
    recorded = events(nobody.trace)
    check_profile(recorded, 40)
    assert len(named(recorded, "sample")) < 450
    assert len([e for e in named(recorded, "sample") if e["comm"] == "napper"]) < 3
    refused = nobody.run("record", "--only", "sched", "--", "true", status=125)
    assert "a seccomp filter refuses perf events" in refused.stderr


def test_the_timer_cuts_no_transfer_short(nobody):
    confine(nobody, "perf")
    command = [nobody.program("rootless/bulk.c"), 600]
    result = nobody.run("record", "-s", "readv", "--", *command)
    assert result.stdout == "wrong 0, reader 0\n"
    counts = info(nobody.trace)["counts"]
    assert counts[ENTRY + "readv"] == counts[EXIT + "readv"] == 600 and counts["sample"]


@pytest.mark.parametrize("refused", ["none", "perf"])
def test_the_end_of_a_recording_cuts_no_transfer_short(nobody, refused):
    if refused != "none":
        confine(nobody, refused)
    # Many programs, so that some are at a call's entry just then.
    script = f"for i in 1 2 3 4 5 6; do {nobody.program('rootless/bulk.c')} 150 & done; wait"
    result = nobody.run("record", *CALLS_ONLY, "-d", "60ms", "--", "sh", "-c", script)
    assert result.stdout == "wrong 0, reader 0\n" * 6


def test_with_neither_means_counters_remain(nobody):
    confine(nobody, "perf,ptrace")
    result = nobody.run("record", "--", "sh", "-c", "sleep 0.1; exit 3", status=3,
                        env=NO_LEAK_CHECK)
    assert "recording without syscalls, sched, samples, waits" in result.stderr
    facts = info(nobody.trace)
    assert facts["counts"]["counter"] and facts["counts"]["statedump:bin_info"]
    assert "life-cycle events" in facts["attributes"]["left_out"]
    refused = nobody.run("trace", "--", "true", status=125, env=NO_LEAK_CHECK)
    assert "a seccomp filter refuses ptrace" in refused.stderr


def test_buffers_fit_a_small_limit_on_locked_memory(nobody):
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))

    # A user of its own, since the kernel's allowance is shared by all of a user's recordings.
    user = 60000 + os.getpid() % 4000
    os.chown(nobody.folder, user, user)
    nobody.prefix = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    command = [nobody.program("reports/split.c"), 50, 150, 0]
    recorded = nobody.record("--only", "samples", "--", *command, preexec_fn=limit)
    assert info(nobody.trace)["attributes"]["sample_event"] == "cpu-clock"
    lost = sum(e["fields"]["count"] for e in named(recorded, "lost"))
    assert len(within(recorded, "main", "sample")) > 20
    assert len(named(recorded, "sample")) + lost > 60


def test_a_buffer_larger_than_the_memory_is_shrunk_to_fit(nobody):
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))

    recorded = nobody.record("--buffer", "4000G", "--", "true", preexec_fn=limit)
    assert len(named(recorded, ENTRY + "exit_group")) == 1


def test_perf_records_that_found_no_room_are_counted(nobody):
    script = f"kill -STOP $PPID; {nobody.program('reports/split.c')} 200 0 0; kill -CONT $PPID"
    recorded = nobody.record("--only", "samples", "--buffer", "128K", "--", "sh", "-c", script)
    lost = sum(e["fields"]["count"] for e in named(recorded, "lost"))
    assert lost > len(named(recorded, "sample")) > 0


@pytest.mark.parametrize(
    "options, name",
    [
        (["--only", "waits"], "waits"),
        (["--wait-threshold", "5ms"], "waits"),
        (["-e", "sched:sched_waking"], "tracepoints"),
        (["--probe", "/bin/true:main"], "probes"),
        (["--stacks", "sched_switch"], "sched"),
        (["--only", "samples", "--stacks", "sched_process_fork"], "process"),
        (["--counters", "cpu.context_switches"], "counters"),
    ],
)
def test_what_is_asked_for_and_cannot_be_had_is_an_error(nobody, options, name):
    result = nobody.run("record", *options, "--", "touch", "ran", status=125)
    assert f"cannot record {name}: " in result.stderr and "sudo" in result.stderr
    assert not (nobody.folder / "ran").exists() and not nobody.trace.exists()
