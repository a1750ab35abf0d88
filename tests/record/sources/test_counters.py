"""Counters of this machine, against /proc and known workloads."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from counters import names, readings, total, values
from harness import WEFT, events, info, named, wait_until, weft

PAGE = os.sysconf("SC_PAGESIZE")
MILLISECOND = 1_000_000
CPU = max(os.sched_getaffinity(0))
SIZES = {"virtual": 0, "resident": 1, "shared": 2, "text": 3, "data": 5}


@pytest.fixture
def workload(program):
    return program("counters/workload.c")


@pytest.fixture
def count(record):
    def run(counters, *arguments, **options):
        return record("--only", "counters", "--counters", counters, *arguments, **options)

    return run


@pytest.fixture
def waiting(spawn, workload):
    """Starts the workload, and returns once it is at its first `wait`."""

    def start(*steps, program=workload):
        process = spawn(program, *steps, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        process.stdout.readline()
        return process

    return start


def proceed(process):
    process.stdin.write(b"\n")
    process.stdout.readline()


def listing(*arguments):
    lines = weft("list", "counters", *arguments).stdout.splitlines()[1:]
    return dict(line.split(maxsplit=1) for line in lines)


def minor_faults(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[7])


def end(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0


def test_a_plain_recording_has_the_default_counters(record, workload):
    recorded = record("--", workload, "touch=100", "user=200", "kernel=100", "naps=100")
    assert names(recorded) >= {
        *(f"process.{size}" for size in SIZES),
        *"process.minor_faults memory.used cpu.user cpu.system cpu.irqs cpu.softirqs".split(),
        *"cpu.context_switches cpu.online".split(),
    }
    assert not named(recorded, "cpu_idle_entry")
    assert len(named(recorded, "cpu_info")) >= os.cpu_count()


def test_the_interval_is_10_ms_unless_given(count):
    for options, interval in (((), 10), (("--interval", "50ms"), 50)):
        recorded = count("cpu.context_switches", *options, "--", "sleep", "0.6")
        periods = sorted(e["fields"]["period"] for e in readings(recorded, "cpu.context_switches"))
        # A loaded machine skips rounds, but does not move them.
        assert 0.5 < periods[len(periods) // 4] / MILLISECOND / interval < 2.5


def test_sizes_and_faults_are_those_of_proc(waiting, workload, start_recording, trace, tmp_path):
    awkward = shutil.copy(workload, tmp_path / "a) S 1 (b")
    process = waiting("wait", "touch=5000", "wait", program=awkward)
    recorder = start_recording("--only", "counters", "--counters", "process", "-p", process.pid)
    wait_until(lambda: values(events(trace, status=None), "process.resident"), "a reading")
    faults_before = minor_faults(process.pid)
    proceed(process)
    end(recorder)

    recorded = events(trace)
    pages = Path(f"/proc/{process.pid}/statm").read_text().split()
    for size, column in SIZES.items():
        assert values(recorded, f"process.{size}", pid=process.pid)[-1] == int(pages[column]) * PAGE
    assert len(values(recorded, "process.text")) == 1, "an unchanged value is left out"
    assert total(recorded, "process.minor_faults") == minor_faults(process.pid) - faults_before


def test_a_process_too_short_for_a_reading_has_all_its_faults(count, workload):
    script = f"{workload} touch=1; {workload} touch=1001; true"
    recorded = count("process", "--interval", "1h", "--", "sh", "-c", script)
    small, large = values(recorded, "process.minor_faults", comm="workload")
    assert large - small == pytest.approx(1000, abs=20)


def test_a_process_is_read_after_its_first_thread_has_exited(waiting, count):
    process = waiting("hand-over", "touch=3000", "wait")
    wait_until(lambda: " Z " in Path(f"/proc/{process.pid}/stat").read_text(), "the hand-over")
    recorded = count("process", "-d", "300ms", "-p", process.pid)
    assert values(recorded, "process.resident", pid=process.pid)[-1] > 2900 * PAGE


def proc_totals():
    """For CPU, by other means than weft's."""
    stat = Path("/proc/stat").read_text()
    times = [int(ticks) for ticks in re.search(rf"^cpu{CPU} (.*)", stat, re.M)[1].split()]
    tick = 1e9 / os.sysconf("SC_CLK_TCK")
    totals = {
        "cpu.user": (times[0] + times[1]) * tick,
        "cpu.system": (times[2] + times[5] + times[6]) * tick,
        "switches": int(re.search(r"^ctxt (\d+)", stat, re.M)[1]),
    }
    for name, path in (("cpu.irqs", "/proc/interrupts"), ("cpu.softirqs", "/proc/softirqs")):
        heading, *rows = (line.split() for line in Path(path).read_text().splitlines())
        column = 1 + heading.index(f"CPU{CPU}")
        totals[name] = sum(int(row[column]) for row in rows if len(row) > len(heading))
    return totals


def test_cpu_counters_lie_between_two_readings_of_proc(waiting, start_recording, trace):
    process = waiting("wait", "user=200", "kernel=200", "naps=500", "wait")
    os.sched_setaffinity(process.pid, {CPU})
    outer_start = proc_totals()
    recorder = start_recording("--only", "counters", "--counters", "cpu,system", "-p", process.pid)
    inner_start = proc_totals()
    proceed(process)
    inner_end = proc_totals()
    end(recorder)
    outer_end = proc_totals()

    recorded = events(trace)
    for name, key, where in (
        *((name, name, {"cpu": CPU}) for name in outer_start if name != "switches"),
        ("cpu.context_switches", "switches", {}),
        ("system.context_switches", "switches", {}),
    ):
        least, most = inner_end[key] - inner_start[key], outer_end[key] - outer_start[key]
        if name == "cpu.context_switches":
            least /= 2  # Some kernels hide their own threads' switches from programs.
        assert 0 < least <= total(recorded, name, **where) <= most, name
    assert total(recorded, "cpu.context_switches", cpu=CPU) >= 500


def test_network_counters_are_exact(trace):
    send = "import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0))\n"
    send += "for _ in range(20): s.sendto(bytes(972), s.getsockname())"
    raise_loopback = "import fcntl, socket, struct\n"
    raise_loopback += "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))\n"
    command = ["/usr/bin/python3", "-c", raise_loopback + send]
    options = ["-o", trace, "--only", "counters", "--counters", "net.lo"]
    subprocess.run(["unshare", "--net", WEFT, "record", *options, "--", *command], check=True)
    recorded = events(trace)
    for direction in ("sent", "received"):
        assert total(recorded, f"net.lo.{direction}_packets") == 20
        assert total(recorded, f"net.lo.{direction}_bytes") == 20 * 1000
        assert values(recorded, f"net.lo.{direction}_drops") == [0]


def test_software_events_cover_threads_and_children(count, workload):
    script = f"{workload} touch=2000 hand-over touch=3000 user=100 naps=50; true"
    recorded = count("software", "--", "sh", "-c", script)
    assert 5000 <= total(recorded, "page-faults") < 5600
    assert total(recorded, "task-clock") >= 99 * MILLISECOND
    assert total(recorded, "context-switches") >= 50
    command = named(recorded, "sched_process_exec")[0]["pid"]
    assert {event["pid"] for event in named(recorded, "counter")} == {command}


def test_software_events_of_a_running_process(waiting, start_recording, trace):
    process = waiting("touch=9000", "hand-over", "wait", "touch=2000", "wait")
    recorder = start_recording("--only", "counters", "--counters", "page-faults", "-p", process.pid)
    wait_until(lambda: values(events(trace, status=None), "page-faults"), "a reading")
    proceed(process)
    end(recorder)
    assert 2000 <= total(events(trace), "page-faults", pid=process.pid) < 2050


def test_a_hardware_counter_counts_or_is_named_as_missing(trace):
    options = ("--only", "counters", "--counters", "instructions,task-clock")
    messages = weft("record", "-o", trace, *options, "--", "true").stderr
    recorded = events(trace)
    if listing()["instructions"].startswith("missing"):
        assert "missing, so not recorded: instructions" in messages
        assert info(trace)["attributes"]["missing_counters"] == "instructions"
        assert names(recorded) == {"task-clock"}
    else:
        assert total(recorded, "instructions") > 10_000


def test_without_root(workload):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        steps = [shutil.copy(workload, folder), "touch=3000", "user=100", "naps=500"]
        options = ["--only", "counters", "--counters", "cpu,process,memory,software"]
        result = subprocess.run(
            [shutil.copy(WEFT, folder), "record", *options, "--", *steps],
            **dict(cwd=folder, user=65534, group=65534, extra_groups=[]),
            **dict(stderr=subprocess.PIPE, text=True),
        )
        assert result.returncode == 0, result.stderr
        recorded = events(folder / "trace.weft")
    assert re.search(r"missing.*cpu.context_switches.*\n.*needs root", result.stderr)
    assert "cpu.context_switches" not in names(recorded)
    assert values(recorded, "process.resident")[-1] > 2900 * PAGE
    assert total(recorded, "process.minor_faults") >= 3000
    assert total(recorded, "cpu.user") > 0
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "2\n":
        assert total(recorded, "page-faults:u") >= 3000
        assert not names(recorded) & {"page-faults", "context-switches", "context-switches:u"}


@pytest.mark.parametrize(
    "contents, pattern, value",
    [
        ("42\n", "", 42),
        ("cpu0 -1.5e3 7", "", -1500),
        ("0x1f", "", 31),
        ("a: 1\nb2: 22 kB\n", ":^b2:", 22),
        ("x=1,y=2,z=3", ":y=([0-9]{1,3})", 2),
        ("1234", ":^(..)", 12),
        ("queue:\n5\n", ":queue:", None),
        ("5", ":absent", None),
        ("nan inf 1e999", "", None),
        ("", "", None),
        pytest.param("7" + " " * (1 << 20), "", None, id="too-large"),
    ],
)
def test_a_number_in_a_file(contents, pattern, value, tmp_path, trace):
    (tmp_path / "a:b,c").write_text(contents)
    name = rf"file:{tmp_path}/a\:b,c{pattern}"
    options = ("--only", "counters", "--counters", name)
    messages = weft("record", "-o", trace, *options, "--", "true").stderr
    assert values(events(trace), name) == ([] if value is None else [value])
    assert ("has no value" in messages) == (value is None)


def test_a_file_that_appears_changes_and_is_reset(waiting, start_recording, trace, tmp_path):
    file = tmp_path / "number"
    level, change = f"file:{file}", f"file-delta:{file}"
    options = ("--only", "counters", "--counters", level, "--counters", change)
    recorder = start_recording(*options, "-p", waiting("wait").pid)
    for number in (100, 130, 5, 12):
        (tmp_path / "new").write_text(f"{number}\n")
        (tmp_path / "new").rename(file)
        wait_until(lambda: number in values(events(trace, status=None), level), "the reading")
    end(recorder)
    recorded = events(trace)
    assert values(recorded, level) == [100, 130, 5, 12]
    assert [amount for amount in values(recorded, change) if amount] == [30, 7]


def test_a_file_that_never_answers_holds_nothing_up(tmp_path, trace, workload):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "number").write_text("1")
    stuck, plain = f"file:{tmp_path}/fifo", f"file:{tmp_path}/number"
    options = ("--only", "counters", "--counters", stuck, "--counters", f"cpu,{plain}")
    started = time.monotonic()
    messages = weft("record", "-o", trace, *options, "--", workload, "user=100").stderr
    assert time.monotonic() - started < 20
    assert f"{tmp_path}/fifo did not answer" in messages
    assert names(events(trace)) >= {plain, "cpu.user"} and stuck not in names(events(trace))


def test_choosing():
    assert set(listing("process.*_faults")) == {"process.minor_faults", "process.major_faults"}
    assert set(listing("process,!process.*_faults")) == {f"process.{size}" for size in SIZES}
    assert set(listing("!memory")) == set(listing("default")) - set(listing("memory"))
    assert set(listing("r01c2", "cycles")) == {"r01c2", "cycles"}
    assert set(listing()) == set(listing("all")) > set(listing("hardware")) > {"cycles"}
    assert listing()["process.resident"].split()[:4] == ["yes", "process", "absolute", "bytes"]


@pytest.mark.parametrize(
    "option, message",
    [
        ("--counters=cpu.usr", "no counter matches 'cpu.usr'"),
        ("--counters=proc", "see: weft list counters"),
        ("--counters=cpu,", "no counter matches ''"),
        ("--counters=/proc/loadavg", "write file:/proc/loadavg"),
        ("--counters=file:", "names no file"),
        ("--counters=file:/proc/stat:(", "bad pattern '('"),
        ("--interval=10us", "--interval"),
        ("--interval=0", "--interval"),
    ],
)
def test_bad_usage(option, message, trace):
    result = weft("record", "-o", trace, option, "-d", "1s", "-p", os.getpid(), status=2)
    assert message in result.stderr
    assert not trace.exists()


@pytest.mark.parametrize("interval", [(), ("--interval", "1ms")], ids=["default", "1ms"])
def test_a_cpu_never_spends_more_time_than_has_passed(interval, record, workload):
    """The kernel advances these totals by 10 ms at once."""
    command = ("taskset", "-c", CPU, workload, "user=200", "kernel=200")
    recorded = record("--only", "counters", *interval, "--", *command)
    times = [readings(recorded, f"cpu.{kind}", cpu=CPU) for kind in ("user", "system", "steal")]
    shares = {}
    for event in sum(times, []):
        fields = event["fields"]
        assert fields["value"] <= fields["period"]
        shares[event["ts"]] = shares.get(event["ts"], 0) + fields["value"] / fields["period"]
    assert max(share for _, share in sorted(shares.items())[:-1]) <= 1.000001
    assert all(e["fields"]["period"] > 90 * MILLISECOND for each in times for e in each[:-1])
    assert sum(e["fields"]["value"] for e in sum(times, [])) >= 370 * MILLISECOND
