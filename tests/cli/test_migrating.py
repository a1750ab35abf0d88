"""Runs each command of docs/migrating.md as it stands there, and checks that it does the job."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from app_support import STATIC
from guest import LINUX_6_12
from guest_jobs import Job, guest_job
from harness import BUILD, ROOT, info, named, wait_until, weft
from lttng_daemon import SHOP
from trace_dat_files import Machine, sample

PAGE = (ROOT / "docs" / "migrating.md").read_text()
COMMANDS = re.findall(r"^\| `.* \| `(weft .*)` \|$", PAGE, re.MULTILINE)
OF_THE_SYSTEM = [command for command in COMMANDS if " -a " in command]
ENVIRONMENT = os.environ | {
    "PATH": f"{BUILD}:{os.environ['PATH']}",
    "TERM": "xterm",
    "NO_COLOR": "1",
}

# By a part of the command: the file that holds its result, and patterns that this must match. A
# trace is matched as `weft print` shows it, and a pattern after a "!" must not match.
OUTCOMES = {
    "trace -f": (None, r'openat\(.*"/no/such/file".*ENOENT', r'write\(.*"hello"'),
    "-o log": ("log", "/no/such/file", r"close\(", r"!write\("),
    "trace -c": (None, r"(?m) 1 +- +write$", r"(?m)^100.00 .* total$", "!hello"),
    "trace -p": (None, r'write\(.*"hello"'),
    "--where": (None, "/no/such/file", "!libc.so"),
    "-g -e trace=write": (None, r"(?s)hello.*greet.*main"),
    "record -g": (None, r"(?s)Hottest functions.*checkout"),
    "-F 99": ("trace.weft", r"(?s) sample .*\[kernel\]"),
    "print -i perf.data": (None, "cpu-clock", "checkout"),
    "flame": ("flame.svg", "checkout"),
    "top": (None, "checkout"),
    "--counters": (None, "task-clock", "page-faults"),
    "--only sched": (None, "wakeup", "off_cpu"),
    "-e irq": ("trace.weft", "sched:sched_switch", "irq:softirq_entry"),
    "kmalloc": (None, r"kmem:kmalloc .*bytes_req=\d{3}", r"!bytes_req=\d\d? "),
    "trace.dat": (None, 'message="disk has -5'),
    "list": (None, "block:block_rq_issue", "!sched:"),
    "--only app": ("trace.weft", "shop:order items=3", r"!write\("),
    "--ring": ("trace*.weft", "shop:order items=3"),
    "lttng-traces": (None, "shop:order .*items=3"),
    "view": ("capture.html", "(?i)<html"),
    "checkout items": (None, r"(?s)items=1.*items=2.*probe:checkout.*items=3"),
    "%return": (None, r"checkout +3 "),
    "--by-comm": (None, r"(?s)dd .*syscall +write"),
    "signal_generate": (None, r"(?s)sig=28.*greet.*main"),
}


def outcome_of(command):
    (outcome,) = (outcome for part, outcome in OUTCOMES.items() if part in command)
    return outcome


def check(command, folder, output):
    name, *patterns = outcome_of(command)
    if name:
        (path,) = folder.glob(name)
        output = weft("print", path).stdout if name.endswith(".weft") else path.read_text()
    for pattern in patterns:
        assert bool(re.search(pattern.lstrip("!"), output)) != pattern.startswith("!"), output


def prepare_inputs(command, folder):
    if "perf.data" in command:
        perf = ["perf", "record", "-qN", "--no-bpf-event", "-e", "cpu-clock", "-g", "./app"]
        subprocess.run(perf, cwd=folder, check=True)
    if "trace.dat" in command:
        (folder / "trace.dat").write_bytes(sample(Machine(), rounds=1).version_7())
    if "lttng-traces" in command:
        weft("record", "--only", "app", "./app", cwd=folder)
        weft("export", "--format", "ctf", "-o", "lttng-traces", "trace.weft", cwd=folder)


def watch(command, folder, spawn):
    """Runs it in a terminal, on a process that goes on until the command has shown its result."""
    target = spawn(folder / "app", "forever", stdin=subprocess.PIPE)
    ours, theirs = pty.openpty()
    line = "exec " + command.replace("1234", str(target.pid))
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    tracer = spawn("sh", "-c", f"stty rows 40 cols 120; {line}", env=ENVIRONMENT, **options)
    shown = bytearray()

    def has_shown_it():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return re.search(outcome_of(command)[1], shown.decode(errors="replace")) or tracer.poll()

    wait_until(has_shown_it, "its output")
    os.close(ours)
    os.close(theirs)
    return shown.decode(errors="replace")


def test_the_page_has_25_commands_and_each_is_checked():
    assert len(COMMANDS) == len({id(outcome_of(command)) for command in COMMANDS}) == 25


@pytest.mark.parametrize("command", [line for line in COMMANDS if line not in OF_THE_SYSTEM])
def test_a_command(command, program, tmp_path, spawn):
    shutil.copy(program("tracepoints/app.c", *STATIC), tmp_path)
    if "--lttng" in command:
        shutil.copy(program(*SHOP), tmp_path / "app")
    prepare_inputs(command, tmp_path)
    if "1234" in command:
        output = watch(command, tmp_path, spawn)
    else:
        options = {"cwd": tmp_path, "env": ENVIRONMENT, "stdin": subprocess.DEVNULL}
        output = subprocess.check_output(["sh", "-c", command], text=True, timeout=120, **options)
    check(command, tmp_path, output)


@guest_job(LINUX_6_12)
def system(guest, scratch):
    lines = [
        "while :; do dd if=/dev/zero of=/dev/null bs=1M count=5 2>&1; sleep 0.05; done >load &"
    ]
    for number, command in enumerate(OF_THE_SYSTEM):
        lines.append(f"mkdir {number}; (cd {number}; {command} >output)")
    return Job("\n".join(lines))


@pytest.mark.parametrize("command", OF_THE_SYSTEM)
def test_a_command_for_the_whole_system(command, system):
    folder = system / str(OF_THE_SYSTEM.index(command))
    check(command, folder, (folder / "output").read_text())


def test_call_graphs_leave_the_default_sources_as_they_are(record, trace):
    found = record("-g", "-e", "sched_process_exec", "true")
    assert named(found, "sched:sched_process_exec")[0]["stack"]
    assert not any("stack" in event for event in named(found, "syscall_entry_openat"))
    assert info(trace)["counts"]["syscall_entry_openat"]
