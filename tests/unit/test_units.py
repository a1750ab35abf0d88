"""Runs the cmocka programs of tests/unit."""

import subprocess

import pytest
from harness import BUILD, ROOT

UNITS = sorted(path.stem for path in (ROOT / "tests" / "unit").rglob("test_*.c"))


@pytest.mark.parametrize("name", UNITS)
def test_unit(name, tmp_path):
    result = subprocess.run(
        [BUILD / "tests" / "unit" / name],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=300,
    )
    assert result.returncode == 0, result.stdout
    assert "[       OK ]" in result.stdout, "it ran no test"
