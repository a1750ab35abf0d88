"""Finding a probe's binary and places, the listings, and the mistakes that are caught."""

import os
import re
import shutil
import subprocess

import pytest
from harness import events, wait_until, weft
from probe_tools import build, line_of
from symbol_tools import run, split


@pytest.fixture(scope="module")
def values(program):
    return build(program, "values.c", "gcc", "-O2")


@pytest.fixture
def probe(trace):
    """probe(specs, command...) returns the name and fields of each event, and the messages."""

    def record(specs, *command, **options):
        probes = [word for spec in specs for word in ("--probe", spec)]
        done = weft("record", "-o", trace, "--only", "none", *probes, "--", *command, **options)
        hits = [event for event in events(trace) if event["event"].startswith("probe:")]
        return [(event["event"], event["fields"]) for event in hits], done.stderr

    return record


def table(*arguments):
    lines = weft("list", *arguments).stdout.splitlines()
    return [re.split(r" {2,}", line.strip()) for line in lines]


@pytest.mark.parametrize(
    "spec, wanted",
    [
        ("chekout", "has no function 'chekout'.*did you mean 'checkout'"),
        ("checkout crat", "no variable 'crat'.*did you mean 'cart'"),
        ("checkout cart->onwer->name", "struct cart has no member 'onwer'.*did you mean 'owner'"),
        ("checkout at.depth", "no member 'depth'.*there are: x, y"),
        ("checkout *id", "'id' is of type int"),
        ("checkout cart->corners[2]", r"index 2 is outside.*struct point\[2\]"),
        ("checkout &cart->small", "a bit field has no address"),
        ("checkout (struct trolley *)cart", "no type 'struct trolley'"),
        ("checkout %rzz", "no general register 'rzz'"),
        ("checkout $retval", "only a return probe"),
        ("checkout%return total", "local variable, which is gone"),
        ("forgets%return $retval", "forgets returns nothing"),
        ("bump%return", "inlined everywhere"),
        ("loops i->x", "'i'"),
        ("valuse.c:10", "did you mean 'values.c'"),
        ("values.c:3", r"no statement starts at values.c:3.*nearest is at line \d+"),
        ("0x1", "not known to start an instruction"),
        ("checkout " + " ".join(f"(&squares)[{i}]" for i in range(40)), "too large.*8192 bytes"),
    ],
)
def test_mistakes_are_caught_before_the_target_starts(values, tmp_path, spec, wanted):
    started = tmp_path / "started"
    done = weft("trace", "--probe", f"{values}:{spec}", "--", "touch", started, status=None)
    assert done.returncode and not started.exists()
    assert re.search(wanted, done.stderr, re.S), done.stderr


def test_a_variable_is_where_the_message_says_that_it_lives(values, probe):
    late, known = line_of("values.c", "only the entry knew"), line_of("values.c", "brief is known")
    message = weft("trace", "--probe", f"{values}:{late} brief", "--", values, status=None).stderr
    assert f"cannot read 'brief' at {late}: the compiler optimised it out there" in message
    lines = re.search(r"available at (lines? ([\d-]+));", message)
    first, last = int(lines[2].split("-")[0]), int(lines[2].split("-")[-1])
    assert first == int(known.split(":")[1])
    specs = [f"{values}:values.c:{line} brief" for line in range(first, last + 1)]
    assert probe(specs, values)[0] == [("probe:forgets", {"brief": 3})] * len(specs)
    lives = f"optimised out; lives at {lines[1]}"
    assert ["brief", "int", "local", lives] in table("variables", f"{values}:{late}")


def test_globs_and_all_variables(values, probe):
    hits, messages = probe([f"{values}:f[ao]* $args", f"{values}:[fl]o[or]* count"], values)
    assert [fields for name, fields in hits if name == "probe:factorial"] == [
        {"n": n} for n in (3, 2, 1)
    ]
    assert ("probe:forgets", {"early": 17}) in hits and ("probe:forgets", {"count": None}) in hits
    assert hits[-1] == ("probe:loops", {"count": 3})
    assert messages.count("'count' will be null at 1 of the 2 places") == 1


def test_a_glob_may_take_in_functions_without_debug_information(values, probe):
    hits, messages = probe([f"{values}:f[or]* $args"], values)
    assert hits == [("probe:frame_dummy", {"$args": None}), ("probe:forgets", {"early": 17})]
    assert "'$args' will be null at 1 of the 2 places" in messages


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_result_that_the_compiler_dropped_is_null(program, probe, compiler):
    binary = build(program, "values.c", compiler, "-O2")
    [(_, fields)], messages = probe([f"{binary}:unheeded%return $retval"], binary)
    assert fields["$retval"] is None and "may have dropped it" in messages


@pytest.mark.parametrize("compiler, linker", [("gcc", "bfd"), ("clang", "lld")])
def test_variables_that_the_linker_discarded_are_not_read(program, compiler, linker):
    flags = ["-fdata-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}"]
    binary = build(program, "values.c", compiler, *flags)
    for name in "unwanted", "unwanted_too":
        done = weft("trace", "--probe", f"{binary}:checkout {name}", "--", binary, status=None)
        assert f"cannot read '{name}' at checkout: the compiler optimised it out" in done.stderr


def test_without_debug_information(values, probe, tmp_path):
    bare = tmp_path / "bare"
    run("objcopy", "--strip-debug", values, bare)
    for spec in "checkout id", "checkout $args", "values.c:80":
        done = weft("trace", "--probe", f"{bare}:{spec}", "--", bare, status=None)
        assert done.returncode and "no debug information: build it with -g" in done.stderr
    specs = ["widths (s8)$arg1 $arg7 *(int*)served", "factorial%return (int)$retval"]
    hits = [fields for _, fields in probe([f"{bare}:{spec}" for spec in specs], bare)[0]]
    assert hits[0] == {"(s8)$arg1": -1, "$arg7": 1 - 2**63, "*(int*)served": 41}
    assert [fields["(int)$retval"] for fields in hits[1:]] == [1, 2, 6]


def test_separate_debug_file_after_dwz_and_a_program_on_path(values, probe, tmp_path):
    whole, twin, shop = tmp_path / "whole", tmp_path / "twin", tmp_path / "shop"
    shutil.copy(values, whole)
    shutil.copy(values, twin)
    run("dwz", "-m", tmp_path / "common.debug", whole, twin)
    split(whole, shop, tmp_path / "shop.debug", link=True)
    specs = ["shop:checkout cart->owner->name served", "shop:bump amount"]
    hits, _ = probe(specs, "shop", env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert [fields for _, fields in hits] == [
        {"cart->owner->name": "Ada", "served": 41},
        {"amount": 5},
        {"amount": 6},
    ]
    (tmp_path / "common.debug").unlink()
    message = weft("list", "variables", f"{shop}:checkout", status=1).stderr
    assert "common.debug, which is missing" in message


def test_libc(program, probe):
    specs = [
        "libc:fopen filename mode optind errno",
        "libc:fopen%return $retval->_fileno",
        "libc:realloc bytes",
    ]
    hits, _ = probe(specs, build(program, "library_user.c", "gcc"))
    wanted = {"filename": "/dev/null", "mode": "w", "optind": 7, "errno": 33}
    assert hits[0] == ("probe:fopen", wanted)
    assert hits[1][1]["$retval->_fileno"] == 3
    assert hits[2:] == [("probe:realloc", {"bytes": 50 + i * 999}) for i in range(12)]
    assert "indirect function" in weft("list", "variables", "libc:strlen", status=2).stderr


def test_a_running_target_is_probed_in_the_file_that_it_mapped(values, spawn, tmp_path):
    path = tmp_path / "service"
    shutil.copy("/bin/cat", path)
    target = spawn(path, stdin=subprocess.PIPE)
    wait_until(lambda: "libc.so" in open(f"/proc/{target.pid}/maps").read(), "the loader")
    path.unlink()
    shutil.copy(values, path)
    assert table("functions", path, "checkout")
    for name in path, "service":
        done = weft("list", "functions", "-p", target.pid, name, "checkout", status=2)
        assert "has no function 'checkout'" in done.stderr


def test_a_path_is_that_of_the_targets_mount_namespace(values, spawn, tmp_path):
    script = f"mount -t tmpfs none {tmp_path} && cp {values} {tmp_path}/in && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    target = spawn("unshare", "-m", "sh", "-c", script, **pipes)
    target.stdout.readline()
    assert not (tmp_path / "in").exists()
    assert table("functions", "-p", target.pid, tmp_path / "in", "check*")[0][0] == "checkout"


def test_another_kernels_vmlinux_is_refused(values):
    arguments = ["--vmlinux", values, "--probe", "kernel:values.c:80", "--", "true"]
    assert "is not the running kernel" in weft("trace", *arguments, status=None).stderr


def test_list_functions(values, program):
    listed = {row[0]: row[1:] for row in table("functions", values)}
    symbols = re.findall(r" [tT] (\w+)$", run("nm", values), re.M)
    assert set(symbols) <= set(listed)
    assert listed["bump"] == [line_of("values.c", "int bump"), "only inlined at 2 places"]
    classes = build(program, "classes.cpp", "gcc", "-O0")
    assert [row[0] for row in table("functions", classes, "tw*")] == [
        "shop::twice<int>",
        "shop::twice<long>",
    ]


def test_list_variables(values):
    rows = table("variables", f"{values}:checkout")
    assert rows[1:3] == [
        ["cart", "struct cart *", "argument", "available"],
        ["at", "struct point", "argument", "available"],
    ]
    rows = table("variables", f"{values}:checkout%return")
    assert ["$retval", "int", "result", "available"] in rows


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_line_belongs_to_the_function_whose_text_holds_it(program, compiler):
    classes = build(program, "classes.cpp", compiler, "-O2")
    inside, after = (line_of("classes.cpp", f"{word} the lambda") for word in ("in", "after"))
    assert "operator() at " in table("variables", f"{classes}:{inside}")[0][0]
    assert table("variables", f"{classes}:{after}")[0][0].startswith("main at ")
