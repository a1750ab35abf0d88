"""Probes and frames with split DWARF, after BOLT, and in Rust, against the source's values."""

import shutil

import pytest
from harness import PROGRAMS, named, weft
from symbol_tools import run

SOURCES = [PROGRAMS / "native" / name for name in ("ledger_rates.c", "ledger.c")]


def build_ledger(folder, compiler, *flags):
    run(compiler, "-O2", "-g", *flags, "-c", *SOURCES, cwd=folder)
    run(compiler, *flags, "ledger_rates.o", "ledger.o", "-o", "ledger", cwd=folder)
    return folder / "ledger"


def check_ledger(record, binary, has_statements=True):
    specs = ["post copies entry->note posted", "settle rate", "convert amount"]
    specs += ["ledger.c:24 total copies"] * has_statements
    options = [word for spec in specs for word in ("--probe", f"{binary}:{spec}")]
    found = record("--only", "app", *options, "--stacks", "probe:convert", "--", binary)
    hits = [event["fields"] for event in found if event["event"].startswith("probe:")]
    assert [list(fields.values()) for fields in hits] == [
        [3, "rent", 40], [2], [21], [22], *[[86, 3]] * has_statements, [86]]
    frames = named(found, "probe:convert")[0]["stack"]
    callers = [(frame["function"], frame["line"]) for frame in frames]
    assert callers[callers.index(("settle", 15)):][1:3] == [("post", 22), ("main", 30)]


@pytest.mark.parametrize(
    "compiler, flags, packer",
    [
        ("gcc", ["-gdwarf-5"], None),
        ("gcc", ["-gdwarf-4"], "dwp"),
        ("clang", ["-gdwarf-5"], "llvm-dwp"),
        pytest.param("gcc", ["-gdwarf-4", "-gz"], None, marks=pytest.mark.slow),
        pytest.param("clang", ["-gdwarf-4"], None, marks=pytest.mark.slow),
        pytest.param("clang", ["-gdwarf-4"], "llvm-dwp", marks=pytest.mark.slow),
        pytest.param("clang", ["-gsplit-dwarf=single"], None, marks=pytest.mark.slow),
    ],
    ids=lambda value: "".join(value or ""),
)
def test_split_dwarf(record, tmp_path, compiler, flags, packer):
    binary = build_ledger(tmp_path, compiler, "-gsplit-dwarf", *flags)
    if packer:
        parts = list(tmp_path.glob("*.dwo"))
        run(packer, "-o", f"{binary}.dwp", *parts)
        for part in parts:
            part.unlink()
    check_ledger(record, binary)


def test_a_dwo_file_of_another_build_is_refused(tmp_path):
    binary = build_ledger(tmp_path, "gcc", "-gsplit-dwarf")
    shutil.copy(tmp_path / "ledger_rates.dwo", tmp_path / "ledger.dwo")
    result = weft("trace", "--probe", f"{binary}:post copies", "--", binary, status=None)
    assert result.returncode and "ledger.dwo, which is missing or from another" in result.stderr


def test_a_function_in_many_sections_is_entered_once(record, tmp_path):
    binary = build_ledger(tmp_path, "clang", "-fbasic-block-sections=all")
    found = record("--only", "app", "--probe", f"{binary}:post copies", "--", binary)
    assert [event["fields"] for event in named(found, "probe:post")] == [{"copies": 3}]


def test_a_supplementary_file_is_refused(tmp_path):
    binary = build_ledger(tmp_path, "gcc")
    run("dwz", "-5", "-m", tmp_path / "shared", binary, shutil.copy(binary, tmp_path / "twin"))
    result = weft("trace", "--probe", f"{binary}:post copies", "--", binary, status=None)
    assert result.returncode and "dwz --dwarf-5" in result.stderr


def test_zdebug_sections(record, tmp_path):
    check_ledger(record, build_ledger(tmp_path, "gcc", "-gz=zlib-gnu"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llvm-bolt-16"), reason="needs bolt-16, which --all installs")
def test_bolt(record, tmp_path):
    flags = ["-gdwarf-4", "-fno-reorder-blocks-and-partition", "-Wl,-q"]
    binary, moved = build_ledger(tmp_path, "gcc", *flags), tmp_path / "moved"
    (tmp_path / "profile").write_text("no_lbr\n1 post 0 100\n1 convert 0 100\n1 main 0 1\n")
    run("llvm-bolt-16", binary, "-o", moved, "-data", tmp_path / "profile", "-split-functions",
        "-reorder-functions=hfsort", "-update-debug-sections")
    check_ledger(record, moved, has_statements=False)  # BOLT drops most marks of them


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc, which --all installs")
@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)], ids=["legacy", "v0"])
def test_rust_generics_and_enums(record, tmp_path, flags):
    binary = tmp_path / "variants"
    run("rustc", "-g", *flags, PROGRAMS / "native" / "variants.rs", "-o", binary)
    specs = ["weigh count", "Cart::price count", "draw *drawing"]
    options = [word for spec in specs for word in ("--probe", f"{binary}:{spec}")]
    found = record("--only", "app", *options, "--", binary)
    hits = [event["fields"] for event in found if event["event"].startswith("probe:")]
    assert [fields["count"] for fields in hits[:3]] == [1, 2, 3]
    drawings = [fields["*drawing"] for fields in hits[3:]]
    assert [drawing["shape"] for drawing in drawings] == [
        {"Dot": {}}, {"Circle": {"__0": 9}}, {"Frame": {"width": -3, "height": 1 << 40}}]
    assert [drawing["visible"] for drawing in drawings] == [
        {"None": {}}, {"Some": {"__0": False}}, {"Some": {"__0": True}}]
    assert [list(drawing["next"]) for drawing in drawings] == [["None"], ["Some"], ["None"]]
    spec = f"{binary}:draw drawing->shape.Circle"
    assert "is a variant" in weft("trace", "--probe", spec, "--", binary, status=None).stderr
