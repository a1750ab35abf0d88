"""Each recipe of the manual, on a program whose doings are known, in SQLite and in DuckDB."""

import json
import math
import re
import shlex
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from harness import ROOT, events, info, named, weft
from sql_support import TABLES, add_to_fleet, duckdb, queries_of, sql

RECIPES = queries_of("recipes.md")
CHECKS = {}


def record_shop(binary, trace, *arguments):
    """With the options that the recipes themselves give."""
    page = (ROOT / "docs" / "recipes.md").read_text()
    probes = shlex.split(re.search(r"weft record (--probe.*?) -- ", page.replace("\\\n", ""))[1])
    probes[-1] += ",fsync"
    output = weft("record", "-o", trace, "--probe", f"{binary}:checkout%return", *probes, "--",
                  binary, *arguments, cwd=trace.parent, env={"PATH": "/usr/bin:/bin"}).stdout
    return dict(line.split() for line in output.splitlines())


@pytest.fixture(name="shop", scope="module")
def shop_fixture(program, tmp_path_factory):
    binary, folder = program("sql/shop.c"), tmp_path_factory.mktemp("shop")
    good, bad = folder / "good.weft", folder / "bad.weft"
    peers = record_shop(binary, good)
    record_shop(binary, bad, "slower")
    return SimpleNamespace(folder=folder, good=good, bad=bad, peers=peers, events=events(good))


def check(title):
    return lambda function: CHECKS.setdefault(title, function)


def duration(nanoseconds):
    scale, unit = next(pair for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "us"), (0, "ns"))
                       if nanoseconds >= pair[0])
    amount = nanoseconds / (scale or 1)
    return f"{amount:.{0 if not scale or amount >= 100 else 1 if amount >= 10 else 2}f} {unit}"


def nanoseconds_of(text):
    amount, unit = text.split()
    return float(amount) * {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit]


def percentile(values, percent):
    return duration(sorted(values)[math.ceil(len(values) * percent / 100) - 1])


def by(rows, *keys):
    """The rest of each row, by those columns."""
    return {tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]:
            tuple(value for key, value in row.items() if key not in keys) for row in rows}


def functions_of(event):
    return [frame["function"] for frame in event.get("stack", [])]


def request_times(all_events, role, key):
    times = defaultdict(list)
    for fields in (event["fields"] for event in named(all_events, "request")):
        if fields["role"] == role:
            times[fields[key]].append(fields["dur"])
    return times


@check("Which files were read most?")
def check_reads(rows, shop):
    assert rows[0] == {"file": f"{shop.folder}/big.dat", "reads": 10, "bytes": 40960}
    assert by(rows, "file")[f"{shop.folder}/small.dat"] == (3, 300)
    assert not [row for row in rows if not row["file"].startswith("/")]


@check("What is the p99 of fsync, by file?")
def check_syncs(rows, shop):
    moments = [event["ts"] for event in named(shop.events, "syscall_entry_fsync",
                                              "syscall_exit_fsync")]
    times = [end - start for start, end in zip(moments[::2], moments[1::2])]
    assert by(rows, "file") == {
        f"{shop.folder}/{name}": (count, percentile(part, 50), duration(max(part)))
        for name, count, part in (("journal", 5, times[:5]), ("table", 2, times[5:]))}


@check("Which calls failed, on which files?")
def check_errors(rows, _):
    assert by(rows, "file", "name")["missing.conf", "openat"] == ("ENOENT", 3)


@check("Who makes these calls?")
def check_callers(rows, _):
    assert sum(row["syncs"] for row in rows) == 7
    assert all(" < sync_file < main < " in row["callers"] for row in rows)


@check("Which peer was slowest?")
def check_peers(rows, shop):
    times = request_times(shop.events, "client", "peer")
    assert by(rows, "peer") == {
        shop.peers[path]: (count, percentile(times[shop.peers[path]], 50),
                           duration(max(times[shop.peers[path]])))
        for path, count in (("/fast", 3), ("/slow", 2))}
    assert nanoseconds_of(by(rows, "peer")[shop.peers["/slow"]][1]) >= 30e6
    assert nanoseconds_of(rows[0]["p50"]) >= nanoseconds_of(rows[1]["p50"])


@check("How many bytes went over each connection?")
def check_connections(rows, shop):
    found = {(path, row["connection"].endswith(peer)): (row["received"], row["sent"])
             for row in rows for path, peer in shop.peers.items() if peer in row["connection"]}
    assert len(rows) == 4
    assert found == {("/fast", True): (120, 66), ("/fast", False): (66, 120),
                     ("/slow", True): (80, 44), ("/slow", False): (44, 80)}


@check("Which calls does each kind of request make?")
def check_calls_of_requests(rows, _):
    found = by(rows, "request", "syscall")
    for request, count in (("GET /fast", 3), ("GET /slow", 2)):
        assert found[request, "write"][0] == found[request, "clock_nanosleep"][0] == count
    assert nanoseconds_of(found["GET /slow", "clock_nanosleep"][1]) >= 60e6


@check("What changed since the good run?")
def check_changes(_, shop):
    rows = sql(RECIPES["What changed since the good run?"], shop.good, shop.bad)
    before = request_times(shop.events, "server", "name")
    after = request_times(events(shop.bad), "server", "name")
    assert by(rows, "name") == {
        name: (*counts, percentile(before[name], 50), percentile(after[name], 50))
        for name, counts in (("GET /fast", (3, 3)), ("GET /slow", (2, 4)))}
    assert rows[0]["name"] == max(before, key=lambda name: sum(after[name]) - sum(before[name]))


@check("Which commands took the time of a build?")
def check_commands(rows, _):
    found = by(rows, "program")
    assert {name: row[0] for name, row in found.items()} == {"shop": 3, "true": 2, "sleep": 1}
    assert nanoseconds_of(found["shop"][1]) >= 40e6  # it spins for 60 ms
    assert nanoseconds_of(found["sleep"][2]) >= 20e6


@check("Which functions are hot, with all that they call?")
def check_hot_functions(rows, shop):
    stacks = [functions_of(event) for event in named(shop.events, "sample")]
    assert by(rows, "function")["crunch"][1] > 0
    for row in rows:
        assert row["total"] == sum(row["function"] in stack for stack in stacks)
        assert row["self"] == sum(stack[:1] == [row["function"]] for stack in stacks)


@check("Where does the time under one function go?")
def check_time_under(rows, shop):
    stacks = [functions_of(event) for event in named(shop.events, "sample")]
    leaves = Counter(stack[0] for stack in stacks if "checkout" in stack)
    assert rows[0]["function"] == "crunch" and len(rows) == min(len(leaves), 20)
    assert all(row["samples"] == leaves[row["function"]] for row in rows)


@check("What did threads wait for?")
def check_waits(rows, shop):
    calls, times = {}, defaultdict(list)
    for event in shop.events:
        name, fields = event["event"], event["fields"]
        if name.startswith("syscall_"):
            calls[event["tid"]] = name.partition("syscall_entry_")[2] or None
        elif name == "wait" and fields["state"] != "runnable":
            times[event["comm"], calls.get(event["tid"])].append(fields["duration"])
    naps = {key: (None, len(each), duration(sum(each))) for key, each in times.items()
            if key[1] in ("clock_nanosleep", "wait4")}
    assert naps and naps.items() <= by(rows, "comm", "call").items()
    assert any(row["call"] == "read" and row["file"].endswith(shop.peers["/slow"]) for row in rows)


@check("Which threads waited for a CPU?")
def check_runnable(rows, shop):
    report = json.loads(weft("report", "--json", shop.good).stdout)
    assert {row["tid"]: row["total"] for row in rows} == {
        thread["tid"]: duration(thread["runnable"]) for thread in report["threads"]
        if thread["runnable"]}


@check("How long does a function take?")
def check_spans(rows, shop):
    times = [event["fields"]["dur"] for event in named(shop.events, "probe:checkout:return")]
    assert by(rows, "name")["probe:checkout"] == (3, percentile(times, 50), duration(max(times)))
    assert min(times) >= 15e6


@check("Which memory was allocated and never freed?")
def check_leaks(rows, _):
    assert rows[0]["callers"].startswith("malloc < leak_much < main")
    own = {row["callers"].split(" < ")[1]: (row["bytes"], row["blocks"]) for row in rows
           if " < main < " in row["callers"]}
    assert own == {"leak_much": (50000, 1), "leak_little": (333, 3)}


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_gives_the_known_answer(shop, title):
    CHECKS[title](sql(RECIPES[title], shop.good), shop)


def test_duckdb_gives_the_same_answers(shop, tmp_path):
    assert len(RECIPES) >= 12 and CHECKS.keys() == RECIPES.keys()
    traces = (shop.good, shop.bad)
    add_to_fleet(tmp_path, *traces)
    fleet_query = queries_of("parquet.md")["A fleet query"]
    counts = [f"SELECT count(*) AS n FROM {table}" for table in TABLES]
    fleet, *answers = duckdb(tmp_path, fleet_query, *RECIPES.values(), *counts)
    for query, answer in zip([*RECIPES.values(), *counts], answers, strict=True):
        assert answer and answer == sql(query, *traces), query
    served = Counter()
    for row in fleet:  # the day may change between two requests
        served[row["name"]] += row["requests"]
    assert served == {"GET /fast": 6, "GET /slow": 6}


def test_every_cell_reaches_duckdb(shop, tmp_path):
    add_to_fleet(tmp_path, shop.good)
    offset = int(info(shop.good)["attributes"]["realtime_offset"])
    answers = duckdb(tmp_path, *(
        "SELECT * FROM frames" if table == "frames" else
        f"SELECT * REPLACE (ts - {offset} AS ts, "
        f"strftime(make_timestamp(epoch_us(time)), '%Y-%m-%d %H:%M:%S.%f') AS time) FROM {table}"
        for table in TABLES))
    for table, answer in zip(TABLES, answers, strict=True):
        own = sql(f"SELECT * FROM {table}", shop.good)
        assert own or table in ("losses", "counters")
        assert Counter(tuple(row.items()) for row in answer) == Counter(
            tuple(row.items()) for row in own), table


def test_the_events_are_those_that_print_shows(shop):
    rows = sql("SELECT ts, tid, name, fields FROM events", shop.good)
    assert [(*list(row.values())[:3], json.loads(row["fields"])) for row in rows] == [
        (event["ts"], event["tid"], event["event"], event["fields"]) for event in shop.events]


def folded(shop, *options):
    lines = weft("flame", "--folded", *options, shop.good).stdout.splitlines()
    weights = Counter()
    for stack, weight in (line.rsplit(" ", 1) for line in lines):
        weights[stack.partition(";main;")[2].partition(";")[0]] += int(weight)
    return weights


def test_flame_weighs_any_event_by_any_field(shop):
    allocated = folded(shop, "--event", "probe:malloc:*", "--weight", "$arg1")
    assert [allocated[name] for name in ("leak_much", "leak_little", "borrow")] == [50000, 333, 333]
    assert folded(shop, "--event", "probe:malloc:return")["borrow"] == 3
    assert folded(shop, "--event", "fsync", "--where", 'file ~ "*/table"') == {"sync_file": 2}
    moments = named(shop.events, "syscall_entry_fsync", "syscall_exit_fsync")
    total = sum(end["ts"] - start["ts"] for start, end in zip(moments[::2], moments[1::2]))
    assert folded(shop, "--event", "fsync", "--weight", "dur") == {"sync_file": total}
    graph = weft("flame", "--event", "fsync", "--weight", "dur", shop.good).stdout
    assert "fsync by dur: good.weft" in graph and f"{duration(total)} in all" in graph


@pytest.mark.parametrize("options, status, message", [
    (["--event", "nothing"], 1, "has no event called 'nothing'"),
    (["--event", "fsync", "--weight", "size"], 2, "its numbers are: fd dur ret"),
    (["--event", "read"], 1, "record with: --stacks 'read'"),
    (["--weight", "dur"], 2, "--weight needs --event"),
    (["--event", "fsync", "--off-cpu"], 2, "chooses its own events"),
])
def test_flame_says_why_it_cannot_weigh(shop, options, status, message):
    assert message in weft("flame", *options, shop.good, status=status).stderr
