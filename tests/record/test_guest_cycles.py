"""Attaching, loading and detaching over and over harms neither the kernel nor the target.

WEFT_CYCLES sets how often, from 10 up. The guest's console, which counts the cycles, can be
followed in the file `console` under the test's folder.
"""

import os

import pytest
from guest import LINUX_6_1, LINUX_7, in_guests
from harness import events, named

CYCLES = int(os.environ.get("WEFT_CYCLES", 70))

# Seven kinds of recording and five endings, so that 35 cycles have every pair.
SCRIPT = """
loaded() { grep -F '[bpf]' /proc/kallsyms || true; }
milliseconds() { awk '{ printf "%d", $1 * 1000 }' /proc/uptime; }
# Or a busy host would look like a lockup.
echo 60 >/proc/sys/kernel/watchdog_thresh
# QEMU then need not translate weft anew for each run.
echo 0 >/proc/sys/kernel/randomize_va_space
bystander &
target=$!
entry='/usr/bin/bystander:triple number'
back='/usr/bin/bystander:triple%return $retval'

for cycle in $(seq 0 $((cycles - 1))); do
    kind=$((cycle % 7))
    case $kind in
    0) set -- ;;
    1) set -- --only syscalls --data 8 ;;
    2) set -- --only none --probe "$entry" --probe "$back" ;;
    3) set -- --only none -e 'raw_syscalls:sys_enter if id == 1' -e sched:sched_switch ;;
    4) set -- --only sched,counters ;;
    5) set -- --only none --probe kernel:vfs_read --probe "$entry" ;;
    6) set -- --only samples ;;
    esac
    rm -f $kind.weft
    set -- weft record -o $kind.weft --buffer 256K -p $target "$@"
    status=0 expected=137
    if [ $cycle -lt 7 ]; then
        began=$(milliseconds) expected=0
        "$@" -d 1s 2>said && cp $kind.weft whole.$kind.weft || status=$?
        echo $(($(milliseconds) - began - 1000)) >/tmp/took.$kind
    elif [ $((cycle % 5)) -lt 3 ]; then
        expected=0
        "$@" -d 30ms 2>said || status=$?
    else
        "$@" 2>said &
        if [ $((cycle % 5)) -eq 3 ]; then
            # At any point of its start.
            usleep $(($(cat /tmp/took.$kind) * (cycle * 37 % 100) * 10))
        else
            until [ -e $kind.weft ]; do kill -0 $!; usleep 10000; done
        fi
        [ $cycle -ne 9 ] || loaded >loaded.during
        kill -KILL $!
        wait $! 2>/dev/null || status=$?
    fi
    echo "cycle $((cycle + 1)): status $status, $(grep MemAvailable /proc/meminfo)" >/dev/console
    [ $status -eq $expected ] || { cat said; exit 1; }
    kill -0 $target
done

# The kernel frees programs after a grace period.
for _ in $(seq 20); do [ -n "$(loaded)" ] || break; sleep 3; done
loaded >loaded.after
cat /sys/kernel/tracing/dynamic_events /sys/kernel/tracing/set_event >left
kill $target
wait $target
"""


@pytest.mark.slow
@in_guests(LINUX_6_1, LINUX_7)
def test_cycles_of_attaching_leave_nothing_behind(guest, tmp_path):
    programs = [guest.compile("guest/bystander.c", tmp_path)]
    result = guest.run(f"cycles={CYCLES}\n{SCRIPT}", tmp_path, programs, timeout=300 * CYCLES)
    assert f"cycle {CYCLES}: " in result.console
    assert "_weft_" in (result.folder / "loaded.during").read_text()
    assert (result.folder / "loaded.after").read_text() == ""
    assert (result.folder / "left").read_text() == ""
    for kind, name in enumerate([
        "sched_switch", "syscall_entry_write", "probe:triple:return", "raw_syscalls:sys_enter",
        "sched_waking", "probe:vfs_read", "sched_process_attach",
    ]):
        assert named(events(result.folder / f"whole.{kind}.weft"), name)
