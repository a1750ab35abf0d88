"""A wait that is begun again goes to whoever ends its last try."""

from errno import ETIMEDOUT

import pytest
from export_support import RUNNABLE, SLEEPING, planted_fixture  # noqa: F401
from why_answers import why

WAITER, BYSTANDER, CULPRIT = 1, 2, 3
TRY = 1_000_000
CONDITION, FUTEX_WAIT = 0x1000, 0
STACKS = {"a": ("pthread_cond_wait", "await_job", "main"),
          "b": ("pthread_cond_wait", "await_room", "main")}


def plant_tries(planted, tries):
    """A letter is a try from that place, and a dash one that was too short to have its stack kept.
    The bystander ends all but the last. A t is a short one that times out."""
    planted.attributes["syscalls"] = "all"
    planted.attach(WAITER, BYSTANDER, CULPRIT)
    planted.switch(1, 0, RUNNABLE, BYSTANDER, cpu=1)
    planted.switch(1, 0, RUNNABLE, CULPRIT, cpu=2)
    planted.annotate(TRY, WAITER, "app:job:begin", "begin")
    for number, place in enumerate(tries, 1):
        start, end = number * TRY, (number + 1) * TRY
        waker = CULPRIT if number == len(tries) else BYSTANDER
        planted.add(start + 1, WAITER, "syscall_entry_futex", uaddr=CONDITION + number % 2 * 4,
                    op=FUTEX_WAIT, val=0)
        planted.switch(start + 2, WAITER, SLEEPING, 0)
        planted.wake(end - 4, 0 if place == "t" else waker, WAITER,
                     cpu=0 if place == "t" else waker - 1)
        planted.switch(end - 3, 0, RUNNABLE, WAITER)
        if place in STACKS:
            planted.add(end - 2, WAITER, "wait", stack=STACKS[place], duration=TRY - 4,
                        state=SLEEPING, waker_tid=waker)
        planted.add(end - 1, WAITER, "syscall_exit_futex", ret=-ETIMEDOUT if place == "t" else 0)
    planted.annotate(end, WAITER, "app:job", "end", dur=end - TRY)
    return planted.write()


@pytest.mark.parametrize("tries, retried", [
    ("aaa", 3), ("a--a", 4), ("--a", 3), ("a--", 3), ("ab", 1), ("a-b", 1), ("a-b-", 2), ("---", 1),
    ("tt-", 3),
])
def test_a_try_without_a_stack_is_taken_to_be_where_its_neighbour_was(planted, tries, retried):
    shares = why(plant_tries(planted, tries), "--all")["shares"]
    for tid, count in ((CULPRIT, retried), (BYSTANDER, len(tries) - retried)):
        time = sum(share["dur"] for share in shares if share["tid"] == tid)
        assert time == pytest.approx(count * TRY, abs=100)


def test_short_tries_that_only_time_out_leave_the_cause_in_doubt(planted):
    planted.add(0, CULPRIT, "wait", duration=0, state=SLEEPING)
    answer = why(plant_tries(planted, "ttt"))
    assert answer["cause"]["state"] == "timer" and answer["unsure"]
