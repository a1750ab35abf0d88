/* Threads that each wait for a lock that the next one owns, in a cycle. */
#include "analysis/why/phrases.h"
#include "base/clock.h"

enum {
    CYCLE_MAX = 64,
};

static const struct timeline_slice *lock_wait_at(const struct timeline_thread *thread, uint64_t ts)
{
    const struct timeline_slice *slice = slice_at(thread, ts);
    return slice && slice->state == THREAD_BLOCKED && slice_owner(slice) ? slice : NULL;
}

/*
 * An owner is read once in a wait, and may have changed since. So a cycle counts only if none of
 * its threads ever got its lock before one of them gave up.
 */
uint64_t deadlocked_since(const struct timeline_thread *thread, uint64_t ts)
{
    const struct timeline_thread *member = thread, *first_out = NULL;
    const struct timeline_slice *shortest = NULL;
    uint64_t since = 0;
    for (size_t length = 0; !length || member != thread; length++) {
        const struct timeline_slice *slice = lock_wait_at(member, ts);
        if (!slice || length == CYCLE_MAX)
            return TIME_NEVER;
        /* A wait for the GIL is begun again every few milliseconds, so its end tells nothing. */
        if ((!shortest || slice->time.end < shortest->time.end) &&
            !stack_awaits_gil(slice_stack(slice))) {
            shortest = slice;
            first_out = member;
        }
        since = MAX(since, slice->time.start);
        member = slice_owner(slice);
    }
    if (!shortest)
        return TIME_NEVER;
    const struct timeline_call *call = call_during(first_out, shortest);
    bool was_killed = first_out->death <= shortest->time.end + SECOND / 10;
    return shortest->is_open || (call ? call->ending != ENDED_WELL : was_killed) ? since
                                                                                 : TIME_NEVER;
}

void deadlock_list_members(struct path_walk *walk, const struct path_step *step,
                           struct path_share *share)
{
    struct deadlock_member members[CYCLE_MAX];
    struct timeline_thread *thread = step->thread;
    size_t count = 0;
    do {
        const struct timeline_slice *slice = lock_wait_at(thread, step->deadlocked_at);
        struct path_step wait = step_of(walk, thread, slice);
        members[count++] = (struct deadlock_member){*slice->task, name_of_task(slice->task)->text,
                                                    describe_lock(walk, &wait), slice_stack(slice)};
        thread = slice_owner(slice);
    } while (thread != step->thread);
    share->cycle = arena_copy(&walk->path->arena, members, count * sizeof *members);
    share->cycle_length = share->cycle ? count : 0;
    walk->has_no_memory |= !share->cycle;
}
