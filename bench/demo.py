"""The first part of scripts/demo: records a slow checkout through nginx, app.py and Redis."""

import os
import sys
import tempfile
from pathlib import Path

from causes.services import browse, shop
from causes.stage import Stage
from harness import WEFT, Invalid, words


def record(trace: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, Stage(Path(folder), trace) as stage:
        front, _, _ = shop(stage)
        client = browse(stage, front)
        if os.geteuid() != 0:
            stage.weft = ["sudo", WEFT]
        print("\n$ weft", *words(stage.record_command()), flush=True)
        with stage.recording():
            client.ask("/checkout/4242")


if __name__ == "__main__":
    try:
        record(Path(sys.argv[1]))
    except Invalid as cause:
        sys.exit(f"demo: {cause}")
