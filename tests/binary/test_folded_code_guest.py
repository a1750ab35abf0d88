"""The test of a probe's caller, before each kernel's verifier and on each architecture."""

from guest_jobs import Job, guest_job
from harness import PROGRAMS, events

LINES = (PROGRAMS / "symbols" / "folded.c").read_text().split("\n")
IDLE_LINE = 1 + next(index for index, line in enumerate(LINES) if "idle's line" in line)
SCRIPT = f"""
weft record -o folded.weft --only none --probe 'folded:idle_static number' \\
    --probe 'folded:busy_static%return count' --probe folded:folded.c:{IDLE_LINE} -- folded
"""


@guest_job()
def folder(guest, scratch):
    flags = ["-DKEPT=", "-DROUNDS=1000", "-fno-inline"]
    return Job(SCRIPT, [guest.compile("symbols/folded.c", scratch, *flags)])


def test_only_the_called_function_has_hits(folder):
    hits = [(event["event"], event["fields"].get("count"))
            for event in events(folder / "folded.weft") if event["event"].startswith("probe:")]
    assert hits == [
        ("probe:busy|idle", None), ("probe:busy_static:return", 21), ("probe:busy|idle", None),
    ]
