"""Counts stay exact with many threads, many processes, two recorders and a long recording."""

import re
import subprocess
import time
from pathlib import Path

import pytest
from app_support import STATIC
from harness import WEFT, info, weft

ROUNDS = 5


@pytest.fixture(scope="module")
def crowd(program):
    return program("stress/crowd.c", *STATIC)


def assert_exact(trace, workers):
    facts = info(trace)
    counts = facts["counts"]
    assert facts["complete"] and facts["lost"] == 0, weft("info", trace).stdout
    assert counts["syscall_entry_getppid"] == counts["syscall_exit_getppid"] == workers * ROUNDS
    assert counts["test:tick"] == workers * ROUNDS
    assert (counts["sched_process_fork"], counts["sched_process_exit"]) == (workers, workers + 1)


@pytest.mark.parametrize("kind, count", [("threads", 2000), ("processes", 10_000)])
def test_a_crowd(crowd, trace, kind, count):
    weft("record", "-o", trace, "--", crowd, kind, count, timeout=300)
    assert_exact(trace, count)


def test_two_recorders_on_one_target(crowd, spawn, start_recording, tmp_path):
    target = spawn(crowd, "seconds", 2, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    traces = [tmp_path / "first.weft", tmp_path / "second.weft"]
    recorders = [start_recording("-p", target.pid, output=trace) for trace in traces]
    workers = int(target.communicate(timeout=60)[0])
    for recorder, trace in zip(recorders, traces):
        assert recorder.wait(60) == 0
        assert_exact(trace, workers)


def private_memory(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@pytest.mark.slow
def test_ten_minutes_in_flat_memory(crowd, spawn, trace):
    recorder = spawn(WEFT, "record", "-o", trace, "--", crowd, "seconds", 600,
                     stdout=subprocess.PIPE)
    sizes = []
    for _ in range(9):
        time.sleep(60)
        sizes.append(private_memory(recorder.pid))
    workers = int(recorder.communicate(timeout=180)[0])
    print(f"{workers} workers; MiB each minute: {[round(size / 2**20, 1) for size in sizes]}")
    assert_exact(trace, workers)
    assert sizes[-1] < sizes[1] * 1.1 + 2**20
