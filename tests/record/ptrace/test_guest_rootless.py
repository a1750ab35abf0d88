"""An ordinary user on Debian's kernels, whose default forbids perf events, and under Yama."""

import re

import pytest
from guest import LINUX_6_1
from guest_jobs import Job, guest_job
from harness import events, info, named
from stack_checks import is_complete, within
from syscall_checks import UNDISTURBED, check_control, check_expectations, check_pairing

AS_NOBODY = """
as_nobody() { su nobody -c "ulimit -l 64; $1"; }
echo 1 >/proc/sys/kernel/yama/ptrace_scope
"""

CALLS = """
as_nobody 'weft record --only syscalls --data 8 -- sh -ec "
    mkdir /tmp/work && cd /tmp/work
    payloads; sockets; epoll; pestered >$PWD/pestered
    exec control"' >said
"""

# A guest's CPUs take turns of 100 ms, so the recorder may sleep through any shorter work.
SETTINGS = """
cat /proc/sys/kernel/perf_event_paranoid >paranoia
as_nobody 'weft record -o timer.weft --only samples,syscalls -F 500 --stacks *access* -- nested 600'
as_nobody 'weft record -o bulk.weft --only samples,syscalls -s readv -- bulk 100' >bulk
as_nobody 'weft record --only sched -- true' 2>no-perf || true
as_nobody 'sleep 100 & weft trace -p $!; kill $!' 2>no-attach

echo 2 >/proc/sys/kernel/perf_event_paranoid
su nobody -c 'weft record -o perf.weft --only samples,sched -- nested 200'
echo 0 >/proc/sys/kernel/perf_event_mlock_kb
as_nobody 'weft record -o small.weft --only samples -F 200 -- nested 200'
"""


@guest_job()
def calls_folder(guest, scratch):
    names = [f"syscalls/{name}.c" for name in ("payloads", "sockets", "epoll", "control")]
    programs = [guest.compile(name, scratch) for name in [*names, "rootless/pestered.c"]]
    return Job(AS_NOBODY + CALLS, programs)


@pytest.mark.slow
def test_system_calls(calls_folder):
    folder = calls_folder
    calls = events(folder / "trace.weft")
    # These kernels have unix_diag as a module, so a peer without an address has no name.
    said = re.sub(r"(unix:[^']*)->\[\d+\]", r"\1", (folder / "said").read_text())
    check_expectations(calls, said, faults_pages_in=True)
    check_pairing(calls)
    start = next(index for index, event in enumerate(calls) if event["comm"] == "control")
    check_control(calls[start:], faults_pages_in=True)
    assert (folder / "pestered").read_text().splitlines() == UNDISTURBED


@guest_job()
def folder(guest, scratch):
    programs = [guest.compile(f"rootless/{name}.c", scratch) for name in ("nested", "bulk")]
    return Job(AS_NOBODY + SETTINGS, programs)


def test_the_timer_cuts_no_transfer_short(folder):
    assert (folder / "bulk").read_text() == "wrong 0, reader 0\n"
    assert info(folder / "bulk.weft")["counts"]["syscall_exit_readv"] == 100


def test_what_the_kernel_is_set_to_refuse(folder):
    assert int((folder / "paranoia").read_text()) > 2
    assert "sysctl kernel.perf_event_paranoid=2" in (folder / "no-perf").read_text()
    assert "sysctl kernel.yama.ptrace_scope=0" in (folder / "no-attach").read_text()
    for name, clock in ("timer", "timer"), ("perf", "cpu-clock"):
        assert info(folder / f"{name}.weft")["attributes"]["sample_event"] == clock
        recorded = events(folder / f"{name}.weft")
        samples = within(recorded, "work", "sample")
        assert samples
        # Not those of the child: a Cortex-A72 must first fault on each page that a fork copied.
        samples += [e for e in within(recorded, "main", "sample") if e["pid"] == samples[0]["pid"]]
        assert all(map(is_complete, samples))
    assert within(events(folder / "timer.weft"), "work", "syscall_entry_access",
                  "syscall_entry_faccessat")
    assert named(events(folder / "perf.weft"), "sched_switch")
    small = info(folder / "small.weft")
    assert small["attributes"]["rootless"] == "perf events" and small["counts"]["sample"]


@guest_job(LINUX_6_1)
def doctor_folder(guest, scratch):
    return Job("weft doctor >said")


@pytest.mark.slow
def test_doctor_finds_that_everything_works_for_root(doctor_folder):
    said = (doctor_folder / "said").read_text()
    assert re.findall(r"^  \S+(?: \S+)? +(works|no)\b", said, re.MULTILINE) == ["works"] * 11, said
