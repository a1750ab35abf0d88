"""Builds the programs of tests/programs/go, with the system's Go and with conda-forge's newest."""

import os
import shutil
import subprocess

import pytest
from conda import from_conda
from harness import PROGRAMS

STRIPPED = "-ldflags=-s -w"
RELEASES = ["system", pytest.param("newest", marks=pytest.mark.slow)]


def find_go(release):
    return "go" if release == "system" else from_conda("go-nocgo") / "bin/go"


def build_go(folder, name, *flags, release="system"):
    """The program that is made of the files NAME.go and, if there is one, NAME.c."""
    go = find_go(release)
    sources = folder / f"{name}-source"
    sources.mkdir()
    for source in (PROGRAMS / "go").glob(f"{name}.*"):
        shutil.copy(source, sources)
    (sources / "go.mod").write_text(f"module {name}\ngo 1.19\n")
    settings = {key: value for key, value in os.environ.items() if key != "GOROOT"}
    subprocess.run([go, "build", "-buildvcs=false", *flags, "-o", folder / name], cwd=sources,
                   env={**settings, "CC": "gcc", "CGO_ENABLED": "1"}, check=True)
    return folder / name
