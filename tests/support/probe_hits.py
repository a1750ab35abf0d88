"""What the tests of --probe share, here and in guests."""

from harness import named

SUBJECT = "probing/subject.c"


def column(found, name, *fields):
    rows = [tuple(event["fields"][field] for field in fields) for event in named(found, name)]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def functions(event):
    return [frame["function"] for frame in event["stack"]]


def compile_subject(guest, scratch):
    """<sys/sdt.h> serves every architecture, and is installed only for this machine's."""
    (scratch / "sys").mkdir()
    for name in ("sdt.h", "sdt-config.h"):
        (scratch / "sys" / name).symlink_to(f"/usr/include/x86_64-linux-gnu/sys/{name}")
    return guest.compile(SUBJECT, scratch, "-I", scratch).rename(scratch / "probed")
