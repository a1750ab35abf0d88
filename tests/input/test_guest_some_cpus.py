"""Traces of only some CPUs, as perf and trace-cmd make them."""

import json
import shutil
from pathlib import Path

import pytest
from guest import LINUX_6_1
from guest_jobs import Job, guest_job
from harness import info, weft

SCRIPT = """
for cpus in 0 0-1; do
    perf record -qN --no-bpf-event -C $cpus -e sched:sched_switch,sched:sched_waking \\
        -o $cpus.data -- hopper
done
# perf learns the name only from an exec on the CPU that it records.
taskset 1 perf record -qN --no-bpf-event -C 0 --switch-events -e dummy -o - -- hopper >records.data
cd /sys/kernel/tracing
for mask in 1 3; do
    echo $mask >tracing_cpumask
    echo sched:sched_switch sched:sched_waking >set_event
    hopper
    echo >set_event
    trace-cmd extract -o $OLDPWD/$mask.dat
    echo 1 >tracing_on
done
"""


@guest_job(LINUX_6_1)
def folder(guest, scratch):
    tools = [Path(shutil.which(name)) for name in ("perf", "trace-cmd")]
    return Job(SCRIPT, [*tools, guest.compile("imports/hopper.c", scratch)])


def hopper(path):
    report = json.loads(weft("report", "--json", path).stdout)
    (thread,) = [thread for thread in report["threads"] if thread["comm"] == "hopper"]
    return thread, [wait for wait in report["waits"] if wait["tid"] == thread["tid"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["0.data", "records.data", "1.dat"])
def test_running_elsewhere_is_not_shown_as_waiting(folder, name):
    thread, waits = hopper(folder / name)
    assert thread["running"] >= 45e6 and thread["unknown"] >= 180e6
    assert (thread["runnable"], thread["blocked"], waits) == (0, 0, [])
    assert "missing_cpus" in info(folder / name)["attributes"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["0-1.data", "3.dat"])
def test_with_all_cpus_nothing_is_held_back(folder, name):
    thread, waits = hopper(folder / name)
    assert thread["running"] >= 225e6 and thread["blocked"] > 0 and waits
    assert "missing_cpus" not in info(folder / name)["attributes"]
