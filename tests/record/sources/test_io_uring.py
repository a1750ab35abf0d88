"""Work that is submitted through io_uring."""

import json
import re
import subprocess
from collections import Counter

import pytest
from harness import events, named, weft
from syscall_checks import check_io_uring


@pytest.fixture
def submitter(program, tmp_path):
    command = program("syscalls/uring.c")
    if not subprocess.run([command], cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout:
        pytest.skip("this kernel has no io_uring")
    return command


@pytest.mark.parametrize("arguments", [[], ["polled"]], ids=["entered", "polled"])
def test_each_operation_is_recorded_and_counted(submitter, trace, tmp_path, arguments):
    result = weft("record", "-o", trace, "--only", "syscalls", "--", submitter, *arguments,
                  cwd=tmp_path)
    all_events = events(trace)
    check_io_uring(all_events, result.stdout)
    found = [event["fields"] for event in named(all_events, "io_uring")]
    report = json.loads(weft("report", "--json", trace).stdout)
    rows = {row["name"]: row for row in report["io_uring"]}
    assert {name: row["count"] for name, row in rows.items()} == Counter(
        fields["operation"] or "unknown" for fields in found)
    assert rows["fadvise"]["error_counts"] == {"ESPIPE": 12, "EBADF": 1}
    assert rows["write"]["time"] == sum(f["dur"] for f in found if f["operation"] == "write")
    assert re.search(r"^io_uring .*\n(.*\n)*? +fadvise +13 ", weft("report", trace).stdout, re.M)


@pytest.mark.parametrize("options, is_shown", [
    ([], True), (["-s", "io_uring"], True), (["-s", "close"], False)])
def test_trace_shows_operations_unless_they_are_left_out(submitter, tmp_path, options, is_shown):
    text = weft("trace", *options, "--", submitter, cwd=tmp_path).stdout
    line = f'file="{tmp_path}/uring.tmp" offset=100 length=9 ret=9 dur='
    assert (line in text) == is_shown
