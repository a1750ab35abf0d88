"""-e and `weft list tracepoints`. The whole system is in test_guest_system.py."""

import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from guest import LINUX_7
from guest_jobs import Job, guest_job
from harness import WEFT, events, info, named, wait_until, weft

CLOSE = {"x86_64": 3, "aarch64": 57}[platform.machine()]
NO_DESCRIPTOR = (1 << 64) - 1
CLOSES = f"raw_syscalls:sys_enter if id == {CLOSE} && args[2] == 3 && args[5] == 6"


@pytest.fixture(scope="module")
def hits(program):
    return program("tracepoints/hits.c")


def with_tracefs(*command, **options):
    """Runs it where tracefs is mounted, out of the sight of others."""
    script = 'cd /sys/kernel/tracing; [ -d events ] || mount -t tracefs none $PWD; exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "-", *command]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def fields(found, name):
    return [event["fields"] for event in named(found, name)]


def test_typed_fields(hits, trace):
    chosen = "sched:sched_process_exec,signal_generate,sock/inet_sock_set_state"
    options = ("--only", "none", "-e", chosen, "-e", "syscalls:sys_exit_close")
    port = int(weft("record", "-o", trace, *options, "--", hits).stdout)
    found = events(trace)
    (start,) = named(found, "sched:sched_process_exec")
    pid = start["pid"]
    assert start["fields"] == {"filename": str(hits), "pid": pid, "old_pid": pid}
    (sent,) = (sent for sent in fields(found, "signal:signal_generate") if sent["pid"] == pid)
    assert (sent["sig"], sent["code"], sent["comm"]) == (signal.SIGUSR1, -6, "second")
    changes = [
        change for change in fields(found, "sock:inet_sock_set_state") if change["dport"] == port
    ]
    wanted = {"oldstate": "TCP_CLOSE", "newstate": "TCP_SYN_SENT", "family": "AF_INET"}
    wanted |= {"daddr": "127.0.0.1", "daddr_v6": "::ffff:127.0.0.1"}
    assert changes[0].items() >= wanted.items()
    assert [end["ret"] for end in fields(found, "syscalls:sys_exit_close")].count(-9) == 10
    assert {event["pid"] for event in found if event["event"] != "lost"} == {pid}


def test_filters_and_stacks(hits, record):
    found = record(
        "--only", "none", "--stacks", "task:*",
        "-e", f"{CLOSES} && args[1] >= 8",
        "-e", f"{CLOSES} && args[1] < 1",
        "-e", 'task:task_rename if newcomm ~ "s*d"',
        "-e", 'inet_sock_set_state if daddr ~ "127.*" && newstate == TCP_SYN_SENT',
        "-e", "kmem:kmalloc if bytes_req > 256",
        "--", hits,
    )  # fmt: skip
    closes = [entry["args"] for entry in fields(found, "raw_syscalls:sys_enter")]
    assert closes == [[NO_DESCRIPTOR, number, 3, 4, 5, 6] for number in (0, 8, 9)]
    (renaming,) = named(found, "task:task_rename")
    assert (renaming["fields"]["oldcomm"], renaming["fields"]["newcomm"]) == ("first", "second")
    functions = [frame["function"] for frame in renaming["stack"]]
    assert "set_task_comm" in functions[0] and {"take_name", "main"} <= set(functions)
    assert [c["oldstate"] for c in fields(found, "sock:inet_sock_set_state")] == ["TCP_CLOSE"]
    allocations = named(found, "kmem:kmalloc")
    assert allocations and not any("stack" in event for event in allocations)
    for allocation in fields(found, "kmem:kmalloc"):
        assert allocation["bytes_alloc"] >= allocation["bytes_req"] > 256
        assert re.fullmatch(r"[\w.]+", allocation["call_site_name"])


def test_filters_on_dynamic_strings_of_any_length(hits, record, tmp_path):
    deep = tmp_path.joinpath(*["d" * 200] * 4)
    deep.mkdir(parents=True)
    paths = [folder / name for folder in (tmp_path, deep) for name in ("kept", "dropped")]
    for path in paths:
        shutil.copy("/bin/true", path)
    chosen = 'sched_process_exec if filename ~ "*kept"'
    found = record("--only", "none", "-e", chosen, "--", "sh", "-c", ";".join(map(str, paths)))
    names = [start["filename"] for start in fields(found, "sched:sched_process_exec")]
    assert names == [str(paths[0]), str(paths[2])]


def test_a_filter_runs_in_the_kernel_and_a_full_ring_is_counted(hits, trace):
    """The target stops the recorder, so whatever reaches the small ring overflows it."""
    script = f"kill -STOP $PPID; {hits} 20000; kill -CONT $PPID"
    for condition, total in (("args[1] == 77", 1), ("args[1] >= 0", 20000)):
        options = ("--only", "none", "--buffer", "256K", "-e", f"{CLOSES} && {condition}")
        weft("record", "-o", trace, *options, "--", "sh", "-c", script)
        summary = info(trace)
        assert summary["counts"]["raw_syscalls:sys_enter"] + summary["lost"] == total
        assert (summary["lost"] > 0) == (total > 1)


def test_a_tick_within_a_tracepoints_program_is_sampled(hits, record):
    """The kernel runs no sampling program there."""
    found = record("--only", "samples", "-e", f"{CLOSES} && args[1] == 1", "--", hits, 400000)
    samples = named(found, "sample")
    stacks = [[frame["function"] or "" for frame in sample["stack"]] for sample in samples]
    within = [stack for stack in stacks if "trace_call_bpf" in stack[1:3] and "weft_" in stack[0]]
    assert any("main" in stack for stack in within)
    # No tick counts twice, and the timer's own frames are left out.
    assert len(samples) <= (samples[-1]["ts"] - samples[0]["ts"]) / 10**6 + 10
    assert sum("__hrtimer_run_queues" in stack for stack in stacks) < len(within)


def test_perf_beside_it_loses_nothing(hits, trace):
    weft_command = [
        WEFT,
        "record",
        "-o",
        trace,
        "--only",
        "none",
        "-e",
        f"{CLOSES} && args[1] == 1",
    ]
    perf = ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "--filter", f"id == {CLOSE}"]
    said = with_tracefs(*weft_command, "--", *perf, hits, "500").stderr
    assert 500 <= int(re.search(r"^(\d+),,raw_syscalls", said, re.MULTILINE)[1]) < 510
    assert info(trace)["counts"]["raw_syscalls:sys_enter"] == 1


def descriptors(pid):
    return [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]


def is_loaded(program):
    return not subprocess.run(
        ["bpftool", "prog", "show", "id", program], capture_output=True
    ).returncode


def test_a_running_process_many_tracepoints_and_nothing_left(spawn, start_recording, trace):
    target = spawn("sh", "-c", "read line; printf renamed >/proc/self/comm", stdin=subprocess.PIPE)
    mounts = Path("/proc/self/mountinfo").read_text().count("tracefs")
    recorder = start_recording("--only", "none", "-e", "task", "-e", "signal:*", "-p", target.pid)
    programs = set(re.findall(r"prog_id:\t(\d+)", "".join(descriptors(recorder.pid))))
    assert Path(f"/proc/{recorder.pid}/mountinfo").read_text().count("tracefs") == mounts
    target.stdin.close()
    assert recorder.wait() == 0
    assert [change["newcomm"] for change in fields(events(trace), "task:task_rename")] == [
        "renamed"
    ]

    assert programs
    wait_until(lambda: not any(map(is_loaded, programs)), "the programs to go")


def test_trace_shows_them_in_place_of_system_calls(hits):
    lines = weft("trace", "-e", "task_rename", "-e", "?no_such_thing", "--", hits).stdout
    assert re.search(r'task:task_rename .*oldcomm="first" newcomm="second"', lines)
    assert "prctl" not in lines and "statedump:" not in lines and "lib:load" not in lines
    assert '"statedump:start"' in weft("trace", "--json", "-e", "task_rename", "--", hits).stdout


@pytest.mark.parametrize(
    "chosen, words",
    [
        ("sched:wakeup", "sched:sched_wakeup_new"),
        ("nothing:*", "no tracepoint 'nothing:*'"),
        ("kmem:kmalloc if size > 1", "bytes_req"),
        ("kmem:kmalloc if bytes_req >", "bytes_req >"),
        (" if ret < 0", "names no tracepoint"),
    ],
)
def test_mistakes_show_before_the_command_runs(chosen, words, trace, tmp_path):
    result = weft(
        "record",
        "-o",
        trace,
        "--only",
        "none",
        "-e",
        chosen,
        "--",
        "touch",
        tmp_path / "ran",
        status=2,
    )
    assert words in result.stderr and not os.listdir(tmp_path)


def test_the_list_has_every_tracepoint_and_field():
    formats = with_tracefs("sh", "-c", "cd /sys/kernel/tracing/events; grep -H field: */*/format")
    wanted = {}
    pattern = r"^(.*)/(.*)/format:\tfield:.*?(\w+)(?:\[[^;]*\])?;"
    for system, name, field in re.findall(pattern, formats.stdout, re.MULTILINE):
        own = wanted.setdefault(f"{system}:{name}", []) if system != "ftrace" else []
        own += [field] * (not re.fullmatch("common_.*|__.*_val", field))
    listed = {}
    for line in weft("list", "tracepoints").stdout.splitlines():
        listed[line.split()[0]] = re.findall(r"(\w+)[,)]", line)
    assert len(wanted) > 500 and listed.keys() == wanted.keys()
    assert {name: listed[name][: len(own)] for name, own in wanted.items()} == wanted


def test_it_needs_no_mounted_tracefs(hits):
    script = 'mount -t tmpfs none /sys/kernel/tracing && exec "$@"'
    command = [
        WEFT,
        "trace",
        "-e",
        "task_rename",
        "--",
        "sh",
        "-c",
        f"{hits}; ls /sys/kernel/tracing",
    ]
    output = subprocess.check_output(
        ["unshare", "--mount", "sh", "-c", script, "-", *command], text=True
    )
    assert 'newcomm="second"' in output and "available_events" not in output


def test_the_list_by_pattern():
    lines = weft("list", "tracepoints", "-v", "irq:softirq_e*", "sys_enter").stdout.splitlines()
    assert [" ".join(line.split()[:5]) for line in lines] == [
        "irq:softirq_entry (u32 vec, enum action)",
        "action: HI=0 TIMER=1 NET_TX=2 NET_RX=3",
        "irq:softirq_exit (u32 vec, enum action)",
        "action: HI=0 TIMER=1 NET_TX=2 NET_RX=3",
        "raw_syscalls:sys_enter (s64 id, u64[6] args)",
    ]
    assert "no tracepoint 'nothing'" in weft("list", "tracepoints", "nothing", status=2).stderr


def test_a_system_calls_filter_may_be_interrupted_by_another_filter(hits, trace):
    """From Linux 7.2. The sampling timer provides the interrupts."""
    count = 400000
    weft(
        "record", "-o", trace, "--only", "samples", "-F", "5000", "--buffer", "64M",
        "-e", f"syscalls:sys_enter_close if fd == {NO_DESCRIPTOR}",
        "-e", "timer:hrtimer_expire_entry if now == 1",
        "--", hits, count,
    )  # fmt: skip
    assert info(trace)["counts"]["syscalls:sys_enter_close"] == count


@guest_job(LINUX_7)
def preempted(guest, scratch):
    """Threads that share a CPU preempt each other within the program, and the kernel skips it."""
    script = f"""
    for test in '' 'if fd == {NO_DESCRIPTOR}'; do
        weft record -o "${{test:+filtered_}}calls.weft" --only none \\
            -e "syscalls:sys_enter_close $test" -- \\
            taskset 1 sh -c 'hits 20000 & hits 20000 & hits 20000; wait'
    done
    """
    return Job(script, [guest.compile("tracepoints/hits.c", scratch)])


@pytest.mark.parametrize("name", ["calls.weft", "filtered_calls.weft"])
def test_system_calls_that_the_kernel_skips_are_counted(name, preempted):
    closes = fields(events(preempted / name), "syscalls:sys_enter_close")
    missing = 60000 - sum(close["fd"] == NO_DESCRIPTOR for close in closes)
    # The programs close a few real descriptors too.
    assert 0 < missing <= info(preempted / name)["lost"] < missing + 100
