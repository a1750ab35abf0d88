"""A made-up machine that acts by chance. It plants a trace, and knows what really happened."""

import random
from collections import Counter, namedtuple
from dataclasses import dataclass, field

from export_support import ABSENT, DEAD, RUNNABLE, SLEEPING, UNINTERRUPTIBLE

CPUS, IDS, STRANGER = 2, range(10, 18), 99
CALLS, FILES = ("read", "fsync", "openat"), ("a.db", "b.db", "c.log")
REQUESTS = ("GET /cart/*", "SELECT ? FROM t", ABSENT)
THREAD, SOFTIRQ, IRQ = range(3)
# A loss of each scope, as release 0.2.0 worded it. The second value is the number of its scope.
HARMLESS_LOSSES = {
    "application ring full": 2,
    "tracepoint hit within another tracing program": 3,
    "returns that a kretprobe missed earlier": 4,
    "the kernel did not report both ends of a wait": 5,
    "the hardware dropped samples": 6,
    "skipped by the kernel, perhaps for untraced threads": 7,
}


Request = namedtuple("Request", "name role start duration queued failed answered")


@dataclass(eq=False)
class Thread:
    pid: int
    tid: int
    comm: str
    since: int
    state: str = "runnable"
    call: tuple = None  # its name, start and file
    times: Counter = field(default_factory=Counter)


class Machine:
    """With `drops`, events really go missing. Without `has_scopes`, losses are as in format 1."""

    def __init__(self, planted, seed, drops, has_scopes, steps=1500):
        self.planted, self.random = planted, random.Random(seed)
        self.drops, self.has_scopes = drops, has_scopes
        self.now, self.dropping_until = 0, 0
        self.threads, self.living, self.cpus = [], {}, [None] * CPUS
        self.calls, self.spans = [], []  # each a name, start, duration and file
        self.requests, self.chance = [], random.Random(-seed)
        self.samples, self.wakers = Counter(), {}
        self.lost, self.gaps, self.reuses, self.takeovers = 0, 0, 0, 0
        planted.attributes |= {"sources": "syscalls, sched, samples, app, requests",
                               "syscalls": "all"}
        for tid in IDS[:3]:
            self.emit(self.create(tid, tid, "first"), "sched_process_attach", state=RUNNABLE)
        for _ in range(steps):
            self.step()
        self.tick()
        self.dropping_until = 0
        self.planted.add(self.now, None, "finish")
        for thread in self.living.values():
            self.enter(thread, "gone")

    def tick(self):
        self.now += self.random.randrange(1000, 400_000)

    def emit(self, thread, name, /, **fields):
        """False if the event was dropped."""
        if self.now < self.dropping_until:
            return False
        tid = thread.tid if isinstance(thread, Thread) else thread
        if isinstance(thread, Thread):
            self.planted.names[tid], self.planted.pids[tid] = thread.comm, thread.pid
            fields.setdefault("cpu", self.cpus.index(thread) if thread in self.cpus else -1)
        self.planted.add(self.now, tid, name, **fields)
        return True

    def create(self, pid, tid, comm):
        self.reuses += any(thread.tid == tid for thread in self.threads)
        self.living[tid] = thread = Thread(pid, tid, comm, self.now)
        self.threads.append(thread)
        return thread

    def enter(self, thread, state):
        thread.times[thread.state] += self.now - thread.since
        thread.state, thread.since = state, self.now

    def pick(self, state):
        found = [thread for thread in self.living.values() if thread.state == state]
        return self.random.choice(found) if found else None

    def switch(self, cpu, how):
        leaving, coming = self.cpus[cpu], self.pick("runnable")
        if not leaving and not coming:
            return
        self.emit(leaving or 0, "sched_switch", cpu=cpu, prev_comm="x", prev_prio=20,
                  prev_tid=leaving.tid if leaving else 0, prev_state=how, next_prio=20,
                  next_comm=coming.comm if coming else "idle", next_tid=coming.tid if coming else 0)
        if leaving:
            self.enter(leaving, {RUNNABLE: "runnable", DEAD: "gone"}.get(how, "blocked"))
        if coming:
            self.enter(coming, "running")
        self.cpus[cpu] = coming

    def step(self):
        self.tick()
        cpu = self.random.randrange(CPUS)
        if thread := self.cpus[cpu]:
            if self.chance.random() < 0.2:
                self.end_request(thread)
            acts = {self.make_call: 12, self.sample: 4, self.end_span: 2, self.leave: 5,
                    self.wake: 6, self.fork: 1.2, self.exec: 0.6, self.exit: 0.6, self.lose: 0.5}
            self.random.choices(list(acts), list(acts.values()))[0](thread, cpu)
        elif self.pick("runnable"):
            self.switch(cpu, RUNNABLE)
        else:
            self.wake(0, cpu)

    def make_call(self, thread, _):
        if not thread.call:
            thread.call = (self.random.choice(CALLS), self.now, self.random.choice(FILES))
            self.emit(thread, f"syscall_entry_{thread.call[0]}", filename=thread.call[2])
            return
        (name, start, file), thread.call = thread.call, None
        self.calls.append((name, start, self.now - start, file))
        self.emit(thread, f"syscall_exit_{name}", ret=self.random.choice((0, 0, 5, -2)))

    def sample(self, thread, _):
        stack = (self.random.choice(("parse", "hash")), "main")
        if self.emit(thread, "sample", stack=stack, period=1000):
            self.samples[thread.comm, *reversed(stack)] += 1

    def end_request(self, thread):
        """They overlap, and the end of some shows only later."""
        chance = self.chance
        late = chance.choice((0, 0, chance.randrange(1, 900)))
        duration = chance.randrange(1, min(self.now - late, 20_000_000))
        name, answered = chance.choice(REQUESTS), chance.random() < 0.9
        request = Request("tcp exchange" if name == ABSENT else name,
                          chance.choice(("server", "client")), self.now - late - duration, duration,
                          chance.randrange(duration), answered and chance.random() < 0.2, answered)
        if self.now >= self.dropping_until:
            self.planted.names[thread.tid], self.planted.pids[thread.tid] = thread.comm, thread.pid
            self.planted.request(thread.tid, name, request.start, self.now - late, request.role,
                                 request.failed, request.queued, answered, late)
            self.requests.append(request)

    def end_span(self, thread, _):
        duration = self.random.randrange(1, min(self.now, 900))
        name, event, attributes = self.random.choice((
            ("shop:buy", "shop:buy", {"annotation": "end"}), ("probe:f", "probe:f:return", {})))
        if self.emit(thread, event, attributes=attributes, dur=duration):
            self.spans.append((name, self.now - duration, duration, None))

    def leave(self, _, cpu):
        self.switch(cpu, self.random.choice((RUNNABLE, SLEEPING, SLEEPING, UNINTERRUPTIBLE)))

    def wake(self, waker, cpu):
        """In an interrupt, the thread on the CPU is a bystander."""
        context = self.random.choice((THREAD, THREAD, SOFTIRQ, IRQ)) if waker else IRQ
        if thread := self.pick("blocked"):
            self.enter(thread, "runnable")
            if self.emit(waker, "sched_waking", cpu=cpu, comm=thread.comm, tid=thread.tid, prio=20,
                         target_cpu=cpu, context=context):
                self.wakers[self.now] = waker if context == THREAD else None

    def fork(self, parent, _):
        taken = {number for thread in self.living.values() for number in (thread.pid, thread.tid)}
        if free := [tid for tid in IDS if tid not in taken]:
            tid = self.random.choice(free)
            child = self.create(self.random.choice((tid, parent.pid)), tid, parent.comm)
            if self.emit(parent, "sched_process_fork", parent_comm=parent.comm,
                         parent_tid=parent.tid, child_comm=child.comm, child_tid=tid,
                         child_pid=child.pid):
                self.wakers[self.now] = parent

    def exec(self, thread, _):
        """Only a process's last thread does so here. One that is not the leader takes its id."""
        if thread.call or any(other.pid == thread.pid for other in self.living.values()
                              if other is not thread):
            return
        start, old_tid = self.now, thread.tid
        self.emit(thread, "syscall_entry_execve", filename="/bin/next")
        self.tick()
        self.takeovers += old_tid != thread.pid
        self.living[thread.pid] = self.living.pop(old_tid)
        thread.tid, thread.comm = thread.pid, f"program{self.now % 5}"
        self.emit(thread, "sched_process_exec", filename="/bin/next", tid=thread.tid,
                  old_tid=old_tid)
        self.tick()
        self.calls.append(("execve", start, self.now - start, "/bin/next"))
        self.emit(thread, "syscall_exit_execve", ret=0)

    def exit(self, thread, cpu):
        if len(self.living) > 2:
            self.emit(thread, "sched_process_exit", comm=thread.comm, tid=thread.tid)
            del self.living[thread.tid]
            self.tick()
            self.switch(cpu, DEAD)

    def lose(self, thread, _):
        kind = self.random.randrange(4 if self.drops else 2)
        if kind == 0:
            self.gaps += self.emit(thread, "probe_gap", binary="/bin/next")
            return
        reason, scope = self.random.choice(list(HARMLESS_LOSSES.items()))
        owner, duration = thread if "application" in reason else None, 0
        if kind == 2:
            reason, scope, owner, duration = "ring full", 0, None, self.random.randrange(2_000_000)
        elif kind == 3:
            reason, scope, owner = "all after another tracer took over", 1, thread
        scopes = {"scope": scope} if self.has_scopes else {}
        if self.emit(owner, "lost", count=9, reason=reason, duration=duration, **scopes):
            self.lost += 9
            self.dropping_until = self.now + duration
