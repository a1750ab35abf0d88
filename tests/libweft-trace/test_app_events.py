"""The header, the fields and annotations, selection, and the commands around them."""

import json
import os
import re
import subprocess

import pytest
from app_support import INCLUDE, LIBRARY, ONLY_APP, SHARED, STATIC, field, ticks
from app_support import host_fixture  # noqa: F401
from harness import BUILD, PROGRAMS, ROOT, WEFT, events, named, weft

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
LANGUAGES = {"gcc": "c11", "clang": "c11", "g++": "c++17", "clang++": "c++17"}
SOURCE = PROGRAMS / "app" / "fields.c"


def build_fields(program, compiler, *flags):
    standard = f"-std={LANGUAGES[compiler]}"
    return program("app/fields.c", standard, *STRICT, "-Wno-deprecated", *flags, compiler=compiler)


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, capture_output=True, **options).stdout


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.fixture(scope="module", params=LANGUAGES)
def recorded(request, program, tmp_path_factory):
    fields = build_fields(program, request.param, *SHARED)
    trace = tmp_path_factory.mktemp("fields") / "trace.weft"
    printed = weft("record", "-o", trace, *ONLY_APP, "--", fields).stdout.split()
    assert printed[1] == "3"
    return events(trace), int(printed[0]), request.param


def test_every_kind_of_field_keeps_its_value(recorded):
    all_events, address, _ = recorded
    assert named(all_events, "test:numbers")[0]["fields"] == {
        "u8": 255, "u16": 65535, "u32": 2**32 - 1, "u64": 2**64 - 1,
        "i8": -128, "i16": -32768, "i32": -(2**31), "i64": -(2**63),
        "yes": True, "single": 0.1, "twice": 0.1, "wide": 2.5,
        "low": 5, "high": -7, "fruit": -2, "sum": 127,
    }  # fmt: skip
    assert named(all_events, "test:others")[0]["fields"] == {
        "literal": "café", "array": "array", "none": None, "empty": "", "pointer": address,
        "part": "part", "bytes": "a\0b", "shorts": [-1, 2, -3], "floats": [0.5, -1.25],
        "bools": [True, False], "no_array": None, "no_items": [],
        "fruit": "PEAR", "error": "ENOENT", "unnamed": 5,
    }  # fmt: skip
    assert field(all_events, "errno:EINVAL", "errno") == [0]
    assert named(all_events, "test:detail")[0]["attributes"] == {
        "file": str(SOURCE), "line": line_of("test, detail"), "level": "debug",
        "annotation": "event",
    }  # fmt: skip


def test_annotations(recorded):
    all_events, _, compiler = recorded
    own = [event for event in all_events if event["event"].startswith(("test:", "app:"))][3:]
    channel = {"group": "disk", "channel": "queue"}
    # For an end, `dur` is given here as the index of its begin.
    expected = [
        ("test:outer:begin", {}),
        ("test:inner:begin", {"number": 3}),
        ("test:step:begin", {}),
        ("test:step:begin", {"depth": 2}),
        ("test:step", {"dur": 3, "result": "fine"}),
        ("test:step", {"dur": 2}),
        ("test:stray", {"dur": None}),
        ("test:job:begin", {"span_id": 7}),
        ("test:job:begin", {"span_id": 8, "size": 3}),
        ("test:needs", {"from": 7, "to": 8}),
        ("test:job", {"dur": 7, "span_id": 7}),
        ("test:job", {"dur": 8, "span_id": 8, "ok": 1}),
        ("test:depth", {"value": -3}),
        ("test:load", {"value": 0.25}),
        ("test:mark", {"text": "plain"}),
        ("test:mark", {"colour": 0xFF0000, "text": "red 1"}),
        ("test:log", {"text": f"{5:600}"}),
        ("test:channel:begin", {**channel, "colour": 0x00FF00, "text": "read 1"}),
        ("test:channel", {"dur": 17, **channel}),
        ("test:channel:begin", {**channel, "colour": 0x0000FF, "text": "write"}),
        ("test:channel", {"dur": 19, **channel}),
        ("test:frame", {"data": "GIF89a"}),
        ("test:frame", {"data": "GIF87a", "caption": "old"}),
        ("app:mark", {"text": "plain function"}),
        ("test:inner", {"dur": 1}),
        ("test:outer", {"dur": 0}),
    ]
    for event, (_, fields) in zip(own, expected):
        if fields.get("dur") is not None:
            fields["dur"] = event["ts"] - own[fields["dur"]]["ts"]
    assert [(event["event"], event["fields"]) for event in own] == expected
    attributes = {event["event"]: event["attributes"] for event in own}
    assert attributes["test:depth"]["kind"] == "absolute"
    assert attributes["test:load"]["kind"] == "delta"
    assert attributes["test:log"]["level"] == "error"
    assert attributes["test:frame"]["annotation"] == "image"
    if "++" in compiler:
        assert field(all_events, "cxx:generic", "value") == [200, "view"]
        assert field(all_events, "cxx:temporary", "value") == ["x" * 40]
        assert field(all_events, "cxx:thrown:begin", "value") == ["ab"]
        assert field(all_events, "cxx:thrown", "dur")[0] is not None


def test_fields_are_not_evaluated_without_a_recording(program):
    assert output_of(build_fields(program, "gcc", *SHARED)).split()[1] == "0"


@pytest.mark.parametrize("compiler", LANGUAGES)
def test_weft_disable_compiles_it_all_away(program, compiler):
    fields = build_fields(program, compiler, INCLUDE, "-DWEFT_DISABLE", "-O0")
    assert output_of(fields).split()[1] == "0"
    assert weft("list", "events", fields).stdout == ""
    assert "weft_trace" not in output_of("nm", "--undefined-only", fields)


@pytest.mark.parametrize("value", ["(struct { int a; }){1}", "(__int128)1"])
def test_a_field_that_cannot_be_recorded_does_not_compile(value):
    def compiles(value):
        event = f"WEFT_EVENT(a, b, WEFT_FIELD(c, {value}))"
        text = f"#include <weft/trace.h>\nvoid f(void) {{ {event}; }}"
        command = ["gcc", INCLUDE, "-fsyntax-only", "-xc", "-"]
        return subprocess.run(command, input=text, text=True, capture_output=True).returncode == 0

    assert compiles("1") and not compiles(value)


def test_the_library_needs_only_libc_and_exports_only_its_version():
    library = LIBRARY / "libweft-trace.so"
    needed = [line for line in output_of("readelf", "-d", library).splitlines() if "NEEDED" in line]
    assert all("libc.so" in line or "ld-linux" in line for line in needed)
    symbols = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    names = "begin counter define emit enabled end mark print_".split()
    assert symbols == ["WEFT_TRACE_1", *(f"weft_trace_{name}@@WEFT_TRACE_1" for name in names)]


def test_pkg_config_builds_a_static_program(program, record):
    path = {**os.environ, "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled")}
    flags = output_of("pkg-config", "--cflags", "--libs", "weft-trace", env=path).split()
    static = program("app/fields.c", "-static", *flags)
    assert field(record(*ONLY_APP, "--", static), "test:depth", "value") == [-3]


def test_list_events_reads_a_stripped_binary(program):
    flags = ("-s", "-flto", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
    fields = build_fields(program, "g++", *STATIC, *flags)
    listed = list(map(json.loads, weft("list", "events", "--json", fields).stdout.splitlines()))
    by_name = {entry["name"]: entry for entry in listed}
    assert by_name["test:inner"] == {
        "name": "test:inner", "kind": "scope", "level": "info", "file": str(SOURCE),
        "line": line_of("test, inner"), "fields": {"number": "i32"},
    }  # fmt: skip
    types = by_name["test:numbers"]["fields"]
    assert all(types[name] == name for name in "u8 u16 u32 u64 i8 i16 i32 i64".split())
    assert by_name["test:others"]["fields"]["shorts"] == "i16[]"
    sites = re.findall(r"WEFT_(?!FIELD)\w+\((\w+, )?(test|cxx|errno),", SOURCE.read_text())
    assert len(listed) == len(sites) + 1  # the template is used with two types
    assert "test:load " in weft("list", "events", fields).stdout
    assert "not an ELF file" in weft("list", "events", SOURCE, status=1).stderr


@pytest.mark.parametrize(
    "selection, names, evaluations",
    [
        (["test:d*"], {"test:detail", "test:depth"}, 1),
        (["errno,app"], {"errno:EINVAL", "app:mark"}, 1),
        (["@warning"], {"test:log"}, 0),
        (["test:d*@info"], {"test:depth"}, 0),
        (["!test:*", "!app"], {"errno:EINVAL"}, 1),
        (["test:inner"], {"test:inner:begin", "test:inner"}, 1),
        (["test:* if value < 0", "test:l??"], {"test:depth", "test:log"}, 2),
    ],
)
def test_selection(program, trace, selection, names, evaluations):
    options = [word for item in selection for word in ("--app", item)]
    fields = build_fields(program, "gcc", *SHARED)
    output = weft("record", "-o", trace, *ONLY_APP, *options, "--", fields).stdout
    assert {event["event"] for event in events(trace) if ":" in event["event"]} == names
    assert int(output.split()[1]) == evaluations


def test_a_filter_keeps_spans_whole_or_picks_the_slow_ones(host, record):
    whole = record(*ONLY_APP, "--app", "host:span if !(number != 2)", "--", host, "spans=4")
    assert field(whole, "host:span:begin", "number") == [2]
    assert len(named(whole, "host:span")) == 1
    slow = record(*ONLY_APP, "--app", "host:span if dur > 50ms", "--", host, "spans=4")
    assert not named(slow, "host:span:begin")
    assert min(field(slow, "host:span", "dur")) > 50_000_000


@pytest.mark.parametrize(
    "selection, message",
    [
        ("host:*@loud", "no level 'loud'"),
        ("host:* when a", "expected 'if'"),
        ("host:* if a >", "--app"),
        ("!host:* if a > 1", "exclusion"),
        ("", "not a name"),
        ("host:tick if numbre > 1", "own_tid"),
    ],
)
def test_a_bad_selection_is_explained(host, trace, selection, message):
    options = ["-o", trace, *ONLY_APP, "--app", selection]
    result = weft("record", *options, "--", host, "fire=1", status=None)
    assert result.returncode in (2, 125) and message in result.stderr


def test_a_selection_that_matches_nothing_says_so(host, trace):
    result = weft("record", "-o", trace, *ONLY_APP, "--app", "hots:*", "--", host, "fire=1")
    assert "no event that matches 'hots:*'" in result.stderr


def test_events_sort_around_their_system_calls(host, record):
    recorded = record("--only", "app,syscalls", "-s", "getppid", "--", host, "calls=2000")
    cycle = ["host:before", "syscall_entry_getppid", "syscall_exit_getppid", "host:after"]
    assert [event["event"] for event in named(recorded, *cycle)] == cycle * 2000
    delays = [event["ts"] - event["fields"]["clock"] for event in named(recorded, "host:before")]
    assert min(delays) > -50


def test_stacks(host, record):
    steps = ["fire=1", "threads=10", "spans=1"]
    recorded = record("--only", "app", "--stacks", "host:tick", "--", host, *steps)
    fired = named(recorded, "host:tick")
    stacks = [[frame["function"] for frame in event["stack"]] for event in fired]
    assert stacks[0][0] == "fire" and "main" in stacks[0] and stacks[0][-1] == "_start"
    assert [stack[:2] for stack in stacks[1:]] == [["fire", "fire_on_thread"]] * 10
    assert not any("stack_incomplete" in event for event in recorded)
    assert "stack" not in named(recorded, "host:span")[0]


def test_mark_in_a_script(record):
    script = f"{WEFT} mark one two; env -i {WEFT} mark -- -three"
    recorded = record(*ONLY_APP, "--", "sh", "-c", script)
    assert field(recorded, "app:mark", "text") == ["one two", "-three"]
    assert weft("mark", "unheard").stderr == ""
    assert "needs a text" in weft("mark", status=2).stderr


def test_python_example(record):
    environment = {**os.environ, "LD_LIBRARY_PATH": str(LIBRARY)}
    recorded = record(*ONLY_APP, "--", ROOT / "examples" / "annotate.py", env=environment)
    assert field(recorded, "script:word", "word") == ["warp", "and", "weft"]
    assert field(recorded, "script:letters", "value") == [4, 3, 4]
    assert field(recorded, "script:count", "dur")[0] > 0


def test_sites_defined_at_run_time(record):
    script = f"""
from ctypes import *
weft = CDLL("{LIBRARY}/libweft-trace.so")
weft.weft_trace_define.restype = c_void_p
def define(name, fields, kind=0):
    return c_void_p(weft.weft_trace_define(kind, 30, name, fields, b"a.py", 3))
for bad in (b"a", b"a:", b":u8", b"a:u9", b"a:enum", b"a:string[]", b"a:u8 " * 18):
    assert not define(b"x:y", bad), bad
assert not any(define(name, None) for name in (b"", b"x:", None, b"x" * 5000))
assert define(b"x:y", None).value == define(b"x:y", b"").value != define(b"x:z", None).value
weft.weft_trace_emit(None, None)
shorts = (c_int16 * 2)(-1, 2)
values = (c_uint64 * 4)(7, 0, addressof(shorts), 2)
weft.weft_trace_emit(define(b"made", b"yes:bool, list:i16[]"), values)
weft.weft_trace_emit(define(b"x:misfit", None, kind=4), None)
"""
    recorded = record(*ONLY_APP, "--", "/usr/bin/python3", "-c", script)
    made, misfit = named(recorded, "app:made", "x:misfit")
    assert made["fields"] == {"yes": True, "list": [-1, 2]}
    assert (made["attributes"]["file"], made["attributes"]["level"]) == ("a.py", "warning")
    assert (misfit["fields"], misfit["attributes"]["annotation"]) == ({}, "event")


def test_server_example(trace):
    output = weft("record", "-o", trace, *ONLY_APP, "--", BUILD / "examples" / "shop", "0.2").stdout
    orders = int(output.split()[2])
    recorded = events(trace)
    assert sorted(field(recorded, "shop:order", "id")) == list(range(1, orders + 1))
    assert len([dur for dur in field(recorded, "shop:delivery", "dur") if dur]) == orders


def test_a_text_is_whole_or_refused(host, trace):
    steps = ["text=200000", "text=300000", "fire=1"]
    result = weft("record", "-o", trace, *ONLY_APP, "--buffer", "256K", "--", host, *steps)
    recorded = events(trace)
    assert field(recorded, "host:mark", "text") == [("abcdefghijklmnopqrstuvw" * 9000)[:200000]]
    assert [event["fields"] for event in named(recorded, "lost")] == [
        {"count": 1, "reason": "application event too large", "scope": "application"}
    ]
    assert ticks(recorded) == [0] and "--buffer" in result.stderr
