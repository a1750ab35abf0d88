"""What the tests of whole commands share."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
WEFT = BUILD / "weft"
IS_SANITIZED = WEFT.exists() and b"__asan_init" in WEFT.read_bytes()


def weft(*arguments, status=0, timeout=120, **options):
    """Runs weft and checks its exit status, unless that is None."""
    options.setdefault("text", True)
    options.setdefault("stdout", subprocess.PIPE)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [WEFT, *map(str, arguments)], stderr=subprocess.PIPE, timeout=timeout, **options
    )
    assert status is None or result.returncode == status, (result.returncode, result.stderr)
    return result


def events(trace, *arguments, status=0):
    output = weft("print", "--json", *arguments, trace, status=status).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def info(trace, status=0):
    return json.loads(weft("info", "--json", trace, status=status).stdout)


def named(all_events, *names):
    return [event for event in all_events if event["event"] in names]


def wait_until(condition, what, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result
