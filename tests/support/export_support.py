"""Traces for the tests of `weft profile` and `weft export`: a real one, and planted ones."""

import functools
import subprocess
import zlib
from types import SimpleNamespace

import pytest
from app_support import STATIC
from harness import events, weft
from symbol_tools import library_flags

RUNNABLE, SLEEPING, UNINTERRUPTIBLE, DEAD = 0, 1, 2, 64
SIGNED, STRING, ENUM = 1, 4, 6
UNSIGNED_FIELDS = {"dur", "duration", "count", "baddr", "memsz", "is_pic", "period"}
HTTP, ABSENT = 3, "Absent"
NAP, ROUNDS, WORKERS = 3_000_000, 5, 2


class Planted:
    """A trace with exactly the events that are added. Its time starts at 0."""

    def __init__(self, planter, path):
        self.planter, self.path = planter, path
        self.attributes = {"sources": "syscalls, sched, waits, app", "target": "planted"}
        self.types, self.lines = {}, []
        self.names, self.pids = {}, {}

    def add(self, ts, tid, name, /, cpu=0, stack=(), attributes={}, **fields):
        """A tid of None is no thread, and a value of None is unknown. A stack is leaf first."""
        words = [name, len(fields)]
        for key, value in fields.items():
            kind = ENUM if key.endswith("state") else STRING if isinstance(value, str) else SIGNED
            words += [key, 0 if key in UNSIGNED_FIELDS else kind]
        if name.endswith("request"):  # the planter knows these fields
            words[3::2] = [0] * len(fields)
        declaration = (*words, *sum(attributes.items(), ()))
        if declaration not in self.types:
            self.types[declaration] = len(self.types)
            self.lines.append(("T", *declaration))
        task = (-1, -1, "") if tid is None else (self.pids.get(tid, tid), tid, self.comm(tid))
        frames = (word for function in stack for word in (zlib.crc32(function.encode()), function))
        self.lines.append(("E", self.types[declaration], ts, cpu, *task, *fields.values(), *frames))

    def comm(self, tid):
        return self.names.get(tid, f"task{tid}")

    def attach(self, *tids, state=RUNNABLE):
        for tid in tids:
            self.add(0, tid, "sched_process_attach", state=state)

    def call(self, tid, name, start, end, **options):
        self.add(start, tid, f"syscall_entry_{name}", **options)
        self.add(end, tid, f"syscall_exit_{name}", ret=0)

    def switch(self, ts, previous, state, following, **options):
        self.add(ts, previous, "sched_switch", prev_comm=self.comm(previous), prev_tid=previous,
                 prev_prio=20, prev_state=state, next_comm=self.comm(following),
                 next_tid=following, next_prio=20, **options)

    def wake(self, ts, waker, tid, **options):
        self.add(ts, waker, "sched_waking", comm=self.comm(tid), tid=tid, prio=20, target_cpu=0,
                 **options)

    def lose(self, ts, duration, reason="ring full", **options):
        self.add(ts, None, "lost", count=9, reason=reason, duration=duration, **options)

    def annotate(self, ts, tid, name, annotation, **fields):
        self.add(ts, tid, name, attributes={"annotation": annotation}, **fields)

    def request(self, tid, name, start, end, role="server", failed=False, queued=0, answered=True,
                late=0):
        """A name of ABSENT makes it a nameless exchange."""
        self.add(end + late, tid, "request" if answered else "unanswered_request",
                 protocol=0 if name == ABSENT else HTTP, role=int(role == "client"), name=name,
                 status=("500" if failed else "200") if answered else ABSENT, dur=end - start,
                 queued=queued, peer="127.0.0.1:80", request_bytes=70, reply_bytes=40,
                 failed=int(failed), fd=5, first_tid=tid, late=late or ABSENT)

    def write(self):
        lines = [("A", *sum(self.attributes.items(), ())), *self.lines]
        text = "".join("\t".join(map(str, line)) + "\n" for line in lines)
        with self.path.open("wb") as file:
            subprocess.run([self.planter], input=text.encode(), stdout=file, check=True)
        return self.path


@pytest.fixture(name="planted")
def planted_fixture(program, tmp_path):
    return Planted(program("exports/plant.c", *library_flags()), tmp_path / "planted.weft")


@functools.cache
def record_timed(binary):
    trace = binary.with_suffix(".weft")
    output = weft("record", "-o", trace, "--data", 16, "--", binary).stdout
    naps = [tuple(map(int, line.split())) for line in output.splitlines()]
    return SimpleNamespace(binary=binary, trace=trace, events=events(trace), naps=naps)


@pytest.fixture(name="timed")
def timed_fixture(program):
    """A recording of tests/programs/exports/timed.c with every source, made once."""
    return record_timed(program("exports/timed.c", *STATIC))


def export(kind, trace, folder, *options, status=0):
    output = folder / f"exported.{kind}"
    weft("export", "--format", kind, "-o", output, *options, trace, status=status)
    return output
