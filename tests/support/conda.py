"""Programs that Debian lacks, from conda-forge. Only slow tests use them."""

import re
import shutil
from pathlib import Path

import pytest
from guest_packages import CACHE, locked, run


def from_conda(*packages):
    """The folder into which these packages, such as "python=3.13", have been installed."""
    folder = CACHE / "conda" / "+".join(packages).replace("=", "-")
    # An installation holds its own path, so it cannot be made elsewhere and renamed when whole.
    is_whole = folder / "installed"
    with locked("conda"):
        if not is_whole.exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"needs {packages[0]} from conda-forge, and micromamba is not on PATH")
            shutil.rmtree(folder, ignore_errors=True)
            run("micromamba", "create", "--yes", "--quiet", "--prefix", folder,
                "--override-channels", "-c", "conda-forge", *packages)
            is_whole.touch()
    return folder


def find_jdk(version):
    """The home of that JDK: the system's if it has one."""
    for release in sorted(Path("/usr/lib/jvm").glob("*/release")):
        if re.search(rf'JAVA_VERSION="{version}\b', release.read_text()):
            return release.parent
    return from_conda(f"openjdk={version}") / "lib/jvm"
