"""The report's requests, commands and idle waits, and what every reader makes of a probe gap."""

import json
import os
import random
import re
import subprocess
import sys

import pytest
from export_support import SLEEPING, export, planted_fixture  # noqa: F401
from harness import events, named, weft
from page_data import PageData

MS = 1_000_000
POOL = """
import concurrent.futures, time
def slow_job():
    time.sleep(0.1)
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(time.sleep, [0.01] * 4))
    pool.submit(slow_job).result()
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        pass
"""


def report(trace, *options):
    return json.loads(weft("report", "--json", *options, trace).stdout)


def start(planted, tid, command):
    planted.names[tid] = os.path.basename(command.split()[0])
    planted.add(0, tid, "sched_process_attach", state=SLEEPING, command=command)


def test_a_proxy_and_its_application_are_counted_apart(planted):
    for tid, command in {1: "nginx: worker process", 2: "nginx: worker process",
                         3: "python3 /srv/app.py"}.items():
        start(planted, tid, command)
    durations = random.Random(1).sample(range(MS, 900 * MS), 500)
    for number, duration in enumerate(durations):
        end = (number + 1) * 1000 * MS
        planted.request(3, "GET /a", end - 10, end)
        planted.request(1 + number % 2, "GET /a", end - 20, end, role="client")
        planted.request(1 + number % 2, "GET /a", end - duration, end, failed=number < 7)
    planted.request(3, "GET /a", end - 5000 * MS, end, answered=False)
    trace = planted.write()
    rows = {(row["program"], row["role"]): row for row in report(trace)["requests"]}
    assert {key: (row["count"], row["errors"], row["unanswered"]) for key, row in rows.items()} == {
        ("nginx", "server"): (500, 7, 0), ("nginx", "client"): (500, 0, 0),
        ("app.py", "server"): (500, 0, 1)}
    for key, true in (("p50", sorted(durations)[249]), ("p99", sorted(durations)[494])):
        assert true <= rows["nginx", "server"][key] <= true * 65 / 64
    assert (rows["app.py", "server"]["longest"], rows["app.py", "server"]["p99"]) == (10, 10)
    text = weft("report", trace).stdout
    assert re.search(r"^Requests served.*\n  GET /a +nginx +500 +7 ", text, re.M)
    assert re.search(r"left unanswered.*\n  GET /a +app.py +1 server +5.00 s$", text, re.M)


def test_very_many_names_are_all_counted_and_stay_text(planted, tmp_path):
    start(planted, 1, "server")
    for number in range(6000):
        planted.request(1, f"GET /\x1b[2J{number}", number * MS, (number + 1) * MS)
    trace = planted.write()
    rows = report(trace)["requests"]
    assert len(rows) == 4097 and sum(row["count"] for row in rows) == 6000
    for command in ("report", "top", "profile", "print"):
        text = weft(command, trace).stdout
        assert "\x1b" not in text and r"GET /\x1b[2J" in text
    weft("view", "--max-size", "2M", "-o", tmp_path / "page.html", trace)
    page = PageData(tmp_path / "page.html")
    labels = {(page.details[item.detail].split("\n")[0] or page.names[item.key].split("\n")[0])
              for _, item in page.items("requests")}
    assert len(labels) == 6000 and len(page.names) < 3000


def test_babeltrace_reads_the_requests_of_an_export(planted, tmp_path):
    planted.request(1, 'GET /"a"', MS, 3 * MS, failed=True, queued=5)
    planted.request(1, "GET /b", MS, 4 * MS, role="client", answered=False)
    first, second = subprocess.check_output(
        ["babeltrace2", export("ctf", planted.write(), tmp_path)], text=True).splitlines()
    for part in (" request: ", r'name = "GET /\"a\""', '"server"', "dur = 2000000", "queued = 5"):
        assert part in first
    assert " unanswered_request: " in second and '"client"' in second


def test_commands_of_a_real_script_survive_a_cut(trace, tmp_path):
    (tmp_path / "big.txt").write_bytes(os.urandom(4 << 20))
    script = "for i in $(seq 30); do date; done >/dev/null; gzip big.txt; sleep 0.4; true"
    weft("record", "-o", trace, "--", "sh", "-c", script, cwd=tmp_path)
    rows = {row["command"]: row for row in report(trace)["commands"]}
    assert (rows["date"]["processes"], rows["gzip big.txt"]["processes"]) == (30, 1)
    assert rows["sleep"]["elapsed"] >= 400 * MS > rows["sleep"]["running"]
    whole = report(trace)
    for key in ("running", "samples"):
        assert sum(row[key] for row in rows.values()) == sum(t[key] for t in whole["threads"])
    assert re.search(r"^  30 x date ", weft("report", trace).stdout, re.M)

    asleep = named(events(trace), "sched_process_exec")[-1]["ts"] - whole["start"]
    cut = export("weft", trace, tmp_path, "--from", f"{asleep + 100 * MS}ns")
    assert {event["fields"]["command"] for event in named(events(cut), "sched_process_attach")} == {
        f"sh -c {script}", "sleep 0.4"}


def test_a_real_pool_s_idle_threads_are_kept_apart(trace):
    weft("record", "-o", trace, "--", sys.executable, "-c", POOL)
    result = report(trace)
    workers = [wait for wait in result["waits"]
               if wait["tid"] != wait["pid"] and wait["state"] == "sleeping"]
    assert workers[0]["duration"] >= 100 * MS
    assert any("nanosleep" in (frame["function"] or "") for frame in workers[0]["stack"])
    assert len({wait["tid"] for wait in result["idle_waits"] if wait["duration"] > 250 * MS}) >= 2


def test_the_same_call_is_idle_between_requests_and_not_within_one(planted):
    planted.pids[2] = 1
    planted.attach(1, 2)

    def wait(call, begin, end, **arguments):
        planted.add(begin * MS, 2, f"syscall_entry_{call}", **arguments)
        planted.add(end * MS, 2, "wait", duration=(end - begin) * MS, state=SLEEPING, waker_tid=1,
                    waker_comm="x", open=0)
        planted.add(end * MS, 2, f"syscall_exit_{call}", ret=0)

    wait("futex", 0, 1000, uaddr=8, op=0, val=0)
    wait("futex", 1001, 1201, uaddr=8, op=0, val=0)
    wait("futex", 1202, 1205, uaddr=8, op=0, val=0)
    planted.request(2, "GET /a", 1000 * MS, 1210 * MS)
    wait("read", 1300, 3300)
    wait("futex", 3400, 3450, uaddr=16, op=0, val=2)
    result = report(planted.write())
    assert [wait["duration"] // MS for wait in result["waits"]] == [200, 50, 3]
    assert [wait["duration"] // MS for wait in result["idle_waits"]] == [2000, 1000]


@pytest.mark.parametrize("command, told", [
    ("report", "some lost"), ("profile", "some events lost"), ("top", "some lost"),
    ("print", "probe_gap"), ("flame", "some events were lost"), ("info", "some"),
    ("flame --folded", "some events were lost"), ("print --where 'period > 0'", "some events"),
    ("export --format pprof -o /dev/null", "some"),
])
def test_every_reader_tells_of_a_probe_gap(planted, command, told):
    planted.attributes["sources"] = "samples, probes"
    planted.add(MS, 1, "sample", stack=("main",), period=1000)
    planted.add(2 * MS, 1, "probe_gap", binary="/bin/app", reason="debugger")
    words = [word.strip("'") for word in re.findall(r"'.*'|\S+", command)]
    result = weft(*words, planted.write())
    assert told in result.stdout + result.stderr
