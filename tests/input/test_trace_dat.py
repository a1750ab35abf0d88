"""trace.dat, against trace-cmd. The files that a real kernel writes are in test_guest_system.py."""

import random
import resource
import subprocess
from collections import Counter

import pytest
from harness import IS_SANITIZED, ROOT, events, info, named, weft
from trace_dat_checks import TRACE_CMD, check_against_trace_cmd
from trace_dat_files import PAGE, Machine, TraceDat, mixed, sample

PUBLIC = ROOT.parent / "shared" / "traces"
PUBLIC_NAMES = [
    "arm32-v6-thermal-bprint",
    "arm64-v6-sched-bprint",
    "i686-v6-funcgraph",
    pytest.param("x86_64-v6-amdgpu", marks=pytest.mark.slow),
    pytest.param("x86_64-v7-zstd-kstack", marks=pytest.mark.slow),
]
LITTLE = Machine()
MACHINES = [LITTLE, Machine("<", 4), Machine(">", 8), Machine(">", 4)]
VARIANTS = {
    "6": TraceDat.version_6,
    "7": TraceDat.version_7,
    "7-zlib": lambda trace: trace.version_7(b"zlib"),
}
needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason="../shared/traces is absent")


@pytest.fixture
def write(tmp_path):
    def run(data):
        (tmp_path / "any-name").write_bytes(data)
        return tmp_path / "any-name"

    return run


def essence(found):
    return [(event["ts"], event["event"], event["fields"]) for event in found]


@needs_public
@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_public_files(name):
    check_against_trace_cmd(PUBLIC / "tracedat" / f"{name}.dat")


@needs_public
def test_counts_of_public_files():
    for path in (PUBLIC / "tracedat").iterdir():
        lines = (PUBLIC / "expected" / f"tracedat-{path.stem}.counts").read_text().splitlines()
        assert info(path)["counts"] == {name: int(count) for count, name in map(str.split, lines)}


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_every_machine_and_variant(machine, write):
    trace = sample(machine)
    found = check_against_trace_cmd(
        write(trace.version_6()), "big" if machine.order == ">" else "little"
    )
    assert named(found, "mixed")[1]["fields"] == {
        "tiny": -3,
        "small": -300,
        "state": "BROKEN",
        "wide": -1,
        "huge": (1 << 63) + 1,
        "what": "Start context switch",
        "path": "/p",
        "near": "near",
        "counts": [1, 0xFFFFFFFF],
        "instance": "side",
    }
    printed = named(found, "bprint")[0]["fields"]
    assert printed["message"] == f"disk has -5 of {1 << 40}, 00ab% at beta"
    assert printed["ip_name"] == "alpha"
    stack = named(found, "kernel_stack")[0]["stack"]
    assert [frame["function"] for frame in stack] == (["alpha", "beta"] * 5)[:9]
    assert stack[0]["address"] == 0x110
    assert {event["comm"] for event in found} == {"a name: odd", "worker", "thread 77"}
    assert events(write(trace.version_7())) == events(write(trace.version_7(b"zlib"))) == found


def test_files_that_trace_cmd_converted(write, tmp_path):
    original = write(sample(LITTLE).version_6())
    for compression in ("zstd", "none"):
        converted = tmp_path / compression
        options = ["--file-version", "7", "--compression", compression, "-o", converted]
        subprocess.run([*TRACE_CMD, "convert", "-i", original, *options], check=True)
        assert check_against_trace_cmd(converted) == events(original)


def test_padding_absolute_stamps_and_losses(write):
    record = mixed(LITTLE, 1)
    discarded = LITTLE.head(29, 5) + LITTLE.pack("I", 12) + bytes(8)
    absolute = LITTLE.head(31, 9) + LITTLE.pack("I", 3)
    pages = LITTLE.page(1000, LITTLE.entry(0, record) + discarded + LITTLE.entry(10, record))
    pages += LITTLE.page(5000, LITTLE.entry(0, record) + absolute + LITTLE.entry(0, record), 1234)
    pages += LITTLE.page(1 << 40, LITTLE.entry(0, record), lost=0)
    path = write(TraceDat(LITTLE, {"": [pages]}).version_6())
    found = check_against_trace_cmd(path)
    assert [e["ts"] for e in named(found, "mixed")] == [1000, 1015, 5000, (3 << 27) + 9, 1 << 40]
    assert (info(path)["lost"], info(path)["uncounted_losses"]) == (1234, 1)
    first = named(found, "lost")[0]
    assert (first["ts"], first["fields"]["duration"]) == (1015, 5000 - 1015)


def clock_samples(flags):
    times, offsets = (10**9, 2 * 10**9, 4 * 10**9), (500, 9000, -70 % (1 << 64))
    cpu = LITTLE.pack("I9Q", 3, *times, *offsets, 1, 1, 1)
    return LITTLE.pack("QII", 1, flags, 3) + cpu * 3 + bytes(8 * 9)


@pytest.mark.parametrize(
    "option",
    [
        (1, b"0x5f5e100\0"),
        (7, b"-12345\0"),
        (14, LITTLE.pack("IIQ", 1234567, 21, 0)),
        (12, clock_samples(0)),
        (12, clock_samples(1)),
    ],
    ids=["date", "offset", "cycles", "guest", "interpolated"],
)
def test_options_that_change_times(option, write):
    trace = sample(LITTLE)
    del trace.instances["side"]
    plain = info(write(trace.version_6()))["end"]
    trace.options.append(option)
    assert check_against_trace_cmd(write(trace.version_6()))[-1]["ts"] != plain


def test_reading_commands(write):
    data = sample(LITTLE).version_7(b"zlib")
    path = write(data)
    attributes = info(path)["attributes"]
    assert (attributes["host"], attributes["architecture"]) == ("board", "ppc")
    assert weft("print", "-", input=data, text=False).stdout.decode() == weft("print", path).stdout
    assert [event["fields"]["wide"] for event in events(path, "--where", "wide < -97")] == [
        -98,
        -99,
    ]
    assert "wide" in weft("print", "--where", "nothing == 1", path, status=2).stderr
    within = [event for event in events(path) if 1.1e9 <= event["ts"] <= 1.2e9]
    assert essence(events(path, "--from", "100ms", "--to", "200ms")) == essence(within)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_cut_file_gives_what_is_left(variant, write):
    trace = sample(LITTLE, rounds=300)
    del trace.instances["side"]
    data = VARIANTS[variant](trace)
    whole = {(event["ts"], event["event"]): event for event in events(write(data))}
    counts = []
    for size in (10, 17, 40, 500, *range(2500, len(data) - 300, len(data) // 9)):
        path = write(data[:size])
        assert "cut short" in weft("info", path, status=3).stderr
        found = events(path, status=3)
        for event in found:
            original = whole[event["ts"], event["event"]]
            assert event["fields"] == original["fields"] and event["cpu"] in (
                original["cpu"],
                None,
                -1,
            )
        counts.append(len(found))
    assert counts == sorted(counts) and counts[-1] > len(whole) / 3


def test_a_file_that_lost_only_its_index_is_read_whole(write):
    trace = sample(LITTLE)
    del trace.instances["side"]
    data = trace.version_7(b"zlib")
    assert events(write(data)) == events(write(data[:-80]), status=3)


@pytest.mark.parametrize("place, bytes_", [(8, b"\xff\x7f"), (6, b"\x7f"), (20, b"\xee\xee")])
def test_a_damaged_page_costs_only_itself(place, bytes_, write):
    """Its length, its stamp, or the id of its first record."""
    data = bytearray(sample(LITTLE).version_6())
    whole = essence(events(write(data)))
    start = 2 * PAGE + place
    data[start : start + len(bytes_)] = bytes_
    found = essence(events(write(data), status=3))
    assert 0 < len(whole) - len(found) < 40 and all(event in whole for event in found)


def test_a_damaged_block_costs_only_itself(write):
    data = bytearray(sample(LITTLE, rounds=300).version_7(b"zlib"))
    whole = Counter(info(write(data))["counts"])
    data[PAGE + 100] ^= 0xFF
    left = Counter(info(write(data), status=3)["counts"])
    assert list(whole - left) == ["mixed"] and left["mixed"] > 100


def test_declared_sizes_take_no_memory(write):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    plain, packed = sample(LITTLE).version_6(), sample(LITTLE).version_7(b"zlib")
    for data, place in ((plain, plain.index(b"header_page") + 12), (plain, 14), (packed, PAGE + 8)):
        path = write(data[:place] + b"\0\0\0\x7f" + data[place + 4 :])
        result = weft("info", path, status=3, preexec_fn=None if IS_SANITIZED else limit_memory)
        assert "memory" not in result.stderr


def test_random_damage_never_crashes(write):
    generator = random.Random(1)
    for make in VARIANTS.values():
        data = make(sample(LITTLE, rounds=10))
        for _ in range(25):
            damaged = bytearray(data)
            for _ in range(generator.choice((1, 5, 40))):
                damaged[generator.randrange(10, len(data))] = generator.choice((0, 255, 57, 37))
            assert weft("print", write(damaged), status=None).returncode in (0, 1, 3)


def test_unsupported_variants_are_named(write):
    trace = sample(LITTLE, rounds=1)
    for data, words in (
        (trace.version_6().replace(b"tracing6", b"tracing8"), "version '8'"),
        (trace.version_7(b"lzma"), "compressed with 'lzma'"),
        (TraceDat(LITTLE, {"": [b""]}).version_6().replace(b"flyrecord", b"latency  "), "latency"),
    ):
        assert words in weft("print", write(data), status=1).stderr


def test_oddities_are_told(write):
    empty = TraceDat(LITTLE, {"": [b""]})
    for data in (empty.version_6(), empty.version_7()):
        assert "holds no events" in weft("print", write(data)).stderr
    trace = sample(LITTLE, rounds=1)
    trace.options += [(2, b"CPU: 0\ndropped events: 17\n\0"), (4, b"local [counter]\n\0")]
    said = weft("print", write(trace.version_6())).stderr
    assert "dropped 17 events" in said and "ticks of the clock 'counter'" in said
