"""Every command reads a planted trace alike, and says nothing that did not happen."""

import json
import re
from collections import Counter

import pytest
from export_support import export, planted_fixture  # noqa: F401
from harness import events, info, named, weft
from page_data import THREAD_TRACK, PageData
from perfetto_reader import decode_fixture  # noqa: F401
from simulated_machine import CALLS, Machine, Request

STATES = ("running", "runnable", "blocked", "unknown")
SLOW_DATABASE = 'dur > 1ms && file ~ "*.db"'


def ask(command, *arguments):
    return json.loads(weft(command, "--json", *arguments).stdout)


def page_of(trace, *options):
    weft("view", "-o", trace.with_suffix(".html"), *options, trace)
    return PageData(trace.with_suffix(".html"))


def summed(timed):
    """By name: how many, their time and the longest."""
    sums = {}
    for name, _, duration, *_ in timed:
        count, time, longest = sums.get(name, (0, 0, 0))
        sums[name] = (count + 1, time + duration, max(longest, duration))
    return sums


def timed_in_report(report):
    return {row["name"]: (row["timed"], row["time"], row["longest"])
            for row in report["syscalls"] + report["spans"] if row["timed"]}


def timed_in_profile(profile):
    sums = {}
    for row in (row for task in profile["tasks"] for row in task["rows"]):
        if row["kind"] in ("syscall", "span", "probe") and row["count"]:
            name = ("probe:" if row["kind"] == "probe" else "") + row["name"]
            count, time, longest = sums.get(name, (0, 0, 0))
            sums[name] = (count + row["count"], time + row["total"], max(longest, row["max"]))
    return sums


def timed_in_page(page):
    items = [(page.names[item.key], item) for lane in ("calls", "spans")
             for _, item in page.items(lane)]
    return [(name.split("\n")[0], item.start, item.duration) for name, item in items
            if "\nuntimed" not in name and "\nuncounted" not in name]


def counts_in_top(*arguments):
    table = weft("top", *arguments).stdout.partition("\nCalls")[2].partition("\n\n")[0]
    return {name: int(count) for name, count in re.findall(r"^ (\S+) .* (\d+) +\d+$", table, re.M)}


@pytest.fixture(params=range(8))
def machine(request, planted):
    seed = request.param
    made = Machine(planted, seed, drops=seed % 4 != 0, has_scopes=seed < 4)
    made.trace = planted.write()
    made.report = ask("report", made.trace)
    assert made.reuses and made.lost and made.gaps
    return made


def test_calls_and_spans(machine, decode, tmp_path):
    trace, expected = machine.trace, timed_in_report(machine.report)
    page = timed_in_page(page_of(trace))
    truth = sorted(item[:3] for item in machine.calls + machine.spans)
    assert set(page) <= set(truth) and len(page) > len(truth) / 2
    assert machine.drops or sorted(page) == truth
    assert summed(page) == expected == timed_in_profile(ask("profile", trace))

    slices = decode(export("perfetto", trace, tmp_path)).slices
    assert sorted(page) == sorted(
        ("probe:f" if item.name == "f" else item.name, item.ts, item.dur) for item in slices
        if item.dur is not None and item.name not in ("lost", "probe_gap")
        and not item.track.name.startswith("requests"))

    text = weft("print", trace).stdout
    printed = Counter(re.findall(r"(\w+)(?:\(| resumed>).* <[\d.]+ \ws>$", text, re.M))
    chosen = Counter(event["event"].removeprefix("syscall_exit_")
                     for event in events(trace, "--where", 'dur > 0 && event ~ "syscall_*"'))
    assert printed == chosen == {name: expected[name][0] for name in (*CALLS, "execve")}

    for name, (count, _, longest) in expected.items():
        answer = ask("why", "--span", name, trace)
        assert (answer["count"], answer["dur"]) == (count, longest)

    rows = machine.report["syscalls"] + machine.report["spans"]
    assert counts_in_top(trace) == {row["name"]: row["count"] for row in rows}


def requests_in_page(page):
    for _, item in page.items("requests"):
        name, *fields = page.names[item.key].split("\n")
        yield Request(name, "server" if "request\tserved" in fields else "client", item.start,
                      item.duration, item.queued, "error\tfailed" in fields,
                      not fields[-1].startswith("unanswered"))


def requests_in_perfetto(slices):
    for item in (item for item in slices if item.track.name.startswith("requests")):
        assert item.parent is None and item.track.parent_uuid
        yield Request(item.name, "server" if "served" in item.track.name else "client", item.ts,
                      item.dur, item.arguments["queued"], item.arguments["failed"],
                      "unanswered" not in item.track.name)


def sums_of(rows, *keys):
    sums = {}
    for row in rows:
        before = sums.get((row["name"], row["role"]), [0] * len(keys))
        sums[row["name"], row["role"]] = [sum + (row[key] or 0) for sum, key in zip(before, keys)]
    return sums


def true_sums(requests, *keys):
    return sums_of(({"name": each.name, "role": each.role, "count": each.answered,
                     "errors": each.failed, "unanswered": not each.answered,
                     "time": each.answered * each.duration, "queued": each.answered * each.queued}
                    for each in requests), *keys)


def test_requests(machine, decode, tmp_path):
    trace, truth = machine.trace, sorted(machine.requests)
    assert len(truth) > 100
    assert truth == sorted(requests_in_page(page_of(trace)))
    assert truth == sorted(requests_in_perfetto(decode(export("perfetto", trace, tmp_path)).slices))
    keys = ("count", "errors", "unanswered", "time", "queued")
    assert true_sums(truth, *keys) == sums_of(machine.report["requests"], *keys)
    assert true_sums(truth, "count", "unanswered", "time") == sums_of(
        (row for task in ask("profile", trace)["tasks"] for row in task["rows"]
         if row["kind"] == "request"), "count", "untimed", "total")

    verbs = {"served": "server", "made": "client"}
    shown = re.findall(r"^ (\S.*?) +(served|made) +\S+ +(\d+) +(\d+) ", weft("top", trace).stdout,
                       re.M)
    assert shown and {(name, verbs[verb], int(count), int(errors))
                      for name, verb, count, errors in shown} <= {
        (row["name"], row["role"], row["count"], row["errors"])
        for row in machine.report["requests"]}
    printed = re.findall(r" (\w*request) (served|made) (?:http \"(.*?)\"|tcp)",
                         weft("print", trace).stdout)
    assert Counter((name or "tcp exchange", verbs[verb], event == "request")
                   for event, verb, name in printed) == Counter(
        (each.name, each.role, each.answered) for each in truth)

    where = ("--where", "role == server && dur > 10ms")
    slow = [each for each in truth if each.role == "server" and each.duration > 10_000_000]
    assert slow == sorted(requests_in_page(page_of(trace, *where)))
    assert true_sums(slow, *keys) == sums_of(ask("report", *where, trace)["requests"], *keys)


def test_a_filter_sees_the_whole_call_in_every_command(machine, tmp_path):
    trace, where = machine.trace, ("--where", SLOW_DATABASE)
    timed = set(timed_in_page(page_of(trace)))
    wanted = sorted(call[:3] for call in machine.calls
                    if call[:3] in timed and call[2] > 1_000_000 and call[3].endswith(".db"))
    expected = summed(wanted)
    assert wanted == sorted(timed_in_page(page_of(trace, *where)))
    assert expected == timed_in_report(ask("report", *where, trace))
    assert expected == timed_in_profile(ask("profile", *where, trace))
    assert expected == timed_in_report(ask("report", export("weft", trace, tmp_path, *where)))
    assert counts_in_top(*where, trace) == {name: sums[0] for name, sums in expected.items()}
    assert sorted(start + duration for _, start, duration in wanted) == [
        event["ts"] for event in events(trace, *where)]
    lines = weft("print", *where, trace).stdout.splitlines()
    assert len(lines) == len(wanted) and all('.db") = ' in line for line in lines)
    assert ask("why", "--span", "read", *where, trace)["dur"] == expected["read"][2]

    failed = events(trace, "--where", 'filename == "c.log" && ret < 0')
    ends = {start + duration for _, start, duration, file in machine.calls if file == "c.log"}
    assert failed and all(e["ts"] in ends and e["fields"]["ret"] < 0 for e in failed)


def test_thread_states(machine):
    report, page = machine.report, page_of(machine.trace)
    reported = sorted((row["tid"], *(row[state] for state in STATES)) for row in report["threads"])
    drawn = []
    for track in (track for track in page.tracks if track.kind == THREAD_TRACK):
        times = Counter()
        for item in track.lanes["states"]:
            times[page.names[item.key]] += item.duration
        drawn.append((track.tid, *(times[state] for state in STATES)))
    assert [row for row in reported if any(row[1:])] == sorted(r for r in drawn if any(r[1:]))

    truth = sorted((thread.tid, *(thread.times[state] for state in STATES))
                   for thread in machine.threads)
    assert machine.drops or reported == truth
    for column in (1, 2, 3):
        assert sum(row[column] for row in reported) <= sum(row[column] for row in truth)

    # What `why` says a thread did is what the page draws for it.
    tracks = [track for track in page.tracks if track.kind == THREAD_TRACK]
    for tid in machine.living:
        for segment in ask("why", "--tid", tid, machine.trace)["segments"]:
            state = "unknown" if segment["state"] == "lost" else segment["state"]
            start, end = segment["ts"], segment["ts"] + segment["dur"]
            assert state == "unknown" or any(
                segment["dur"] == sum(
                    max(0, min(end, item.start + item.duration) - max(start, item.start))
                    for item in track.lanes["states"]
                    if page.names[item.key] == (state if state in STATES else "blocked"))
                for track in tracks if track.pid == segment["pid"]), segment

    off_cpu = sum(row["total"] for task in ask("profile", machine.trace)["tasks"]
                  for row in task["rows"] if row["kind"] == "off_cpu")
    assert 0 < off_cpu <= sum(row[2] + row[3] for row in reported)


def test_samples_wakers_and_losses(machine):
    trace, page = machine.trace, page_of(machine.trace)
    folded = (line.rsplit(" ", 1) for line in weft("flame", "--folded", trace).stdout.splitlines())
    assert machine.samples == {tuple(stack.split(";")): int(count) for stack, count in folded}
    assert machine.samples == Counter(page.stack(item.key) for _, item in page.items("samples"))
    assert machine.samples.total() == machine.report["samples"]

    arrows = {item.start: page.tracks[item.key - 1].pid if item.key else None
              for _, item in page.items("wakes")}
    true_arrows = {ts: waker and waker.pid for ts, waker in machine.wakers.items()}
    assert arrows.keys() == true_arrows.keys()
    assert all(arrows[ts] is None for ts, pid in true_arrows.items() if pid is None)
    assert machine.drops or arrows == true_arrows

    assert machine.gaps == len(named(events(trace), "probe_gap"))
    for told in (info(trace), machine.report, ask("profile", trace)):
        assert (told["lost"], told["uncounted_losses"]) == (machine.lost, machine.gaps)
    assert (page.facts["lost"], page.facts["uncountedLosses"]) == (machine.lost, machine.gaps)
    assert f"{machine.lost} or more lost" in weft("top", trace).stdout
    for command in (["report"], ["profile"], ["flame"]):
        assert f"{machine.lost} or more" in weft(*command, trace).stdout
    assert "Events were lost" in weft("why", "--span", "probe:f", trace).stdout


def test_the_machine_has_threads_that_exec_under_their_leader_s_id(planted):
    assert any(Machine(planted, seed, False, True).takeovers for seed in (0, 4))


def test_an_interrupted_call_is_no_error(planted):
    planted.attach(1)
    for ts, result in ((10, -514), (20, -2)):
        planted.add(ts, 1, "syscall_entry_read")
        planted.add(ts + 5, 1, "syscall_exit_read", ret=result)
    trace = planted.write()
    assert ask("report", trace)["syscalls"][0]["error_counts"] == {"ENOENT": 1}
    assert ask("sql", "select group_concat(error) as errors from calls", trace) == {
        "errors": "ENOENT"}
