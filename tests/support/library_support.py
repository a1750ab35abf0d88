"""Building programs and plugins against libweft."""

import functools
import subprocess

from harness import BUILD, PROGRAMS, ROOT

HEADER = ROOT / "include" / "weft" / "weft.h"
LIBRARY = BUILD / "src" / "libweft" / "libweft.so"
FIRST_TRACE = ROOT / "tests" / "traces" / "format-1.weft"
INCLUDE = (f"-I{ROOT / 'include'}",)
RELEASED_INCLUDE = (f"-I{PROGRAMS / 'library' / 'release-0.2'}",)
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
SHARED = ("-shared", "-fPIC")


def symbols(binary, *options):
    lines = subprocess.check_output(["nm", "-D", *options, binary], text=True).splitlines()
    return {line.split()[-1] for line in lines}


@functools.cache
def sanitizers():
    return ("-fsanitize=address,undefined",) if "__asan_init" in symbols(LIBRARY) else ()


def link():
    return (*sanitizers(), f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lweft")


def output(*command, status=0, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == status, result.stderr
    return result.stdout
