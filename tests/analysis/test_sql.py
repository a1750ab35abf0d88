"""weft sql on planted traces: limits, joins, mistakes and output. Plain SQLite is the oracle."""

import csv
import io
import json
import os
import re
import sqlite3
import subprocess
from collections import Counter

import pytest
from export_support import Planted, planted_fixture  # noqa: F401
from harness import ROOT, WEFT, events, weft
from simulated_machine import Machine
from sql_support import TABLES, sql, tuples
from symbol_tools import library_flags


@pytest.fixture(name="simulated", scope="module")
def simulated_fixture(program, tmp_path_factory):
    """A trace with losses and reused ids, and a plain database of the same rows."""
    planted = Planted(program("exports/plant.c", *library_flags()),
                      tmp_path_factory.mktemp("sql") / "simulated.weft")
    machine = Machine(planted, seed=3, drops=True, has_scopes=True)
    trace, plain = planted.write(), sqlite3.connect(":memory:")
    for table in ("events", "calls", "spans", "requests", "samples", "states", "threads", "losses"):
        rows = sql(f"SELECT * FROM {table}", trace)
        kinds = {name: "TEXT" if any(isinstance(row[name], str) for row in rows) else "INTEGER"
                 for name in rows[0]}
        plain.execute(f"CREATE TABLE {table}({', '.join(map(' '.join, kinds.items()))})")
        plain.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(kinds))})",
                          [tuple(row.values()) for row in rows])
    return trace, plain, machine


def assert_same(simulated, query, is_ordered=False):
    trace, plain, _ = simulated
    ours, theirs = tuples(query, trace), plain.execute(query).fetchall()
    assert ours == theirs if is_ordered else Counter(ours) == Counter(theirs), query
    return ours


def test_calls_are_what_happened(simulated):
    trace, _, machine = simulated
    rows = tuples("SELECT name, ts, dur, file FROM calls WHERE dur IS NOT NULL", trace)
    assert len(rows) > 50 and {row[:3] for row in rows} <= {call[:3] for call in machine.calls}


def test_a_range_of_time_gives_the_rows_of_a_whole_scan(simulated):
    _, plain, _ = simulated
    losses = plain.execute("SELECT ts, dur FROM losses WHERE scope = 'any'").fetchall()
    calls = plain.execute("SELECT ts, dur FROM calls ORDER BY dur DESC LIMIT 3").fetchall()
    assert len(losses) >= 3
    starts = [ts + part for ts, dur in losses[:3] + calls for part in (0, dur // 2)]
    for table in ("calls", "events", "spans", "requests", "samples", "states"):
        assert assert_same(simulated, " UNION ALL ".join(
            f"SELECT {start}, * FROM {table} WHERE ts >= {start} AND ts < {start + 9_000_000}"
            for start in starts))


def test_a_range_knows_what_came_before_and_after_it(planted):
    planted.attach(1, 2, 3)
    planted.add(10, 1, "syscall_entry_read")
    planted.add(100, 1, "syscall_exit_read", ret=0)
    planted.lose(200, 100)
    planted.call(2, "write", 250, 260)  # within the loss, so the exit may be another call's
    planted.add(400, 3, "syscall_entry_fsync")
    for start in range(500, 400_000, 10):  # several chunks
        planted.call(2, "getpid", start, start + 1)
    planted.add(500_000, 3, "syscall_exit_fsync", ret=-5)
    trace = planted.write()
    query = "SELECT name, dur, error FROM calls WHERE ts BETWEEN {} AND {} ORDER BY ts"
    assert tuples(query.format(50, 150), trace) == []
    assert tuples(query.format(240, 400), trace) == [("write", None, None),
                                                     ("fsync", 499_600, "EIO")]
    assert tuples(query.format(390_000, 390_005), trace) == [("getpid", 1, None)]
    assert tuples("SELECT name FROM calls WHERE ts < 60 AND ts + dur > 50", trace) == [("read",)]
    late = weft("sql", query.format(390_000, 390_005), trace)
    assert "9 events were lost" in late.stderr
    assert "9 events were lost" in weft("sql", "SELECT * FROM events LIMIT 1", trace).stderr


@pytest.mark.parametrize("condition", [
    "name = 'read'", "name IN ('read', 'fsync', NULL)", "name = 'READ' COLLATE NOCASE",
    "name LIKE '%REA%'", "name GLOB '*sync'", "name = 7", "name IN ()", "pid = '11'", "pid = 11.0",
    "pid IN (10, 12.5, '13', 'x')", "pid > 10.5 AND pid < 13.5", "pid < 'x'", "pid = NULL",
    "ts > -5 AND ts < 1e30", "ts < -1", "tid = 11 OR name = 'read'",
    "ts < 9000000 + 1 OR pid = 5 + 6", "pid IN (SELECT pid FROM threads WHERE switches > 3)",
    "(pid, name) IN (VALUES (10, 'read'), (11, 'fsync'))",
])
def test_a_limit_changes_no_answer(simulated, condition):
    assert_same(simulated, f"SELECT ts, name FROM calls WHERE {condition} UNION ALL "
                           f"SELECT ts, name FROM events WHERE {condition}")


@pytest.mark.parametrize("query", [
    "SELECT file, sum(dur), count(*) FROM calls GROUP BY file ORDER BY file",
    "SELECT file, pid, max(name) FROM calls GROUP BY file, pid ORDER BY file DESC, pid",
    "SELECT ret, count(*) FROM calls GROUP BY ret ORDER BY ret DESC NULLS FIRST",
    "SELECT DISTINCT name FROM events ORDER BY 1",
    "SELECT r.ts, c.ts, c.name FROM requests r JOIN calls c ON c.tid = r.tid"
    " AND c.ts BETWEEN r.ts AND r.ts + r.dur WHERE c.name IN ('read', 'fsync') ORDER BY 1, 2",
    "SELECT s.ts, c.ts FROM spans s LEFT JOIN calls c ON c.dur = s.dur ORDER BY 1, 2",
    "SELECT s.ts, c.ts FROM spans s FULL JOIN calls c ON c.tid = s.tid AND c.ts > s.ts"
    " AND c.ts < s.ts + 900000 AND c.name = 'read' ORDER BY 1, 2",
    "SELECT s.ts, c.ts FROM spans s JOIN calls c ON c.ts = s.ts OR c.tid = s.tid ORDER BY 1, 2",
    "SELECT ts, (SELECT count(*) FROM calls c WHERE c.tid = s.tid AND c.ts < s.ts GROUP BY name),"
    " EXISTS (SELECT 1 FROM events e WHERE e.ts > s.ts AND e.cpu = 1) FROM samples s ORDER BY 1",
    "SELECT a.name, count(*) FROM calls a JOIN calls b ON a.file = b.file GROUP BY 1 ORDER BY 1",
    "SELECT rowid, name FROM calls WHERE ts > 20000000 AND name = 'read' ORDER BY 1",
])
def test_groups_and_joins_are_as_in_a_plain_database(simulated, query):
    assert assert_same(simulated, query, is_ordered=True)


@pytest.mark.parametrize("query", [
    "SELECT count(*) FROM events e CROSS JOIN calls c ON c.tid = e.tid AND c.ts < e.ts",
    "SELECT sum((SELECT count(*) FROM calls WHERE ts + 0 = e.ts)) FROM events e",
])
def test_a_join_reads_the_trace_a_few_times_only(simulated, query, tmp_path):
    trace, log = simulated[0], tmp_path / "opened"
    subprocess.run(["strace", "-o", log, "-e", "trace=openat", WEFT, "sql", query, trace],
                   check=True, capture_output=True,
                   env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert 3 <= log.read_text().count(trace.name) <= 7


@pytest.mark.slow
def test_groups_that_outgrow_memory_are_merged(planted):
    padding = "x" * 400
    for i in range(60_000):
        planted.add(i, 1 + i % 3, "note", text=f"{i * 7919 % 25_000:05}{padding}")
    trace = planted.write()
    assert tuples("SELECT fields ->> 'text', count(*), sum(ts) FROM events GROUP BY fields"
                  " ORDER BY fields DESC", trace) == tuples(
        "SELECT fields ->> 'text', count(*), sum(ts) FROM events GROUP BY 1 ORDER BY 1 DESC", trace)
    assert tuples("SELECT tid, count(fields), sum(ts) FROM events GROUP BY tid", trace) == [
        (1 + first, 20_000, sum(range(first, 60_000, 3))) for first in range(3)]
    failed = weft("sql", "SELECT max(fields) FROM events GROUP BY tid", trace, status=1,
                  env={"TMPDIR": "/nonexistent"})
    assert "TMPDIR" in failed.stderr


def test_several_traces_keep_their_own_ids_and_names(planted):
    traces = []
    for host in ("a", "b"):
        planted.attributes |= {"host": host, "realtime_offset": 1_700_000_000_000_000_000}
        if not traces:
            planted.wake(5, 7, 8, stack=["leaf", "root"])
            planted.add(6_000, None, "counter", name="load", value=3)
        traces.append(planted.write().rename(planted.path.with_name(f"{host}.weft")))
    assert tuples("SELECT host, trace, pid, fields ->> 'tid', count(*) FROM events JOIN frames"
                  " USING (stack, host) GROUP BY 1", *traces) == [
        ("a", str(traces[0]), 7, 8, 2), ("b", str(traces[1]), 7, 8, 2)]
    assert tuples("SELECT host, time, name, value FROM counters", *traces) == [
        (host, "2023-11-14 22:13:20.000006", "load", 3) for host in "ab"]


def test_old_piped_and_damaged_traces(tmp_path):
    old = ROOT / "tests" / "traces" / "format-1.weft"
    query = "SELECT count(*) FROM events UNION ALL SELECT count(*) FROM events"
    expected = [(len(events(old)),)] * 2
    assert tuples(query, old) == expected
    assert weft("sql", "--csv", query, "-", input=old.read_bytes(), text=False).stdout == (
        b"count(*)\n" + b"%d\n" % expected[0] * 2)
    (tmp_path / "cut.weft").write_bytes(old.read_bytes()[:-9])
    assert tuples(query, tmp_path / "cut.weft", status=3) == expected


def test_functions(planted):
    for i in range(1, 1001):
        planted.add(i, 1, "note", stack=["inner", "outer"] if i == 1 else [], **{"at.y": i})
    planted.add(2000, 1, "big", count=-2)
    trace = planted.write()
    assert tuples("SELECT percentile(ts, 0), percentile(ts, 50), percentile(ts, 99.9),"
                  " percentile(ts / 2.0, 100), percentile(NULL, 50), sum(field(fields, 'at.y'))"
                  " FROM events WHERE name = 'note'", trace) == [(1, 500, 999, 500, None, 500_500)]
    assert tuples("SELECT duration(1500000), duration(-7), duration(NULL), size(2048),"
                  " nanoseconds('1.5ms'), moment('2us'), field(fields, 'count') FROM events"
                  " WHERE name = 'big'", trace) == [
        ("1.50 ms", "-7 ns", None, "2.00 KiB", 1_500_000, 2000, str(2**64 - 2))]
    assert tuples("SELECT stack_text(stack), stack_text(stack, 1), stack_has(stack, 'out*'),"
                  " stack_has(stack, 'x') FROM events WHERE ts < 3", trace) == [
        ("inner < outer", "inner", 1, 0), (None,) * 4]


def test_a_light_trace_says_that_quick_requests_are_not_rows(planted):
    planted.add(5, 1, "request_summary", count=100)
    planted.request(1, "GET /", 10, 30_000_000)
    trace = planted.write()
    assert "fast requests are not rows" in weft("sql", "SELECT * FROM requests", trace).stderr
    assert weft("sql", "SELECT * FROM threads", trace).stderr == ""


@pytest.mark.parametrize("text", [
    "\ufeffSELECT 'a\r\nb' AS x\r\nFROM losses LIMIT 1;\r\n",
    "-- why\nSELECT 'a\nb' /* ; */ AS x; -- done", "SELECT 'a\nb' AS x;;\n\n/* end */",
])
def test_a_query_as_people_paste_it(simulated, text):
    assert sql(text, simulated[0]) == sql("-", simulated[0], input=text) == [{"x": "a\nb"}]


@pytest.mark.parametrize("query, message", [
    ("SELECT * FROM cals", "did you mean 'calls'?"),
    ("SELECT * FROM syscalls", "did you mean 'calls'?"),
    ("SELECT c.erorr FROM calls c", "did you mean 'error'?"),
    ("SELECT duration FROM calls", "did you mean 'dur'?"),
    ('SELECT * FROM calls WHERE name = "read"', "single quotes: 'read'"),
    ("SELECT percentil(dur, 5) FROM calls", "did you mean 'percentile'?"),
    ("SELECT 1\nFORM calls", "on line 2, at: calls"),
    ("SELECT percentile(dur, 101) FROM calls", "from 0 to 100"),
    ("SELECT duration(name) FROM calls", "takes a number"),
    ("SELECT stack_text(5)", "not one of this trace's stacks"),
    ("-- nothing\n", "the query is empty"),
    ("SELECT 1; SELECT 2", "more follows"),
    ("SELECT fts3_tokenizer('simple')", "fts3_tokenizer"),
    *((text, "can only read") for text in (
        "DELETE FROM calls", "CREATE TABLE t(a)", "ATTACH 'made.db' AS other",
        "VACUUM INTO 'made.db'", "PRAGMA temp_store_directory = '.'", "BEGIN")),
])
def test_a_mistake_is_named(simulated, query, message, tmp_path):
    result = weft("sql", query, simulated[0], status=2, cwd=tmp_path)
    assert message in result.stderr and not result.stdout and not list(tmp_path.iterdir())


def test_the_listing_and_the_manual_have_every_column(simulated):
    listed = [json.loads(line) for line in weft("sql", "--json").stdout.splitlines()]
    text, page = weft("sql").stdout, (ROOT / "docs" / "sql.md").read_text()
    assert tuple(dict.fromkeys(row["table"] for row in listed)) == TABLES
    assert weft("sql", simulated[0]).stdout == text
    common = page[page.index("## Tables"):page.index("| Table |")]
    for row in listed:
        assert re.search(rf"^{row['table']}: .*(\n .*)*\b{row['column']}\b", text, re.M)
        line = re.search(rf"^\| `{row['table']}` \|.*", page, re.M)[0]
        assert f"`{row['column']}`" in common + line, row


def test_traced_text_stays_text(planted):
    texts = ["=1+1", " @x", "-2", "a;=1", 'say "hi", \\n', "\x1b[2Jgone\u202e", "日本"]
    for i, text in enumerate(texts):
        planted.add(i, 1, "note", text=text)
    query = "SELECT fields ->> 'text' AS \"=t\", -ts AS n FROM events"
    trace = planted.write()
    assert [row["=t"] for row in sql(query, trace)] == texts
    assert list(csv.reader(io.StringIO(weft("sql", "--csv", query, trace).stdout))) == [
        ["'=t", "n"], ["'=1+1", "0"], [" '@x", "-1"], ["'-2", "-2"], ["a;'=1", "-3"],
        [texts[4], "-4"], [r"\x1b[2Jgone\u202e", "-5"], ["日本", "-6"]]
    assert weft("sql", query + " WHERE ts > 4", trace).stdout.splitlines() == [
        "=t                  n", r"\x1b[2Jgone\u202e  -5", "日本               -6"]
    assert sql("SELECT 1 AS a, 2 AS a, x'00ff' AS a_2", trace) == [
        {"a": 1, "a_2": 2, "a_2_2": "00ff"}]
