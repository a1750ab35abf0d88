"""One boot of each guest for the scripts of all the selected tests.

    @guest_job()  # or @guest_job(LINUX_6_12)
    def results(guest, scratch):
        return Job("weft record -o one.weft -- worker", [guest.compile("area/worker.c", scratch)])

    def test_something(results):
        assert named(events(results / "one.weft"), "sample")

The fixture gives the folder in which the script ran. Jobs run in turn, each with its own mounts and
/tmp. What a job leaves running is killed, and RUNNER restores some settings; others it must itself.
"""

import fcntl
import os
import traceback
from dataclasses import dataclass, field
from typing import Callable

import pytest
from guest import GUESTS, Guest

RUNNER = """
cd /proc/sys/kernel
# The kernel lowers the sample rate by itself, as far as 250, when an emulated PMU is slow.
for setting in perf_event_paranoid perf_event_mlock_kb perf_event_max_sample_rate kptr_restrict \\
    yama/ptrace_scope; do
    echo "echo $(cat $setting) >$PWD/$setting"
done >/run/restore
cat >/run/enter <<'END'
echo $$ >/run/job
mount -t tmpfs tmp /tmp
exec timeout -s KILL 300 sh -e $1
END
for job in /jobs/*; do
    name=${job##*/}
    mkdir -m 1777 /work/$name
    cd /work/$name
    status=0
    began=$(date +%s)
    setsid unshare -m sh /run/enter $job >../$name.output 2>&1 || status=$?
    echo $status >../$name.status
    echo "$name: $(($(date +%s) - began)) s"
    kill -KILL -$(cat /run/job) 2>/dev/null || true
    sh /run/restore
    for cpu in /sys/devices/system/cpu/cpu[1-9]*/online; do echo 1 >$cpu; done
done
"""
STOPPING_OTHERS = """
unpreempted() {
    kill -STOP -1
    /usr/bin/unpreempted "$@" && set -- 0 || set -- $?
    kill -CONT -1
    return $1
}
"""


@dataclass
class Job:
    script: str  # for busybox's `sh -e`
    programs: list = field(default_factory=list)  # to be on its PATH
    files: dict = field(default_factory=dict)  # from further paths in the guest to their contents


def unpreempted_job(guest, scratch, script, programs):
    """A job that can put `unpreempted` before a `weft record` that must lose nothing.

    A preemptible Linux 7 skips weft's programs on a CPU while another thread is preempted in them.
    Threads of one real-time priority do not preempt each other, and the guest's others are stopped.
    """
    if "preempt=full" in guest.kernel_arguments:
        script = STOPPING_OTHERS + script
    return Job(script, [*programs, guest.compile("syscalls/unpreempted.c", scratch)])


@dataclass(frozen=True)
class Booking:
    make_job: Callable
    guest: Guest

    @property
    def name(self):
        return f"{self.make_job.__module__}.{self.make_job.__name__}"


def bookings_of(session, guest):
    calls = (item.callspec for item in session.items if hasattr(item, "callspec"))
    values = (value for call in calls for value in call.params.values())
    return {value for value in values if isinstance(value, Booking) and value.guest == guest}


def run_jobs(guest, bookings, folder):
    programs, files = {}, {}
    for booking in bookings:
        (folder / booking.name).mkdir()
        job = booking.make_job(guest, folder / booking.name)
        files |= job.files | {f"/jobs/{booking.name}": job.script.encode()}
        for program in job.programs:
            other = programs.setdefault(program.name, program)
            assert other.read_bytes() == program.read_bytes(), f"two programs are {program.name}"
    result = guest.run(RUNNER, folder, programs.values(), files, timeout=300 * len(bookings))
    print(result.stdout)
    result.folder.rename(folder / "work")


def boot_once(session, guest, base, wait):
    """False if another worker is at it. A failure is kept for the tests that it concerns."""
    folder = base / f"jobs-{guest}"
    with open(base / f"jobs-{guest}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        if not folder.exists() and (bookings := bookings_of(session, guest)):
            folder.mkdir()
            try:
                run_jobs(guest, bookings, folder)
            except (Exception, pytest.fail.Exception):
                (folder / "failure").write_text(traceback.format_exc())
    return True


def results_of(session, guest, base):
    """Parallel workers share `base`. One that would wait for another boots other guests instead."""
    others = [other for other in GUESTS if other != guest]
    while not boot_once(session, guest, base, wait=not others):
        boot_once(session, others.pop(), base, wait=False)
    folder = base / f"jobs-{guest}"
    assert not (folder / "failure").exists(), (folder / "failure").read_text()
    return folder / "work"


def guest_job(*guests):
    """Makes a fixture of make_job(guest, scratch_folder), for these guests or else for all."""

    def decorate(make_job):
        bookings = [
            pytest.param(Booking(make_job, guest), id=str(guest), marks=guest.marks)
            for guest in guests or GUESTS
        ]

        @pytest.fixture(scope="module", params=bookings, name=make_job.__name__)
        def results(request, tmp_path_factory):
            base, name = tmp_path_factory.getbasetemp(), request.param.name
            base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
            work = results_of(request.session, request.param.guest, base)
            output = (work / f"{name}.output").read_text(errors="replace")
            assert (work / f"{name}.status").read_text() == "0\n", output
            return work / name

        return results

    return decorate
