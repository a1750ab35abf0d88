"""Counters of other machines: fake /sys and /proc in a private mount namespace, and guests."""

import shlex
import subprocess

import pytest
from counters import names, readings, total, values
from guest import LINUX_6_1_ARM64, LINUX_6_12
from guest_jobs import Job, guest_job
from harness import WEFT, events, named

CPUS = "/sys/devices/system/cpu"
PMUS = "/sys/bus/event_source/devices"
# Each is replaced as a whole if a test gives any file in it.
FOLDERS = (CPUS, PMUS, "/sys/class", "/sys/block")


@pytest.fixture
def fake(tmp_path):
    """fake(files, arguments...) runs weft on a machine that has these files."""
    root = tmp_path / "machine"

    def run(files, *arguments):
        mounts = set()
        for path, text in files.items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")
            mounts.add(next((top for top in FOLDERS if path.startswith(f"{top}/")), path))
        script = [f"mount --bind {root}{path} {path}" for path in mounts]
        script.append(shlex.join(["exec", str(WEFT), *map(str, arguments)]))
        command = ["unshare", "--mount", "sh", "-ec", "\n".join(script)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def record_on(fake, trace, tmp_path):
    """Reads once with `files`, and once more after they have become `later`."""

    def run(files, counters, later={}):
        script = "true"
        for index, (path, text) in enumerate(later.items()):
            (tmp_path / f"later{index}").write_text(f"{text}\n")
            script += f"; cat {tmp_path}/later{index} >{path}"
        options = ("--only", "counters", "--counters", counters, "--interval", "1h")
        fake(files, "record", "-o", trace, *options, "--", "sh", "-ec", script)
        return events(trace)

    return run


def cpus(count):
    with open(f"{CPUS}/possible") as possible:
        real = possible.read().strip()
    return {f"{CPUS}/possible": real, f"{CPUS}/online": real, f"{CPUS}/present": f"0-{count - 1}"}


def cores(recorded, *fields):
    described = named(recorded, "cpu_info")
    assert [event["cpu"] for event in described] == list(range(len(described)))
    return [tuple(event["fields"].get(field) for field in fields) for event in described]


def test_big_little(record_on):
    parts = [0xD05, 0xD05, 0xD0B, 0xD44, 0xFFF]
    files = cpus(6) | {
        "/proc/cpuinfo": "\n".join(
            f"processor\t: {cpu}\nCPU implementer\t: 0x41\nCPU part\t: {part:#x}\n"
            for cpu, part in enumerate(parts)
        ),
        f"{CPUS}/cpu3/cpufreq/cpuinfo_max_freq": 2_800_000,
    }
    for cpu, capacity in enumerate([250, 250, 700, 1024, 1024]):
        files[f"{CPUS}/cpu{cpu}/cpu_capacity"] = capacity
    recorded = record_on(files, "cpu.online")
    assert cores(recorded, "name", "cluster", "cluster_name", "max_frequency") == [
        ("Cortex-A55", 0, "little", None),
        ("Cortex-A55", 0, "little", None),
        ("Cortex-A76", 1, "medium", None),
        ("Cortex-X1", 2, "big", 2_800_000_000),
        ("implementer 0x41 part 0xfff", 3, "big", None),
        (None, None, None, None),
    ]


def test_hybrid_x86(record_on):
    files = cpus(4) | {
        "/proc/cpuinfo": "".join(f"processor\t: {n}\nmodel name\t: Core i7\n\n" for n in range(4)),
        f"{PMUS}/cpu_core/cpus": "0,2",
        f"{PMUS}/cpu_atom/cpus": "1,3",
        f"{CPUS}/cpu0/cpu_capacity": 1024,
        f"{CPUS}/cpu2/cpu_capacity": 1005,
    }
    assert cores(record_on(files, "cpu.online"), "name", "cluster", "cluster_name") == 2 * [
        ("Core i7", 0, "performance"),
        ("Core i7", 1, "efficiency"),
    ]


def test_frequency(record_on):
    files = cpus(4)
    for policy, members, kilohertz in ((0, "0 1", 600_000), (2, "2", 2_400_000), (3, "3", "<n/a>")):
        files[f"{CPUS}/cpufreq/policy{policy}/related_cpus"] = members
        files[f"{CPUS}/cpufreq/policy{policy}/scaling_cur_freq"] = kilohertz
    later = {f"{CPUS}/cpufreq/policy0/scaling_cur_freq": 1_800_000}
    recorded = record_on(files, "cpu.frequency", later)
    assert [values(recorded, "cpu.frequency", cpu=cpu) for cpu in range(4)] == [
        [600e6, 1800e6],
        [600e6, 1800e6],
        [2400e6],
        [],
    ]


def test_sensors(record_on, fake):
    chips = {
        "hwmon0": {"name": "board", "temp1_input": -5500, "temp1_label": "Inlet\x1b[2J"},
        "hwmon1": {"name": "psu", "in0_input": 12100, "fan1_input": 900, "curr1_input": ""},
        "hwmon2": {"name": "nvme", "temp1_input": 40000, "energy1_input": 1_000_000},
        "hwmon10": {"name": "nvme", "temp1_input": 50000, "power1_average": 2_500_000},
    }
    files = {
        f"/sys/class/hwmon/{chip}/{name}": text
        for chip, contents in chips.items()
        for name, text in contents.items()
    }
    recorded = record_on(files, "hwmon", {"/sys/class/hwmon/hwmon2/energy1_input": 4_000_000})
    assert {name: values(recorded, name) for name in names(recorded)} == {
        "hwmon.board.temp1": [-5.5],
        "hwmon.psu.in0": [12.1],
        "hwmon.psu.fan1": [900],
        "hwmon.nvme.temp1": [40],
        "hwmon.nvme.energy1": [3],
        "hwmon.nvme-2.temp1": [50],
        "hwmon.nvme-2.power1": [2.5],
    }
    listing = fake(files, "list", "counters", "hwmon.board").stdout
    assert "celsius" in listing and "Inlet" in listing and "\x1b" not in listing


def test_memory_and_disks(record_on):
    def disks(*columns):
        numbers = " ".join(map(str, columns))
        return "".join(f"   8 {n} {name} {numbers}\n" for n, name in enumerate(("sda", "sda1")))

    files = {
        "/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 600 kB\nSwapCached: 1 kB\nCached: 50 kB",
        "/proc/diskstats": disks(*[10] * 17),
        "/sys/block/sda/size": 1,
    }
    recorded = record_on(files, "!cpu,!process,!net", {"/proc/diskstats": disks(*range(11, 28))})
    assert {name: total(recorded, name) for name in names(recorded)} == {
        "memory.total": 1000 * 1024,
        "memory.used": 400 * 1024,
        "memory.available": 600 * 1024,
        "memory.cached": 50 * 1024,
        "disk.sda.reads": 1,
        "disk.sda.read_bytes": 3 * 512,
        "disk.sda.writes": 5,
        "disk.sda.written_bytes": 7 * 512,
        "disk.sda.busy": 10e6,
    }


def test_interrupts_of_many_cpus_with_one_offline(record_on):
    online = [cpu for cpu in range(300) if cpu != 1]

    def table(factor):
        row = "".join(f"{cpu * factor:11}" for cpu in online)
        heading = "     " + "".join(f"CPU{cpu:<8}" for cpu in online)
        return f"{heading}\n  9:{row}  GICv3  27 Level\nLOC:{row}  Timer\nERR:{factor:11}"

    recorded = record_on({"/proc/interrupts": table(1)}, "cpu.irqs", {"/proc/interrupts": table(4)})
    by_cpu = {event["cpu"]: event["fields"]["value"] for event in readings(recorded, "cpu.irqs")}
    assert by_cpu == {cpu: 6 * cpu for cpu in online}


@guest_job(LINUX_6_12)
def folder(guest, scratch):
    script = f"""
        only="--only counters --counters"
        weft record -o all.weft $only cpu,disk,page-faults,process -a &
        until [ -e all.weft ]; do sleep 0.1; done
        echo 0 >{CPUS}/cpu1/online; sleep 0.5
        echo 1 >{CPUS}/cpu1/online; sleep 0.5
        taskset 2 workload touch=3000
        dd if=/dev/nvme0n1 of=/dev/null bs=4096 count=25 iflag=direct
        kill $!; wait

        mkdir /sys/fs/cgroup/box
        weft record -o bare.weft $only page-faults --cgroup /box -d 10ms 2>bare.messages
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        weft record -o box.weft $only page-faults --cgroup /box &
        until [ -e box.weft ]; do sleep 0.1; done
        workload touch=9000
        sh -c 'echo $$ >/sys/fs/cgroup/box/cgroup.procs; exec workload touch=2000'
        kill $!; wait
    """
    return Job(script, [guest.compile("counters/workload.c", scratch)])


def test_hotplug_idle_disk_and_cgroup(folder):
    recorded = events(folder / "all.weft")
    assert values(recorded, "cpu.online", cpu=0) == [1]
    assert values(recorded, "cpu.online", cpu=1) == [1, 0, 1]
    back = readings(recorded, "cpu.online", cpu=1)[-1]["ts"]
    later = [event for event in recorded if event["ts"] > back]
    assert total(later, "page-faults", cpu=1) >= 3000
    assert total(recorded, "disk.nvme0n1.read_bytes") == 25 * 4096
    assert total(recorded, "disk.nvme0n1.reads") == 25
    assert values(recorded, "process.resident", pid=1)

    for cpu in (0, 1):
        idling = [e for e in named(later, "cpu_idle_entry", "cpu_idle_exit") if e["cpu"] == cpu]
        assert len(idling) > 10
        for first, second in zip(idling, idling[1:]):
            assert first["event"] != second["event"]
            assert first["event"] == "cpu_idle_exit" or first["fields"] == second["fields"]

    assert "no perf_event controller" in (folder / "bare.messages").read_text()
    assert 2000 <= total(events(folder / "box.weft"), "page-faults") < 3000


RAW_CYCLES = [f"r{'0' * zeros}11" for zeros in range(12)]


@guest_job(LINUX_6_1_ARM64)
def arm_folder(guest, scratch):
    """QEMU counts a cycle for each nanosecond, and has six counters to share beside that one."""
    raw = ",".join(RAW_CYCLES)
    script = f"""
        only="--only counters --counters task-clock,cycles"
        weft record -o alone.weft $only,cpu_cycles,cache-misses,cpu -- workload user=300 2>said
        weft record -o shared.weft $only,{raw} --interval 200ms -- workload user=1000
    """
    return Job(script, [guest.compile("counters/workload.c", scratch)])


def test_an_emulated_arm_pmu(arm_folder):
    assert "missing, so not recorded: cache-misses" in (arm_folder / "said").read_text()
    alone = events(arm_folder / "alone.weft")
    assert cores(alone, "name", "cluster") == 2 * [("Cortex-A72", 0)]
    assert "cache-misses" not in names(alone)
    for name in ("cycles", "cpu_cycles"):
        assert total(alone, name) == pytest.approx(total(alone, "task-clock"), rel=0.25)
    # Unscaled, each would have 7/13 of it.
    shared = events(arm_folder / "shared.weft")
    for name in RAW_CYCLES:
        assert total(shared, name) == pytest.approx(total(shared, "task-clock"), rel=0.25)


def test_energy_is_spread_over_the_time_since_the_sensor_last_moved(fake, trace):
    sensor = "/sys/class/hwmon/hwmon0/energy1_input"
    files = {"/sys/class/hwmon/hwmon0/name": "meter", sensor: 1_000_000}
    script = f"for total in 5 8; do sleep 0.3; echo ${{total}}000000 1<>{sensor}; done; sleep 0.1"
    options = ("--only", "counters", "--counters", "hwmon")
    fake(files, "record", "-o", trace, *options, "--", "sh", "-c", script)
    first = readings(events(trace), "hwmon.meter.energy1")[0]["fields"]
    # Nobody knows since when the first 4 joules had built up.
    assert first["value"] == 3 and first["period"] > 100e6
