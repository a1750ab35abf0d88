"""The Parquet export's folder, and its files as DuckDB reads them."""

import random
import resource
import signal
import subprocess

import pytest
from export_support import planted_fixture  # noqa: F401
from harness import WEFT, wait_until
from sql_support import TABLES, add_to_fleet, duckdb, sql

DAY = 86_400 * 10**9
EPOCH = 1_700_000_000 * 10**9


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def write_as(planted, name, **attributes):
    planted.attributes |= attributes
    return planted.write().rename(planted.path.with_name(name))


def test_hosts_and_days_add_up_on_the_wall_clock(planted, tmp_path):
    hosts = ["web-1.example", "../../up", "a/b=c*%41 é", "007"]
    planted.add(5, 1, "sample", stack=["leaf", "root"], period=1)
    traces = [write_as(planted, f"{i}-{day}.weft", host=host, realtime_offset=EPOCH + day * DAY)
              for i, host in enumerate(hosts) for day in (0, 1)]
    add_to_fleet(tmp_path, *traces[:3])
    add_to_fleet(tmp_path, *traces[2:])
    add_to_fleet(tmp_path, traces[0].rename(tmp_path / "renamed.weft"))
    files = files_in(tmp_path / "fleet")
    assert len(files) == len(TABLES) * len(traces)
    assert {(path.parents[2].name, path.stat().st_mode & 0o77) for path in files} == {("fleet", 0)}
    assert files[0].name.startswith("20231114T221320Z-")
    rows, by_folder = duckdb(
        tmp_path,
        "SELECT host, ts, epoch_us(time) AS us, count(*) AS frames FROM samples JOIN frames"
        " USING (stack, host) GROUP BY ALL ORDER BY ALL",
        "SELECT DISTINCT host FROM read_parquet('fleet/samples/*/*.parquet',"
        " hive_partitioning = true) ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [
        (host, EPOCH + day * DAY + 5, (EPOCH + day * DAY) // 1000, 2)
        for host in sorted(hosts) for day in (0, 1)]
    assert [row["host"] for row in by_folder] == sorted(hosts)


def test_odd_values_and_cuts(planted, tmp_path):
    chance = random.Random(1)
    results = [chance.choice([0, 1, -1, 2**63 - 1, -2**63, chance.getrandbits(40), None])
               for _ in range(9000)]  # more than a page
    for i, result in enumerate(results):
        planted.add(10 * i, 1, "syscall_entry_openat", filename=f"stray?{i % 50}" * (i % 3))
        planted.add(10 * i + 1, 1, "syscall_exit_openat", ret=result)
    planted.lose(100_000, 5)
    text = "".join("\t".join(map(str, line)) + "\n" for line in [("A",), *planted.lines])
    with planted.path.open("wb") as file:
        subprocess.run([planted.planter], input=text.encode().replace(b"?", b"\xff"), stdout=file,
                       check=True)
    warnings = add_to_fleet(tmp_path, planted.path).stderr
    assert "what the wall clock was" in warnings and "9 events were lost" in warnings
    query = "SELECT ts, time, host, ret, error, file, arguments FROM calls ORDER BY ts"
    rows, some = duckdb(tmp_path, query, "SELECT count(*) AS n FROM calls WHERE ts >= 89990")
    assert [row["ret"] for row in rows] == results and some == [{"n": 1}]
    assert rows == sql(query, planted.path) and rows[1]["file"] == "stray\uefff1"

    (tmp_path / "cut").mkdir()
    add_to_fleet(tmp_path / "cut", "--from", "5ns", "--to", "500ns", "--where", "ret == 0",
                 planted.path)
    assert duckdb(tmp_path / "cut", "SELECT ts FROM calls ORDER BY ts") == [
        [{"ts": 10 * i} for i in range(1, 51) if results[i] == 0]]


@pytest.mark.slow
def test_many_row_groups(planted, tmp_path):
    for i in range(140_000):
        planted.add(i, 1 + i % 5, "note", text=f"{i:0{300 if i > 135_000 else 1}}" * 4)
    add_to_fleet(tmp_path, planted.write())
    query = ("SELECT tid, count(DISTINCT fields) AS n, sum(ts) AS t, max(fields) AS f FROM events"
             " WHERE ts > 5 GROUP BY tid ORDER BY tid")
    rows, groups = duckdb(tmp_path, query, "SELECT max(row_group_id) AS last"
                                           " FROM parquet_metadata('fleet/events/*/*.parquet')")
    assert rows == sql(query, planted.path) and groups[0]["last"] >= 1


def test_a_failure_leaves_no_file(planted, tmp_path):
    for i in range(3000):
        planted.add(i, 1, "note", text=str(i * 7919**3))
    trace, fleet = planted.write(), tmp_path / "fleet"
    assert "No such file" in add_to_fleet(tmp_path, trace, tmp_path / "none", status=1).stderr
    full = add_to_fleet(tmp_path, trace, status=1,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    assert "File too large" in full.stderr and not fleet.exists()
    fleet.mkdir()
    (fleet / "losses").symlink_to(tmp_path)  # the last to be moved into
    assert "fleet/losses/host=" in add_to_fleet(tmp_path, trace, status=1).stderr
    (fleet / "losses").unlink()
    assert not files_in(fleet) and not list(fleet.glob(".*"))


def test_a_signal_leaves_no_file(planted, tmp_path, spawn):
    planted.call(1, "read", 1, 2)
    fleet = tmp_path / "fleet"
    export = spawn(WEFT, "export", "--format", "parquet", "-o", fleet, "-", stdin=subprocess.PIPE)
    export.stdin.write(planted.write().read_bytes()[:-9])
    export.stdin.flush()
    wait_until(lambda: len(list(fleet.glob(".weft-*/*"))) == len(TABLES), "the export to begin")
    export.terminate()
    assert export.wait() == -signal.SIGTERM and not fleet.exists()


def test_a_damaged_trace_gives_what_it_has(planted, tmp_path):
    planted.call(1, "read", 1, 2)
    planted.path.write_bytes(planted.write().read_bytes()[:-9])
    add_to_fleet(tmp_path, planted.path, status=3)
    assert duckdb(tmp_path, "SELECT name FROM calls") == [[{"name": "read"}]]
