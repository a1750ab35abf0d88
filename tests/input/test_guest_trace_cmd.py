"""Files that trace-cmd makes, and weft's tracepoints beside trace-cmd's."""

import shutil
import subprocess
from pathlib import Path

import pytest
from guest import LINUX_6_1, LINUX_6_12
from guest_jobs import Job, guest_job
from harness import events, info, named
from trace_dat_checks import TRACE_CMD, check_against_trace_cmd

BOTH = "sched:sched_process_exec kmem:kmalloc timer:hrtimer_start sock:inet_sock_set_state"
OPTIONS = " ".join(f"-e {name}" for name in BOTH.split())
TOOL = Path(shutil.which("trace-cmd") or "trace-cmd")
# trace-cmd start and reset visit every event, which takes half a minute under emulation.
SCRIPT = f"""
top=/sys/kernel/tracing
side=$top/instances/side
echo 'echo "a mark: yes" >/sys/kernel/tracing/trace_marker; nc 127.0.0.1 9; sleep 0.01' >load
mkdir $side
echo 8 >$side/buffer_size_kb
echo 'raw_syscalls:*' >$side/set_event
echo 'comm != "weft"' >$top/events/kmem/kmalloc/filter
echo {BOTH} 'irq:*' sched:sched_switch >$top/set_event
echo stacktrace >$top/events/sched/sched_process_exec/trigger
settings() {{ cat $top/set_event $top/tracing_on $top/events/kmem/kmalloc/filter; }}
settings >before
weft record -o beside.weft --only none {OPTIONS} -- sh load
settings >after
echo '!stacktrace' >$top/events/sched/sched_process_exec/trigger
echo 0 >$top/events/kmem/kmalloc/filter
echo | tee $top/set_event $side/set_event
trace-cmd extract -o events.dat -t -B side
rmdir $side || true
"""
GRAPH_SCRIPT = """
trace-cmd record -o graph.dat --file-version 6 -p function_graph -l 'vfs_*' -F cat /init
trace-cmd record -o dated.dat --date -C mono -p function -l 'vfs_*' -e syscalls -T -F cat /init
"""


@guest_job(LINUX_6_12)
def folder(guest, scratch):
    return Job(SCRIPT, [TOOL])


@guest_job(LINUX_6_1)
def functions(guest, scratch):
    return Job(GRAPH_SCRIPT, [TOOL])


def test_events_stacks_an_instance_and_losses(folder):
    found = check_against_trace_cmd(folder / "events.dat")
    assert [event["fields"]["buf"] for event in named(found, "print")] == ["a mark: yes"]
    assert {event["fields"]["instance"] for event in named(found, "sys_enter")} == {"side"}
    stacks = [event["stack"] for event in named(found, "kernel_stack")]
    assert any(frame["function"] == "do_syscall_64" for stack in stacks for frame in stack)
    assert info(folder / "events.dat")["lost"] > 0


def test_the_same_file_converted_and_split(folder, tmp_path):
    original = folder / "events.dat"
    for command in (
        ["convert", "--file-version", "6", "--compression", "none"],
        ["split", "-e", "300"],
    ):
        subprocess.run(
            [*TRACE_CMD, *command, "-i", original, "-o", tmp_path / command[0]], check=True
        )
        check_against_trace_cmd(next(tmp_path.glob(f"{command[0]}*")))


@pytest.mark.slow
def test_function_tracers(functions):
    assert named(check_against_trace_cmd(functions / "dated.dat"), "function")[0]["ts"] > 1e18
    found = check_against_trace_cmd(functions / "graph.dat")
    entries, exits = (named(found, f"funcgraph_{side}") for side in ("entry", "exit"))
    assert len(entries) == len(exits) and "vfs_open" in {e["fields"]["func_name"] for e in entries}


def test_both_tracers_see_the_same_values(folder):
    ours, theirs = events(folder / "beside.weft"), events(folder / "events.dat")
    for name in BOTH.split():
        seen = [event["fields"] for event in named(theirs, name.split(":")[1])]
        found = [event["fields"] for event in named(ours, name)]
        assert found and [fields for fields in found if fields not in seen] == []
    assert (folder / "before").read_text() == (folder / "after").read_text()
