"""
Temporary cgroups, of version 1 or 2, that go before the machine's other work.

On a busy machine, a handler that computes would mostly wait for a CPU, which is not what its case
planted. A nice value does not prevent that, since the kernel may share the CPUs out by session.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from causes.stage import Unavailable

IS_VERSION_1 = Path("/sys/fs/cgroup/cpu/cpu.shares").exists()
ROOT = Path("/sys/fs/cgroup/cpu" if IS_VERSION_1 else "/sys/fs/cgroup")


def move(pid: int, group: Path) -> None:
    (group / "cgroup.procs").write_text(str(pid))


def own_group() -> Path:
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    controller = "cpu" if IS_VERSION_1 else ""
    return ROOT / next(path[1:] for _, names, path in lines if controller in names.split(","))


@contextmanager
def favoured_group(quota: tuple[int, int] | None = None) -> Iterator[Path]:
    """A quota is the microseconds of CPU time in each period, and those of the period."""
    settings = {"cpu.shares": "50000"} if IS_VERSION_1 else {"cpu.weight": "5000"}
    if quota and IS_VERSION_1:
        settings |= {"cpu.cfs_period_us": str(quota[1]), "cpu.cfs_quota_us": str(quota[0])}
    elif quota:
        settings["cpu.max"] = f"{quota[0]} {quota[1]}"
    group = ROOT / f"weft-{'quota' if quota else 'causes'}-{os.getpid()}"
    try:
        try:
            group.mkdir()
            for name, value in settings.items():
                (group / name).write_text(value)
        except OSError as cause:
            raise Unavailable(f"cannot make a cgroup for CPU time: {cause}") from cause
        yield group
    finally:
        if group.exists():
            group.rmdir()


@contextmanager
def favoured() -> Iterator[None]:
    """Puts this process, and those that it starts, in such a cgroup."""
    usual = own_group()
    with favoured_group() as group:
        move(os.getpid(), group)
        try:
            yield
        finally:
            for pid in (group / "cgroup.procs").read_text().split():
                move(int(pid), usual)
