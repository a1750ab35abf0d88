"""`weft diff` puts a planted change first, and is silent about two runs of the same program."""

import json
import random
import re
import subprocess

import pytest
from export_support import Planted, planted_fixture  # noqa: F401
from harness import weft
from real_servers import free_port, serving

US, MS = 1000, 1_000_000


def diff(*arguments):
    return json.loads(weft("diff", "--json", *arguments).stdout)


def rows(found):
    return [(change["kind"], change["name"]) for change in found["changes"]]


@pytest.fixture(scope="module")
def shop(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")

    def record(*arguments):
        trace = folder / ("-".join(arguments) + ".weft")
        if not trace.exists():
            weft("record", "-o", trace, "--", program("diff/shop.c"), *arguments, cwd=folder)
        return trace

    return record


@pytest.mark.parametrize("change, kind, name, count", [
    ("fsync", "call", "fsync", 30), ("child", "process", "sleep", 1),
    ("sleep", "call", "clock_nanosleep", 30), ("slower", "function", "price_order", None),
])
def test_a_planted_change_comes_first(shop, change, kind, name, count):
    found = diff(shop("30"), shop("30", change))
    first = found["changes"][0]
    assert (found["by"], first["kind"], first["name"]) == ("run", kind, name)
    assert first["change"] > 0
    if count:
        assert (first["before"]["count"], first["after"]["count"]) == (0, count)
    assert ("function", "print_label") not in rows(found)


def test_temporary_files_are_no_change(tmp_path):
    script = 'name=$(mktemp -p .); for _ in 1 2 3 4 5 6; do echo >>$name; done; '
    for name, more in (("a", ""), ("b", "for _ in 1 2 3 4 5 6; do echo >>new.log; done")):
        weft("record", "-o", name, "--only", "syscalls", "--", "sh", "-c", script + more,
             cwd=tmp_path)
    found = diff("--by", "run", "--where", 'file ~ "*tmp.*" || file ~ "*.log"', tmp_path / "a",
                 tmp_path / "b")
    assert {name.rpartition("/")[2] for kind, name in rows(found) if kind == "file"} == {"new.log"}


def serve(planted, name, requests, *, seed, pause=4 * MS, queries=1, database=200 * US,
          failures=0, work=2):
    """An application, a database behind it, and a thread that ticks. Times vary by a fifth."""
    run = Planted(planted.planter, planted.path.with_name(name))
    run.attributes |= {"sources": "syscalls, samples, requests", "sample_event": "cpu-clock"}
    run.names = {1: "app", 2: "app"}
    run.attach(1, 2)
    vary = random.Random(seed).uniform
    now = next_tick = 0
    for number in range(requests):
        start = now = now + pause
        for function in ["parse", "render", *["price"] * work]:
            now += MS
            run.add(now, 1, "sample", stack=[function, "main"], period=MS)
        for _ in range(queries):
            now += (took := int(database * vary(0.8, 1.2)))
            run.request(1, "GET /stock", now - took, now, role="client")
        run.call(1, "write", now, now := now + int(20 * US * vary(0.8, 1.2)))
        run.request(1, "GET /order", start, now, failed=number < failures)
        while now > next_tick:
            run.call(2, "clock_nanosleep", now, now := now + 1)
            next_tick += 50 * MS
    return run.write()


@pytest.fixture
def good(planted):
    return serve(planted, "good", 300, seed=1)


def test_a_longer_run_at_another_rate_shows_nothing(planted, good):
    longer = serve(planted, "longer", 700, seed=2, pause=30 * MS)
    found = diff(good, longer)
    assert (found["changes"], found["notes"]) == ([], [])
    assert "nothing changed" in weft("diff", good, longer).stdout


def test_a_slower_function_is_measured_by_request(planted, good):
    found = diff(good, serve(planted, "bad", 150, seed=2, work=5))
    assert found["by"] == "request"
    assert rows(found) == [("function", "price"), ("request", "GET /order")]
    function, request = found["changes"]
    assert function["change"] / (3 * MS) == found["after"]["requests"] / 150 == 1
    assert (request["detail"], request["after"]["count"]) == ("served by app", 150)
    assert 7.18 * MS < request["after"]["p50"] < 7.35 * MS


def test_more_queries_for_each_request_show_as_the_peer(planted, good):
    found = diff(good, serve(planted, "bad", 300, seed=2, queries=20))
    assert rows(found)[0] == ("peer", "127.0.0.1:80")
    assert {(change["name"], change["after"]["count"]) for change in found["changes"][1:]} == {
        ("GET /stock", 6000), ("GET /order", 300)}


def test_new_failures_are_a_change(planted, good):
    bad = serve(planted, "bad", 300, seed=2, failures=9)
    assert rows(diff(good, bad)) == [("request", "GET /order")]
    assert re.search(r"GET /order served by app .*\n +failed: 0 of 300 before, 9 of 300 after",
                     weft("diff", good, bad).stdout)


def test_what_one_trace_lacks_is_said_and_not_compared(planted, good):
    planted.attributes["sources"] = "requests"
    planted.names[1] = "app"
    planted.attach(1)
    planted.request(1, "GET /\x1b[2J", MS, 900 * MS)
    planted.lose(950 * MS, MS)
    found = diff(good, planted.write())
    assert found["by"] == "second"
    assert {kind for kind, _ in rows(found)} == {"request", "peer"}
    assert [note.split(",")[0] for note in found["notes"]] == [
        "The second trace has no samples", "The second trace has no system calls",
        "The second trace lost events"]
    text = weft("diff", good, planted.path).stdout
    assert "GET /\\x1b[2J" in text and "\x1b" not in text


def test_mistakes_are_named(planted, good, tmp_path):
    planted.attach(1)
    assert "name two traces" in weft("diff", good, status=2).stderr
    assert "not 'week'" in weft("diff", "--by", "week", good, good, status=2).stderr
    assert "absent.weft" in weft("diff", good, tmp_path / "absent.weft", status=1).stderr
    refusal = weft("diff", "--by", "request", good, planted.write(), status=1).stderr
    assert "the second trace has none" in refusal


@pytest.mark.slow
def test_a_real_server_that_was_told_to_sync(start_recording, tmp_path):
    port = free_port()
    with serving(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                 "--appendonly", "yes", cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        for policy, count in (("no", 1500), ("always", 600)):
            subprocess.run(["redis-cli", "-p", str(port), "config", "set", "appendfsync", policy],
                           check=True)
            recorder = start_recording("-p", server.pid, output=tmp_path / policy)
            subprocess.run(["redis-cli", "-p", str(port), "-r", str(count), "set", "a", "b"],
                           check=True, stdout=subprocess.DEVNULL)
            recorder.terminate()
            recorder.wait()
    found = diff(tmp_path / "no", tmp_path / "always")
    assert (found["by"], rows(found)[0]) == ("request", ("call", "fdatasync"))
    assert found["changes"][0]["after"]["count"] == 600
    assert ("request", "SET") in rows(found)
