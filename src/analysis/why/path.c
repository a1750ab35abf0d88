/* Walks back in time from the end of a span, and from each wait into the thread that ended it. */
#include "analysis/why/walk.h"
#include "base/clock.h"
#include "base/units.h"

static void walk_thread(struct path_walk *walk, struct timeline_thread *thread, uint64_t from,
                        uint64_t to);

const char *path_state_name(enum path_state state)
{
    static const char *const names[] = {
        [PATH_RUNNING] = "running", [PATH_RUNNABLE] = "runnable", [PATH_TIMER] = "timer",
        [PATH_DISK] = "disk",       [PATH_NETWORK] = "network",   [PATH_PAGE_FAULT] = "page_fault",
        [PATH_STOPPED] = "stopped", [PATH_OUTSIDE] = "outside",   [PATH_BLOCKED] = "blocked",
        [PATH_LOST] = "lost",       [PATH_UNKNOWN] = "unknown",
    };
    return names[state];
}

static void walk_waker(struct path_walk *walk, struct path_step step, struct timeline_thread *waker,
                       uint64_t from, uint64_t to)
{
    if (from >= to)
        return;
    if (!waker->is_traced || waker == step.thread || walk->depth == HOPS_MAX) {
        step.waker = waker;
        step.state = waker->is_traced ? PATH_BLOCKED : PATH_OUTSIDE;
        shares_add(walk, &step, from, to);
        return;
    }
    bool is_shared = step_may_await_readers(&step);
    step.names_holder &= waker->birth <= step.slice->time.start && !is_shared;
    walk->shared = MAX(walk->shared, is_shared ? to - from : 0);
    walk->hops[walk->depth++] = step;
    walk_thread(walk, waker, from, to);
    walk->depth--;
}

/*
 * The thread that hands over a lock or a semaphore may have come by only a moment ago, and what it
 * did before is beside the point. So each stretch between two releases of the lock, whomever they
 * woke, goes to the thread that ended it. The first of those held the lock when this wait began.
 */
static void walk_lock(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to)
{
    const struct timeline_slice *slice = step.slice;
    const struct timeline_lock *lock =
        map_get(&walk->timeline->locks, lock_key(step.thread, step.call->futex));
    struct timeline_thread *waker = step.waker;
    size_t index = lock ? FIRST_AFTER(lock->releases, to - 1) : 0;
    if (lock && index < lock->releases.count &&
        (step.is_retried || lock->releases.items[index].time.end < slice->time.end))
        waker = lock->releases.items[index].by;
    for (; index && lock->releases.items[index - 1].time.end > from; index--) {
        const struct lock_release *release = &lock->releases.items[index - 1];
        walk_waker(walk, step, waker, release->time.end, to);
        waker = release->by;
        to = release->time.end;
    }
    step.names_holder = !index || lock->releases.items[index - 1].time.end <= slice->time.start;
    walk_waker(walk, step, waker, from, to);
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

static void walk_slice(struct path_walk *walk, struct timeline_thread *thread,
                       const struct timeline_slice *slice, uint64_t from, uint64_t to)
{
    struct path_step step = step_of(thread, slice, walk->path->span.ts + walk->path->span.dur);
    if (step.follows_waker && step.waking == WOKEN_UNSURE && !walk->depth)
        walk->unsure += to - from;
    if (step.follows_waker && step.call && step.call->futex.address &&
        (step.use == FUTEX_IS_LOCK || step.use == FUTEX_IS_SEMAPHORE))
        walk_lock(walk, step, from, to);
    else if (step.follows_waker)
        walk_waker(walk, step, step.waker, from, to);
    else if (step.state == PATH_UNKNOWN)
        walk_unknown(walk, step, from, to);
    else
        shares_add(walk, &step, from, to);
}

static void walk_thread(struct path_walk *walk, struct timeline_thread *thread, uint64_t from,
                        uint64_t to)
{
    while (from < to) {
        size_t index = FIRST_AFTER(thread->slices, to - 1);
        const struct timeline_slice *slice =
            index < thread->slices.count ? &thread->slices.items[index] : NULL;
        if (slice && slice->time.start < to) {
            uint64_t start = MAX(from, slice->time.start);
            walk_slice(walk, thread, slice, start, to);
            to = start;
        } else if (to <= thread->birth && thread->creator && thread->creator->is_traced &&
                   (walk->depth || walk->path->span.name)) {
            /* Until a thread is made, whoever waits for it waits for its maker. */
            thread = thread->creator;
        } else {
            uint64_t known = index ? thread->slices.items[index - 1].time.end : thread->birth;
            uint64_t start = known < to ? MAX(from, known) : from;
            walk_unknown(walk, (struct path_step){thread, .state = PATH_UNKNOWN}, start, to);
            to = start;
        }
    }
}

static void add_note(struct path_walk *walk, const char *format, uint64_t time)
{
    walk->text.size = 0;
    buffer_printf(&walk->text, format, format_duration(time).text);
    const char *note = arena_copy_text(&walk->path->arena, buffer_text(&walk->text));
    walk->has_no_memory |= !note || !ARRAY_PUSH(&walk->path->notes, note);
}

static bool is_wait_without_stack(const struct path_share *share)
{
    return !share->stack && (share->state == PATH_TIMER || share->state == PATH_DISK ||
                             share->state == PATH_NETWORK || share->state == PATH_PAGE_FAULT);
}

static void add_notes(struct path_walk *walk, uint64_t unread)
{
    const struct timeline *timeline = walk->timeline;
    uint64_t totals[PATH_UNKNOWN + 1] = {0};
    for (size_t i = 0; i < walk->path->shares.count; i++)
        totals[walk->path->shares.items[i]->state] += walk->path->shares.items[i]->dur;
    if (totals[PATH_LOST])
        add_note(walk, "For %s the path meets lost events. Record with a larger --buffer.",
                 totals[PATH_LOST]);
    if (walk->path->span.may_be_outdone)
        add_note(walk, "Events were lost, and with them perhaps one that took more than %s.",
                 walk->path->span.dur);
    if (totals[PATH_OUTSIDE])
        add_note(walk, "For %s the path leaves the traced processes. Add those with -p, or use -a.",
                 totals[PATH_OUTSIDE]);
    if (unread)
        add_note(walk,
                 "The last %s has too many events to follow. Ask about a part of it, with "
                 "--tid, --from and --to.",
                 unread);
    if (!timeline->replay.has_switches && totals[PATH_UNKNOWN])
        add_note(walk, "The trace has no scheduler events, so %s is unexplained.",
                 totals[PATH_UNKNOWN]);
    if (timeline->has_resumptions && !timeline->replay.has_wakings && totals[PATH_BLOCKED])
        add_note(walk,
                 "The trace has no wake-ups, so %s of waiting cannot be followed. Those are "
                 "sched_waking events, and recording them takes root.",
                 totals[PATH_BLOCKED]);
    if (walk->shared > walk->path->span.dur / 10)
        add_note(walk,
                 "For %s the path follows the last reader to leave a lock. It may have come late, "
                 "while others held the lock.",
                 walk->shared);
    const struct path_share *cause = walk->path->shares.count ? walk->path->shares.items[0] : NULL;
    if (cause && timeline->has_waits && is_wait_without_stack(cause))
        add_note(walk,
                 "The largest share, %s, has no stack. Short waits get one only with a lower "
                 "--wait-threshold.",
                 cause->dur);
    if (walk->unsure)
        add_note(walk,
                 "For %s the path follows wakers that may only have been interrupted: this "
                 "trace does not tell them apart.",
                 walk->unsure);
}

struct error *critical_path_find(struct timeline *timeline, const struct span_instance *span,
                                 struct critical_path *path)
{
    *path = (struct critical_path){*span};
    uint64_t end = span->ts + span->dur;
    struct timeline_thread *thread = timeline_thread_at(timeline, span->task.tid, end);
    if (!thread && !(thread = timeline_new_thread(timeline, span->task)))
        return error_no_memory();
    CLEANUP(shares_deinit) struct path_walk walk = {timeline, path};
    uint64_t read_until = MAX(span->ts, MIN(end, timeline->full_at));
    shares_add(&walk, &(struct path_step){thread, .state = PATH_UNKNOWN}, read_until, end);
    walk_thread(&walk, thread, span->ts, read_until);
    shares_finish(&walk);
    add_notes(&walk, end - read_until);
    return walk.has_no_memory || walk.text.failed ? error_no_memory() : NULL;
}

bool timeline_find_thread(const struct timeline *timeline, struct span_instance *span, bool clips)
{
    const struct timeline_thread *thread =
        timeline_thread_at(timeline, span->task.tid, span->ts + span->dur);
    /* Of several traces, the first that has such a thread. */
    for (int32_t host = 1;
         (!thread || !thread->is_traced) && host < HOSTS_MAX && span->task.tid < HOST_ID_STRIDE;
         host++)
        thread = timeline_thread_at(timeline, span->task.tid + host * HOST_ID_STRIDE,
                                    span->ts + span->dur);
    if (!thread || !thread->is_traced)
        return false;
    uint64_t end = span->ts + span->dur;
    span->task = *thread->task;
    if (clips) {
        span->ts = MIN(MAX(span->ts, thread->birth), end);
        span->dur = MAX(span->ts, MIN(end, thread->death)) - span->ts;
    }
    return true;
}

void critical_path_deinit(struct critical_path *path)
{
    free(path->segments.items);
    free(path->shares.items);
    free(path->notes.items);
    arena_deinit(&path->arena);
}
