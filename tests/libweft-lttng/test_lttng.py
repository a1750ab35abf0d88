"""--lttng: programs that were built for LTTng-UST, against LTTng itself and babeltrace2."""

import os
import shutil
import subprocess
import sys

import pytest
from app_support import ONLY_APP, field, lost
from harness import BUILD, WEFT, events, named, weft
from lttng_daemon import LTTNG_FLAGS, SHOP, running_lttng
from reference_readers import babeltrace, run

LIBRARY = BUILD / "src" / "libweft-lttng" / "libweft-lttng.so"
ERROR = "lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR"


@pytest.fixture(autouse=True)
def no_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("LTTNG_HOME", str(tmp_path))


@pytest.fixture(name="shop")
def shop_fixture(program):
    return program(*SHOP)


@pytest.fixture(name="plugin")
def plugin_fixture(program):
    return program("imports/lttng_events.c", "-shared", "-fPIC", *LTTNG_FLAGS)


def install(prefix, libraries):
    for source, folder in (WEFT, prefix / "bin"), (LIBRARY, prefix / libraries / "weft"):
        folder.mkdir(parents=True)
        shutil.copy(source, folder)
    return prefix / "bin" / "weft"


def own(all_events):
    providers = "shop:", "sample:", "lttng"
    return [event for event in all_events if event["event"].startswith(providers)]


def test_both_tracers_at_once_give_the_same_events(program, shop, plugin):
    globs = "shop:*,sample:*,lttng_ust_tracef:*,lttng_ust_tracelog:*"
    with running_lttng(program) as lttng:
        home = lttng.home
        shutil.copy(shop, home)
        shutil.copy(plugin, home / "plugin.so")
        lttng(f"create both --output {home}/both")
        lttng(f"enable-event -u {globs}")
        lttng("add-context -u -t vpid -t vtid")
        lttng("start")
        environment = lttng.options["env"] | {
            "LD_PRELOAD": "liblttng-ust-fork.so.1",
            "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99",
        }
        run(install(home, "lib/x86_64-linux-gnu"), "record", *ONLY_APP, "--lttng", globs, "-o",
            home / "ours", home / "shop", "everything", home / "plugin.so",
            **lttng.options | {"env": environment})
        lttng("destroy")
        theirs, discarded = babeltrace(home / "both")
        ours = events(home / "ours")
    # Each tracer evaluates the field of shop:nested that fires another event.
    assert len(theirs) == 34 and not discarded and not lost(ours)

    # LTTng takes an event's time before it evaluates the fields, and Weft after.
    def in_order(some):
        rows = [(event["event"], event["pid"], event["tid"], event["fields"]) for event in some]
        return sorted(rows, key=lambda row: row[0])

    assert in_order(theirs) == in_order(own(ours))


@pytest.mark.parametrize("selection, expected", [
    ("*@warning", {ERROR}),
    ("*@notice", {ERROR, "shop:order"}),
    ("shop,!shop:wide,!shop:text", {"shop:order", "shop:empty", "shop:nested"}),
    ("shop:* if items == 50", {"shop:order"}),
])
def test_selection(record, shop, plugin, selection, expected):
    found = own(record(*ONLY_APP, "--lttng", selection, shop, "everything", plugin))
    assert {event["event"] for event in found} == expected
    assert "if" not in selection or field(found, "shop:order", "items") == [50]


def test_events_lie_between_the_calls_around_them(record, shop, plugin):
    found = record("--only", "app,syscalls", "--lttng", "shop:order", shop, "everything", plugin)
    (order,) = (event for event in named(found, "shop:order") if event["fields"]["items"] == 51)
    names = [event["event"] for event in found if event["tid"] == order["tid"]]
    alarm = "syscall_exit_alarm" if "syscall_exit_alarm" in names else "syscall_exit_setitimer"
    assert names.index(alarm) < names.index("shop:order") < names.index("syscall_entry_execve")


def test_a_host_that_loads_lttng_privately(record, plugin):
    script = "import ctypes as c, sys; c.CDLL(sys.argv[1]).main(2, (c.c_char_p * 2)(b'', b'3'))"
    found = record(*ONLY_APP, "--lttng", "sample", sys.executable, "-Sc", script, plugin)
    assert field(found, "sample:kinds", "number") == [0, 1, 2]


@pytest.mark.parametrize("preload", ["", "liblttng-ust-fork.so.1"])
def test_a_child_exits_though_a_thread_was_in_a_probe_at_the_fork(trace, shop, preload):
    weft("record", *ONLY_APP, "--lttng", "shop:order,shop:text if items > 0", "-o", trace,
         "--", "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $1" exec "$0" forks 5', shop, preload)
    assert field(events(trace), "shop:order", "items") == [50] * 5 + [3]


def test_a_program_exits_from_inside_a_probe(record, shop):
    assert field(record(*ONLY_APP, "--lttng", "shop", shop, "exit"), "shop:order", "items") == [100]


def test_an_event_too_large_is_counted(record, shop):
    found = record(*ONLY_APP, "--lttng", "shop", shop, "huge")
    assert lost(found) == 1 and [event["event"] for event in own(found)] == ["shop:order"]


@pytest.mark.slow
def test_a_program_with_address_sanitizer_runs(record, program):
    shop = program(*SHOP, "-fsanitize=address")
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    found = record(*ONLY_APP, "--lttng", "shop", shop, env=environment)
    assert field(found, "shop:order", "items") == [3]


def test_the_hint_comes_once_and_only_without_the_option(trace, shop):
    command = "-o", trace, "--", "sh", "-c", '"$0"; "$0"', shop
    assert weft("record", *ONLY_APP, *command).stderr.count("add --lttng '*'\n") == 1
    assert not own(events(trace))
    assert "--lttng" not in weft("record", *ONLY_APP, "--lttng", "*", *command).stderr
    assert field(events(trace), "shop:order", "items") == [3, 3]


def test_what_cannot_be_reached_is_named(trace, shop, program):
    def complaint(*command):
        return weft("record", *ONLY_APP, "--lttng", "shop", "-o", trace, "--", *command).stderr

    assert "did not load libweft-lttng.so" in complaint("env", "-u", "LD_PRELOAD", shop)
    assert "no provider with an event that matches 'shop:*'" in complaint("true")
    future = program("lttng/future.c", "-ldl")
    assert "shop:* is left out, since it was built for a version" in complaint(future)


def test_refusals(tmp_path, spawn):
    target = spawn("sleep", "100")
    result = weft("record", "--lttng", "*", "-p", target.pid, status=2, cwd=tmp_path)
    assert "--lttng needs a command" in result.stderr
    result = weft("record", "--lttng", "*@loud", "true", status=2, cwd=tmp_path)
    assert "--lttng: there is no level 'loud'" in result.stderr
    (tmp_path / "bin").mkdir()
    alone = [shutil.copy(WEFT, tmp_path / "bin"), "record", "--lttng", "*", "touch", "ran"]
    result = subprocess.run(alone, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert "--lttng needs libweft-lttng.so" in result.stderr and not (tmp_path / "ran").exists()
