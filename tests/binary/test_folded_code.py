"""Functions that share one copy of their code: in samples, and under probes."""

import pytest
from harness import PROGRAMS, named
from symbol_tools import functions, run

SOURCE = PROGRAMS / "symbols" / "folded.c"
LLD = ("-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
GOLD = ("-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all")
BUILDS = {
    "clang lld": ("clang", LLD),
    "clang lld DWARF 4": ("clang", (*LLD, "-gdwarf-4")),
    "clang gold": ("clang", GOLD),
    "gcc lld": ("gcc", (*LLD, "-fno-ipa-icf")),
    "gcc gold DWARF 4": ("gcc", (*GOLD, "-fno-ipa-icf", "-gdwarf-4")),
}


@pytest.fixture(params=BUILDS)
def folded(program, request):
    compiler, flags = BUILDS[request.param]
    binary = program("symbols/folded.c", *flags, compiler=compiler)
    assert functions(binary)["idle"] == functions(binary)["busy"]
    return binary


def calls_sampled(everything, binary):
    """The pairs of a function that burns and its caller."""
    pairs = set()
    for sample in named(everything, "sample"):
        names = [frame["function"] for frame in sample["stack"]
                 if frame["module"] == str(binary) and not frame.get("inlined")]
        if len(names) > 2 and names[0] != "through_pointer":
            pairs.add((names[0], names[1]))
    return pairs


def hits(everything):
    return [(event["event"], *event["fields"].values())
            for event in everything if event["event"].startswith("probe:")]


def probing(binary, *places):
    return [word for place in places for word in ("--probe", f"{binary}:{place}")]


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().split("\n"), 1) if text in line)


def test_the_linker_folds(record, folded):
    places = ("idle number", "idle_static number", "busy_static count", "original count")
    everything = record("--only", "samples", *probing(folded, *places), "--", folded)
    assert calls_sampled(everything, folded) == {
        ("busy", "main"), ("busy_static", "main"), ("busy|idle", "through_pointer"),
        ("original", "main"),
    }
    assert hits(everything) == [
        ("probe:busy_static", 21), ("probe:busy|idle", 31), ("probe:original", 41),
    ]


def test_returns_and_lines(record, folded):
    lines = [f"folded.c:{line_of(name + chr(39) + 's line')}" for name in ("idle", "busy")]
    everything = record("--only", "waits",
                        *probing(folded, "busy%return $retval count", *lines), "--", folded)
    seen = [hit[:3] for hit in hits(everything)]
    assert seen == [
        ("probe:busy",), ("probe:busy:return", 12, 11),
        ("probe:busy|idle",), ("probe:busy|idle",), ("probe:busy|idle:return", 32, 31),
    ]


def test_a_glob_sees_each_call_once(record, folded):
    everything = record("--only", "waits", *probing(folded, "[bi][ud][sl][ye]*"), "--", folded)
    assert hits(everything) == [("probe:busy",), ("probe:busy_static",), ("probe:busy|idle",)]


def test_a_function_inlined_in_all_of_them_is_seen_once(record, folded):
    everything = record("--only", "waits", *probing(folded, "burn"), "--", folded)
    assert hits(everything) == [("probe:burn",)] * 4


def test_without_dwarf_all_are_named(record, program):
    binary = program("symbols/folded.c", *LLD, "-g0", compiler="clang")
    everything = record("--only", "samples", *probing(binary, "idle (int)$arg1"), "--", binary)
    assert calls_sampled(everything, binary) == {
        ("busy|idle", "main"), ("busy_static|idle_static", "main"),
        ("busy|idle", "through_pointer"), ("original", "main"),
    }
    assert hits(everything) == [("probe:busy|idle", 11), ("probe:busy|idle", 31)]


def test_gcc_folds(record, program):
    """It makes a static function an alias, and an exported one a jump that its callers bypass."""
    binary = program("symbols/folded.c", "-DKEPT=", "-fno-inline")
    table = functions(binary)
    assert table["idle_static"] == table["busy_static"]
    assert "jmp" in run("objdump", "--disassemble=busy", binary) and table["busy"][1] <= 9
    places = ("idle_static number", "busy_static count", "idle number", "busy count")
    everything = record("--only", "samples", *probing(binary, *places), "--", binary)
    assert calls_sampled(everything, binary) == {
        ("busy|idle", "main"), ("busy_static", "main"), ("busy|idle", "through_pointer"),
        ("original", "main"),
    }
    assert hits(everything) == [
        *[("probe:busy|idle", 11)] * 2, ("probe:busy_static", 21), *[("probe:busy|idle", 31)] * 2,
    ]


@pytest.mark.parametrize("compiler, flags", [("clang++", LLD), ("g++", (*GOLD, "-fno-ipa-icf"))])
def test_instances_of_a_template(record, program, compiler, flags):
    binary = program("symbols/folded.cpp", *flags, compiler=compiler)
    everything = record("--only", "samples", *probing(binary, "Box::next item"), "--", binary)
    assert calls_sampled(everything, binary) == {("Box<unsigned int>::next", "main")}
    assert hits(everything) == [("probe:Box<unsigned int>::next", 4000000000)]
