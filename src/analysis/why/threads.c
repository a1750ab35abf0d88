/* Walks back through a thread's time, and from each wait into the thread that ended it. */
#include "analysis/why/jvm.h"
#include "analysis/why/walk.h"
#include "base/clock.h"

static void walk_waker(struct path_walk *walk, struct path_step step, struct timeline_thread *waker,
                       uint64_t from, uint64_t to)
{
    if (from >= to)
        return;
    bool is_shared = step_may_await_readers(&step);
    step.names_holder &= waker->birth <= step.slice->time.start && !is_shared;
    if (!waker->is_traced || waker == step.thread || !push_hop(walk, step)) {
        step.waker = waker;
        step.state = waker->is_traced ? PATH_BLOCKED : PATH_OUTSIDE;
        shares_add(walk, &step, from, to);
        return;
    }
    const struct timeline_request *served = TAKE(walk->served);
    WITH_DOUBT (walk, DOUBT_READERS, is_shared)
        walk_thread(walk, waker, from, to);
    walk->served = served;
    walk->depth--;
}

struct nearest_releases {
    const struct lock_release *before, *next; /* or NULL */
};

/* Of the lock that the step waits for. One that is built on a condition variable has two words. */
static struct nearest_releases releases_around(const struct path_walk *walk,
                                               const struct path_step *step, uint64_t ts)
{
    struct nearest_releases nearest = {0};
    struct futex_wait futex = step->call->futex;
    for (int words = step->use == FUTEX_IS_CONDITION ? 2 : 1; words-- > 0;
         futex.address ^= sizeof(uint32_t)) {
        const struct timeline_lock *lock =
            map_get(&walk->timeline->locks, lock_key(step->thread, futex));
        if (!lock)
            continue;
        const struct lock_release *releases = lock->releases.items;
        size_t i = FIRST_AFTER(lock->releases, ts - 1);
        if (i && (!nearest.before || releases[i - 1].time.end > nearest.before->time.end))
            nearest.before = &releases[i - 1];
        if (i < lock->releases.count &&
            (!nearest.next || releases[i].time.end < nearest.next->time.end))
            nearest.next = &releases[i];
    }
    return nearest;
}

/*
 * The thread that hands over a lock, a semaphore or the GIL may have come by only a moment ago, and
 * what it did before is beside the point. So each stretch between two releases of the lock,
 * whomever they woke, goes to the thread that ended it. The first of those held the lock when this
 * wait began.
 */
static void walk_lock(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    const struct timeline_slice *slice = step.slice;
    struct nearest_releases nearest = releases_around(walk, &step, to);
    struct timeline_thread *waker = step.waker;
    if (nearest.next && (step.is_retried || nearest.next->time.end < slice->time.end))
        waker = nearest.next->by;
    const struct lock_release *release = nearest.before;
    for (; release && release->time.end > from; release = releases_around(walk, &step, to).before) {
        walk_waker(walk, step, waker, release->time.end, to);
        waker = release->by;
        to = release->time.end;
    }
    step.names_holder = !release || release->time.end <= slice->time.start;
    /* The GIL's waiters wake every few milliseconds, so a release may find none asleep. */
    if (step.names_holder && stack_awaits_gil(slice_stack(slice)))
        waker = slice_owner(slice) ?: waker;
    walk_waker(walk, step, waker, from, to);
}

/* The thread's last wait for a Java lock that ended between those two times, or NULL. */
static const struct timeline_slice *last_java_lock_wait(const struct timeline_thread *thread,
                                                        uint64_t after, uint64_t until)
{
    for (size_t i = MIN(FIRST_AFTER(thread->slices, until) + 1, thread->slices.count); i-- > 0;) {
        const struct timeline_slice *slice = &thread->slices.items[i];
        if (slice->time.end <= after)
            break;
        if (slice->state == THREAD_BLOCKED && slice->time.end < until &&
            stack_awaits_java_lock(slice_stack(slice)))
            return slice;
    }
    return NULL;
}

static bool wait_at_same_line(const struct timeline_slice *one, const struct timeline_slice *other)
{
    const struct frame *left = stack_java_place(slice_stack(one));
    const struct frame *right = stack_java_place(slice_stack(other));
    return left && right && left->function == right->function && left->line == right->line;
}

/*
 * Each Java thread waits on a futex of its own, so the trace does not say which waits are for one
 * lock. But if the thread that let it go had itself just been let in, it held it only from then,
 * and before that the holder was whoever let it in. That is a guess where their lines differ.
 */
static void walk_java_lock(struct path_walk *walk, struct path_step step, uint64_t from,
                           uint64_t to)
{
    const struct timeline_slice *last =
        step.is_retried ? last_wait_in(step.thread, step.call) : step.slice;
    struct timeline_thread *holder = step.waker;
    uint64_t released = last->time.end;
    bool is_guess = step.waking == WOKEN_UNSURE;
    while (from < to && holder) {
        const struct timeline_slice *entry = last_java_lock_wait(holder, from, released);
        released = entry ? entry->time.end : from;
        step.names_holder = !is_guess;
        WITH_DOUBT (walk, DOUBT_WAKER, is_guess)
            walk_waker(walk, step, holder, released, to);
        to = MIN(to, released);
        holder = entry ? entry->waker : NULL;
        is_guess |=
            entry && (entry->waking == WOKEN_UNSURE || !wait_at_same_line(entry, step.slice));
    }
    step.waker = NULL;
    step.state = PATH_BLOCKED;
    shares_add(walk, &step, from, to);
}

/* Where the trace has no switches, its system calls still say where the time went. */
static void walk_unknown(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    const struct timeline_thread *thread = step.thread;
    size_t index = MIN(FIRST_AFTER(thread->calls, to) + 1, thread->calls.count);
    while (index-- > 0 && thread->calls.items[index].time.end > from) {
        const struct timeline_call *call = &thread->calls.items[index];
        uint64_t start = MAX(call->time.start, from), end = MIN(call->time.end, to);
        if (start >= end)
            continue;
        shares_add(walk, &step, end, to);
        step.call = call;
        shares_add(walk, &step, start, end);
        step.call = NULL;
        to = start;
    }
    shares_add(walk, &step, from, to);
}

static void walk_runnable(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    const struct timeline_thread *thread = step.thread;
    struct path_step throttled = {step.thread, step.slice, .state = PATH_THROTTLED};
    size_t index = MIN(FIRST_AFTER(thread->throttlings, to) + 1, thread->throttlings.count);
    while (index-- > 0 && thread->throttlings.items[index].time.end > from) {
        const struct timeline_throttling *throttling = &thread->throttlings.items[index];
        uint64_t start = MAX(throttling->time.start, from), end = MIN(throttling->time.end, to);
        if (start >= end)
            continue;
        throttled.cgroup = throttling->cgroup;
        shares_add(walk, &step, end, to);
        shares_add(walk, &throttled, start, end);
        to = start;
    }
    shares_add(walk, &step, from, to);
}

/* A server that is idle while a request lies unread is not waiting for anything on its behalf. */
static bool is_idle_in_queue(const struct path_walk *walk, const struct path_step *step)
{
    const struct path_step *hop = walk->depth ? &walk->hops[walk->depth - 1] : NULL;
    return hop && hop->hop == HOP_QUEUE && !hop->request && step->thread->is_shared && step->call &&
           step->call->is_epoll;
}

void walk_wait(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    struct timeline_request *awaited = step_awaited_request(walk, &step);
    uint64_t deadlock =
        slice_owner(step.slice) ? MAX(from, deadlocked_since(step.thread, to - 1)) : TIME_NEVER;
    if (deadlock < to) {
        shares_add(walk,
                   &(struct path_step){step.thread, step.slice, step.call, .use = step.use,
                                       .state = PATH_DEADLOCK, .deadlocked_at = to - 1},
                   deadlock, to);
        to = deadlock;
    }
    if (awaited) {
        walk_upstream(walk, awaited, from, to);
    } else if (!step.follows_waker || is_idle_in_queue(walk, &step)) {
        shares_add(walk, &step, from, to);
    } else if (step.slice && stack_awaits_java_lock(slice_stack(step.slice))) {
        walk_java_lock(walk, step, from, to);
    } else if (step.call && step.call->futex.address &&
               (step.use == FUTEX_IS_LOCK || step.use == FUTEX_IS_SEMAPHORE ||
                stack_awaits_gil(slice_stack(step.slice)))) {
        walk_lock(walk, step, from, to);
    } else {
        WITH_DOUBT (walk, DOUBT_WAKER, step.waking == WOKEN_UNSURE)
            walk_waker(walk, step, step.waker, from, to);
    }
}

/*
 * A thread that the span waits for may be an event loop whose requests the trace does not have.
 * Most of its waits for sockets are then for others, and only the last may matter to the span.
 */
static bool may_be_for_bystander(const struct path_walk *walk, const struct path_step *step)
{
    const struct request_table *requests = &walk->timeline->requests;
    return walk->depth && step->thread->polls_several && !requests->served.count &&
           !requests->made.count && step->call && step->call->kind == CALL_POLL &&
           (descriptor_is_socket(step_descriptor(step)) || step->waking == WOKEN_BY_PACKET);
}

static void walk_slice(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    if (step.state == PATH_UNKNOWN)
        walk_unknown(walk, step, from, to);
    else if (step.state == PATH_RUNNABLE)
        walk_runnable(walk, step, from, to);
    else if (step.slice->state == THREAD_BLOCKED)
        walk_wait(walk, step, from, to);
    else
        shares_add(walk, &step, from, to);
}

void walk_slices(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    bool has_passed_wait = false;
    while (from < to) {
        const struct timeline_slice *slice = slice_at(thread, to - 1);
        uint64_t start = slice ? MAX(from, slice->time.start) : from;
        if (slice) {
            struct path_step step = step_of(walk, thread, slice);
            bool is_doubtful = may_be_for_bystander(walk, &step);
            WITH_DOUBT (walk, DOUBT_LOOP, is_doubtful) {
                if (is_doubtful && has_passed_wait)
                    add_untold(walk, thread, start, to);
                else
                    walk_slice(walk, step, start, to);
            }
            has_passed_wait |= is_doubtful;
        } else if (to <= thread->birth && thread->creator && thread->creator->is_traced &&
                   (walk->depth || walk->span->name)) {
            /* Until a thread is made, whoever waits for it waits for its maker. */
            thread = thread->creator;
            continue;
        } else {
            size_t index = FIRST_AFTER(thread->slices, to - 1);
            uint64_t known = index ? thread->slices.items[index - 1].time.end : thread->birth;
            start = known < to ? MAX(from, known) : from;
            walk_unknown(walk, (struct path_step){thread, .state = PATH_UNKNOWN}, start, to);
        }
        to = start;
    }
}

void walk_thread(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    if (thread_serves_others(thread, walk->served, from, to))
        walk_loop(walk, thread, from, to);
    else
        walk_slices(walk, thread, from, to);
}
