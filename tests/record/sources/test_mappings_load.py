"""Targets with very many mappings, and signals that come while the recorder is busy."""

import os
import shutil
import signal
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import PROGRAMS, WEFT, events, named, wait_until, weft
from symbol_tools import run, split

MAPPER = "../../bench/programs/mappings.c"


def test_each_of_many_objects_comes_and_goes_once(program, trace):
    binary = program(MAPPER)
    weft("record", "-o", trace, "--only", "waits", "--", binary, "shuffled", "5000", "2")
    bases = {}
    for event in events(trace):
        if event["fields"].get("path") == str(binary):
            bases.setdefault((event["event"], event["pid"]), []).append(event["fields"]["baddr"])
    sizes = Counter((name, len(set(found)), len(found)) for (name, _), found in bases.items())
    assert sizes == {
        ("statedump:bin_info", 1, 1): 1, ("lib:load", 5000, 5000): 1,
        ("statedump:bin_info", 5001, 5001): 2, ("lib:unload", 5000, 5000): 1,
    }


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_download_and_the_trace_is_whole(program, spawn, trace, tmp_path, number):
    stripped = tmp_path / "stripped"
    split(program("symbols/inlined.c"), stripped, tmp_path / "unfound.debug")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        environment = {**os.environ, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
                       "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"}
        recorder = spawn(WEFT, "record", "-o", trace, "--only", "samples", "--", stripped,
                         env=environment)
        with server.accept()[0]:
            recorder.send_signal(number)
            recorder.wait(12)  # A download is otherwise given 20 s.
    assert named(events(trace), "sample")


def has_open(pid, path):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It was closed meanwhile.
            if link.readlink() == path:
                return True
    return False


def test_a_signal_ends_the_search_for_a_probe(program, spawn, trace, tmp_path):
    stripped, debug = tmp_path / "stripped", tmp_path / "huge.debug"
    split(program("symbols/inlined.c"), stripped, debug, link=True)
    os.truncate(debug, 8 << 30)
    recorder = spawn(WEFT, "record", "-o", trace, "--probe", f"{stripped}:main", "--", stripped,
                     stderr=subprocess.PIPE, text=True)
    wait_until(lambda: has_open(recorder.pid, debug), "the search")
    recorder.terminate()
    assert "stopped by a signal while reading" in recorder.communicate(timeout=60)[1]
    debug.unlink()


@pytest.mark.skipif(not shutil.which("go"), reason="needs go")
def test_a_go_variable_keeps_its_whole_name(record, tmp_path):
    run("go", "build", "-o", tmp_path / "locks", PROGRAMS / "stacks" / "locks.go")
    waits = named(record("--only", "waits", "--", tmp_path / "locks"), "wait")
    variables = {wait["fields"].get("futex", "").split("+")[0] for wait in waits}
    assert "runtime.m0" in variables and "runtime" not in variables
