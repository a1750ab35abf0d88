"""Builds by `make -j2`, where the whole run is what is slow."""

import shutil

from harness import WEFT, run

from causes.services import PROGRAMS
from causes.stage import Stage
from causes.truth import Answer


def write_source(stage: Stage, name: str, functions: int) -> None:
    (stage.folder / f"{name}.c").write_text("".join(
        f"int {name}_{n}(int *a, int size) {{ int sum = 0; for (int i = 0; i < size; i++) "
        f"sum += a[i] % {n + 3} ? a[i] * {n} : i; return sum; }}\n" for n in range(functions)))


def build(stage: Stage, *variables: str) -> int:
    """Records a build. Returns the pid that the slow step has left in a file."""
    for name in ("Makefile", "note-pid"):
        shutil.copy(PROGRAMS / name, stage.folder)
    for number in range(12):
        write_source(stage, f"part{number}", 2)
    stage.trace.unlink(missing_ok=True)
    run(WEFT, "record", "-o", stage.trace, *stage.options, "--", "make", "-j2", *variables,
        cwd=stage.folder)
    noted = stage.folder / "slow.pid"
    stage.stall_seconds = (stage.folder / "library.a").stat().st_mtime - noted.stat().st_mtime
    return int(noted.read_text())


def case_make_huge_file(stage: Stage) -> list[Answer]:
    """One of 13 source files takes the compiler far longer than all the others."""
    write_source(stage, "huge", 400)
    return [Answer([None], build(stage), ["running"])]


def case_make_serial_step(stage: Stage) -> list[Answer]:
    """Every object waits for a header, and the step that makes it sleeps."""
    return [Answer([None], build(stage, "CONFIGURE=./note-pid sleep 1"), ["timer"])]
