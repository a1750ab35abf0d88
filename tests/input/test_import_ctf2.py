"""CTF 2: a made-up trace, and those of LTTng and babeltrace2, against babeltrace2 2.1."""

import struct

import ctf2_writer
import pytest
from guest_packages import unpacked_programs
from harness import events, info, named, weft
from lttng_daemon import running_lttng
from reference_readers import SHARED, assert_same_events, babeltrace, manifest, run

WHOLE = ctf2_writer.metadata()


def write(folder, metadata=WHOLE):
    (folder / "metadata").write_bytes(metadata)
    (folder / "stream").write_bytes(ctf2_writer.packet())
    return folder


def in_packets(text):
    packets = b""
    for part in (text[:1000], text[1000:]):
        bits = 8 * (44 + len(part))
        packets += struct.pack(">I20xII3xBB3xI", 0x75D11D57, bits, bits + 8, 2, 0, 352)
        packets += part + b"\0"
    return packets


@pytest.mark.parametrize("metadata", [
    WHOLE, in_packets(WHOLE), b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n").rstrip(),
], ids=["plain", "packets", "edited"])
def test_every_kind_of_field(tmp_path, metadata):
    tick, kinds = events(write(tmp_path, metadata))
    assert [(tick["event"], tick["ts"]), (kinds["event"], kinds["ts"])] == [
        *zip(("tick", "kinds"), ctf2_writer.TIMES)]
    assert kinds["fields"].pop("blob") == "\0\uefff"
    assert kinds["fields"] == {
        name: value for name, (_, _, value) in ctf2_writer.FIELDS.items() if value is not None}
    assert (kinds["pid"], info(tmp_path)["attributes"]["host"]) == (41, "far")


@pytest.mark.parametrize("old, new, words", [
    (b'"name": "kinds"', b'"name": kinds', "not JSON"),
    (b'"yes"\n', b'"no"\n', "no earlier integer is called 'no'"),
    (b'"length": 16', b'"length": "16"', "wrong type for 'length'"),
])
def test_a_damaged_fragment_costs_only_its_own_events(tmp_path, old, new, words):
    assert old in WHOLE
    result = weft("print", write(tmp_path, WHOLE.replace(old, new)), status=3)
    assert words in result.stderr
    assert "tick" in result.stdout and "kinds" not in result.stdout


@pytest.mark.parametrize("old, new, words", [
    (b'"version": 2', b'"version": 2, "extensions": {"a.example": {"packed": 1}}', "a.example"),
    (b'"length": 16', b'"length": 128', "'128'"),
])
def test_what_is_not_supported_is_named(tmp_path, old, new, words):
    assert words in weft("print", write(tmp_path, WHOLE.replace(old, new)), status=1).stderr


@pytest.fixture(scope="module")
def newer_babeltrace():
    root = unpacked_programs("trixie", "babeltrace2")
    plugins = next(root.rglob("babeltrace-plugin-ctf.so")).parent
    return root / "run", "babeltrace2", "--omit-system-plugin-path", f"--plugin-path={plugins}"


@pytest.mark.slow
def test_babeltrace_reads_the_made_up_trace_alike(tmp_path, newer_babeltrace, monkeypatch):
    # It crashes on an optional field whose selector is a boolean.
    monkeypatch.delitem(ctf2_writer.FIELDS, "there")
    folder = write(tmp_path, ctf2_writer.metadata())
    text = run(*newer_babeltrace, "--clock-seconds", folder, text=True).stdout
    assert f"[{ctf2_writer.TIMES[1] / 1e9:.9f}]" in text
    for name, (_, _, value) in ctf2_writer.FIELDS.items():
        if isinstance(value, (int, float, str)) and name not in ("most", "yes", "mode"):
            assert f"{name} = {value!r}".replace("'", '"') in text


@pytest.mark.slow
@pytest.mark.parametrize("row", manifest("ctf"))
def test_public_traces_that_babeltrace_converted(row, tmp_path, newer_babeltrace):
    original, converted = SHARED / row["path"], tmp_path / "converted"
    run(*newer_babeltrace, original, "-c", "sink.ctf.fs", "-p",
        f'path="{converted}",ctf-version="2",ignore-discarded-events=yes,'
        "ignore-discarded-packets=yes")
    assert all(path.read_bytes()[0] == 0x1E for path in converted.rglob("metadata"))
    assert_same_events(events(converted), babeltrace(converted, newer_babeltrace)[0])


@pytest.mark.slow
def test_the_newest_lttng(program, newer_babeltrace):
    newest = unpacked_programs("sid", "lttng-tools", "liblttng-ust1t64")
    with running_lttng(program, newest) as lttng:
        folder = lttng.begin("new", "--subbuf-size 4k --num-subbuf 2 --read-timer 200000")
        lttng("add-context -u -t vpid -t vtid -t procname -t ip")
        lttng("start")
        lttng.emit(5)
        lttng("rotate")
        lttng.emit(3000)
        lttng("destroy")
        assert b'"preamble"' in next(folder.rglob("metadata")).read_bytes()
        ours, (theirs, discarded) = events(folder), babeltrace(folder, newer_babeltrace)
        assert_same_events(ours, theirs)
        assert info(folder)["lost"] == discarded == 3005 - len(named(ours, "sample:kinds"))
