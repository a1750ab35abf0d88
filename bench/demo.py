"""The first part of scripts/demo: records a slow checkout through nginx, app.py and Redis."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from causes.services import browse, shop
from causes.stage import Stage
from harness import WEFT, Invalid, wait_until, words


def record(trace: Path) -> None:
    trace.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, Stage(Path(folder), trace, []) as stage:
        front, _, _ = shop(stage)
        client = browse(stage, front)
        arguments = words([*stage.record_arguments(), "-d", "3s"])
        print("\n$ weft", *arguments, flush=True)
        as_root = ["sudo"] if os.geteuid() != 0 else []
        with subprocess.Popen([*as_root, str(WEFT), *arguments]) as recorder:
            wait_until(lambda: trace.exists() or recorder.poll() is not None, "the recording")
            time.sleep(1.5)
            client.ask("/checkout/4242")
        if recorder.returncode != 0:
            raise Invalid(f"weft record ended with {recorder.returncode}")


if __name__ == "__main__":
    try:
        record(Path(sys.argv[1]))
    except Invalid as cause:
        sys.exit(f"demo: {cause}")
