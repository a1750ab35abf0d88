"""CTF: traces that LTTng makes here and made-up ones, against babeltrace2."""

import json
import struct

import pytest

from foreign_writers import EVERY_KIND, Ctf, every_kind
from harness import events, info, named, weft
from lttng_daemon import running_lttng
from reference_readers import assert_same_events, babeltrace

START = 5 * 10**9 + 7  # the made-up clock's offset


@pytest.fixture(scope="module")
def lttng(program):
    with running_lttng(program) as control:
        yield control


def assert_as_babeltrace(folder):
    theirs, discarded = babeltrace(folder)
    ours = events(folder)
    assert theirs
    assert_same_events(ours, theirs)
    assert info(folder)["lost"] == discarded
    return ours


def test_lttng_fields_contexts_and_rotation(lttng):
    folder = lttng.begin("rotated")
    lttng("add-context -u -t vpid -t vtid -t procname -t ip -t pthread_id")
    lttng("start")
    lttng.emit(40)
    lttng("rotate")
    lttng.emit(30)
    lttng("destroy")
    ours = assert_as_babeltrace(folder)
    assert [event["fields"]["number"] for event in ours] == [*range(40), *range(30)]
    assert ours[0]["comm"] == "lttng_events" and ours[0]["fields"]["context"]["ip"]
    assert [len(events(chunk)) for chunk in sorted((folder / "archives").iterdir())] == [40, 30]
    report = json.loads(weft("report", "--json", folder).stdout)
    assert report["app_events"] == [{"name": "sample:kinds", "count": 70}]


def test_lttng_discards_add_up(lttng):
    small = "--subbuf-size 4k --num-subbuf 2 --read-timer 200000"
    folder = lttng.begin("full", f"--buffers-pid {small}")
    lttng("start")
    lttng.emit(5000)
    lttng("destroy")
    kept = len(named(assert_as_babeltrace(folder), "sample:kinds"))
    assert kept < 5000 and kept + info(folder)["lost"] == 5000


def test_lttng_snapshots_that_overlap(lttng):
    folder = lttng.begin("snapshots", session="--snapshot")
    lttng("start")
    for _ in range(2):
        lttng.emit(10)
        lttng("snapshot record")
    lttng("destroy")
    assert len(assert_as_babeltrace(folder)) == 20


@pytest.mark.parametrize("order", "<>")
def test_every_kind_of_field_and_a_slow_clock_that_wraps(tmp_path, order):
    ctf = Ctf({"kinds": EVERY_KIND}, order, frequency=32768)
    times = [2**32 - 5, 2**32 + 5, 2**33 - 1]
    packet = ctf.packet([every_kind(ctf, ts, tag) for ts, tag in zip(times, [0, 3, 5])])
    ours = assert_as_babeltrace(ctf.write(tmp_path, stream=packet))
    assert [event["fields"]["choice"] for event in ours] == [
        {"number": -5}, {"text": 'a "b"'}, {"pair": {"a": 1, "b": 2}}
    ]


def test_our_own_export(trace, tmp_path):
    weft("record", "-o", trace, "--", "sleep", "0.02")
    weft("export", "--format", "ctf", "-o", tmp_path / "ctf", trace)
    assert_as_babeltrace(tmp_path / "ctf")
    ours, exported = (json.loads(weft("report", "--json", path).stdout)
                      for path in (trace, tmp_path / "ctf"))
    assert exported["syscalls"] == ours["syscalls"]
    assert exported["threads"] == ours["threads"]
    assert [wait["duration"] for wait in exported["waits"]] == [
        wait["duration"] for wait in ours["waits"]
    ]


@pytest.fixture
def ticks():
    """A trace's writer, and three packets of ten events."""
    ctf = Ctf({"tick": "s64 number; string text;"})
    rows = [(100 + n, "tick", n, "x") for n in range(30)]
    return ctf, [ctf.packet(rows[10 * n:10 * n + 10], sequence=n) for n in range(3)]


def numbers(folder, status=0):
    return [event["fields"]["number"] for event in named(events(folder, status=status), "tick")]


def test_events_larger_than_the_window(tmp_path):
    ctf = Ctf({"tick": "s64 number; string text;"})
    sizes = [10, 40000, 300000, 3, *[999] * 100]
    packet = ctf.packet([(n, "tick", n, "y" * size) for n, size in enumerate(sizes)])
    ours = events(ctf.write(tmp_path, stream=packet))
    assert [len(event["fields"]["text"]) for event in ours] == sizes


def test_losses_across_files_with_a_counter_that_wraps(tmp_path):
    ctf = Ctf({"tick": "s64 number;"})
    counts = [(0, 0), (1, 2**32 - 2), (2, 3), (5, 3)]
    packets = [ctf.packet([(100 * (n + 1), "tick", n)], sequence=sequence, discarded=discarded)
               for n, (sequence, discarded) in enumerate(counts)]
    ctf.write(tmp_path / "b", first=packets[0] + packets[1])
    ctf.write(tmp_path / "a" / "deeper", second=packets[2] + packets[3])
    assert numbers(tmp_path) == [0, 1, 2, 3]
    assert [(loss["ts"] - START, loss["fields"]["count"], loss["fields"]["duration"])
            for loss in named(events(tmp_path), "lost")] == [
        (100, 2**32 - 2, 100), (200, 5, 100), (300, None, 100)
    ]
    assert "whole packets" in weft("info", tmp_path).stderr


def test_a_cut_stream_gives_the_events_before_the_cut(ticks, tmp_path):
    ctf, packets = ticks
    size = len(packets[0])
    for cut, count in [(0, 0), (20, 0), (size - 1, 10), (size + 30, 10), (size + 54 + 50, 13)]:
        ctf.write(tmp_path, stream=b"".join(packets)[:cut])
        assert numbers(tmp_path, status=3) == list(range(count))


def test_the_index_shows_a_cut_between_packets_and_a_missing_file(ticks, tmp_path):
    ctf, packets = ticks
    (ctf.write(tmp_path, stream=packets[0]) / "index").mkdir()
    size = len(packets[0])
    index = struct.pack(">4I4Q", 0xC1F1DCC1, 1, 0, 16, 0, 8 * size, size, 8 * size)
    (tmp_path / "index" / "stream.idx").write_bytes(index)
    assert numbers(tmp_path, status=3) == list(range(10))
    (tmp_path / "index" / "stream.idx").rename(tmp_path / "index" / "other.idx")
    assert "other is missing" in weft("info", tmp_path, status=3).stderr


@pytest.mark.parametrize("offset, kept", [(0, 0), (22, 0), (54 + 4 * 15, 4)],
                         ids=["magic", "size", "event"])
def test_damage_costs_only_its_packet(ticks, tmp_path, offset, kept):
    ctf, packets = ticks
    packets[1] = packets[1][:offset] + b"\xff" * 8 + packets[1][offset + 8:]
    ctf.write(tmp_path, stream=b"".join(packets))
    assert numbers(tmp_path, status=3) == [*range(10 + kept), *range(20, 30)]


def test_cut_metadata_keeps_what_it_declares(ticks, tmp_path):
    ctf, packets = ticks
    whole = ctf.metadata
    for text, count in [(whole + "event { name", 10), (whole[:-20], 0), (whole[:200], 0), ("", 0)]:
        ctf.metadata = text
        assert numbers(ctf.write(tmp_path, stream=packets[0]), status=3) == list(range(count))


@pytest.mark.parametrize("fields", [
    "u64 length; u64 values[length];",
    "u64 length; struct { } values[length][length];",
    "s64 number; u8 values[4000000000];",
    "s64 number; u8 values[nothing];",
    "struct { " * 100 + "u8 deep; " + "} inner; " * 100,
])
def test_declared_sizes_are_not_believed(tmp_path, fields):
    ctf = Ctf({"tick": fields})
    assert not events(ctf.write(tmp_path, stream=ctf.packet([(1, "tick", 2**31)])), status=3)


def test_what_cannot_be_read_is_named(ticks, tmp_path):
    ctf, packets = ticks
    assert "holds no trace" in weft("info", tmp_path, status=1).stderr
    ctf.write(tmp_path, stream=packets[0])
    for name in ("stream", "metadata"):
        assert "name the folder" in weft("info", tmp_path / name, status=1).stderr
    for text, words in [
        ('\x1e{"type": "preamble", "version": 3}', "version of CTF '3'"),
        (Ctf({"tick": "integer { size = 128; } wide;"}).metadata, "more than 64 bits"),
    ]:
        (tmp_path / "metadata").write_text(text)
        assert words in weft("info", tmp_path, status=1).stderr


@pytest.mark.parametrize("seconds", ["9300000000", "-100"])
def test_a_time_that_does_not_fit_is_not_made_up(tmp_path, seconds):
    ctf = Ctf({"tick": "s64 n;"})
    ctf.metadata = ctf.metadata.replace("offset_s = 5", f"offset_s = {seconds}")
    result = weft("print", ctf.write(tmp_path, a=ctf.packet([(1, "tick", 1)])), status=3)
    assert not result.stdout and "before 1970 or after 2262" in result.stderr


@pytest.mark.parametrize("end", [2**63 - 1, 2**63, 2**64 - 1])
def test_a_loss_does_not_last_until_an_end_that_was_never_written(tmp_path, end):
    ctf = Ctf({"tick": "s64 n;"})
    last = bytearray(ctf.packet([(20, "tick", 2)], sequence=1, discarded=3))
    struct.pack_into("<Q", last, 14, end)
    found = events(ctf.write(tmp_path, a=ctf.packet([(10, "tick", 1)]) + last))
    assert [event["ts"] - START for event in named(found, "tick")] == [10, 20]
    (loss,) = named(found, "lost")
    assert loss["fields"]["count"] == 3 and loss["fields"]["duration"] <= 10
