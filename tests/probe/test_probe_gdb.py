"""Every variable at every statement, as Weft reads it and as gdb does. -s shows the shares."""

import itertools
import os

import pytest
from probe_tools import build, under_gdb

SOURCES = ["algorithms.c", "values.c", "classes.cpp"]
QUICK = ["gcc -O2 -gdwarf-5", "gcc -O0 -gdwarf-4", "clang -O2 -gdwarf-4", "clang -O0 -gdwarf-5"]
BUILDS = [
    " ".join(words)
    for words in itertools.product(
        ["gcc", "clang", "gcc-arm64", "clang-arm64"], ["-O0", "-O2"], ["-gdwarf-4", "-gdwarf-5"]
    )
]
# gdb 13 reads too little of clang's split DWARF 5 to judge by.
BUILDS += [
    f"{name} -O2 -gsplit-dwarf" for name in ("gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4")
]


def check(name, results):
    read, more = (sum(result[key] for result in results) for key in ("same", "more"))
    unread = [line for result in results for line in result["unread"]]
    differs = [line for result in results for line in result["differs"]]
    print(f"\n{name}: read {read} of gdb's {read + len(unread)}, and {more} that it cannot")
    assert differs == []
    assert read >= 1000 and read >= 0.95 * (read + len(unread)), unread


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in BUILDS]
)
def test_variables_agree_with_gdb(program, tmp_path_factory, name):
    options = {"arm64": "arm64" in name, "optimised": "-O2" in name}
    results = []
    for source in SOURCES[:2] if options["arm64"] else SOURCES:
        command = [build(program, source, *name.split())]
        directory = tmp_path_factory.mktemp("gdb")
        results.append(under_gdb(program, directory, command, sources=[source], **options))
    check(name, results)


@pytest.mark.slow
def test_variables_of_libc_agree_with_gdb(program, tmp_path):
    sources = ["malloc.c", "vfprintf-internal.c", "fileops.c", "genops.c", "msort.c"]
    libc = os.path.realpath("/lib/x86_64-linux-gnu/libc.so.6")
    command = [build(program, "library_user.c", "gcc")]
    check("libc", [under_gdb(program, tmp_path, command, libc, sources=sources, optimised=True)])
