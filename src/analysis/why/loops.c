/*
 * The time of a request in a thread that serves other clients meanwhile: an event loop, a worker
 * with a backlog, or one of the threads among which Go moves its goroutines.
 *
 * Such a thread is busy or idle. Busy time is the request's own, or it is queued behind another's.
 * An idle wait is for any work at all, and most are ended by other clients. Only the last one
 * before the request goes on says what it had been waiting for, and that for the whole time: a
 * timer, a worker thread, a child, or its own client. A loop that is never idle shows that the
 * request was not yet ready by serving newer ones. Where nothing says why, no one is blamed.
 */
#include "analysis/why/loops.h"

#include "base/clock.h"

enum {
    HAND_OFFS_MAX = 256,
    LONG_IS_ONE_IN = 4,
};

void add_untold(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    struct path_step step = {thread, .state = PATH_UNKNOWN,
                             .text = "serving others, and the trace does not show what this "
                                     "one was waiting for"};
    WITH_DOUBT (walk, DOUBT_LOOP, true)
        shares_add(walk, &step, from, to);
}

/*
 * What a loop does after it reads a request is usually for that request. But if it then polls and
 * turns to another, it may have run some callback first, and not have begun on this one.
 */
static bool may_precede_handler(const struct timeline_thread *thread,
                                const struct timeline_request *own, uint64_t from, uint64_t to)
{
    size_t next = FIRST_AFTER(thread->dealings, from), calls = FIRST_AFTER(thread->calls, to);
    const struct timeline_call *last = calls ? &thread->calls.items[calls - 1] : NULL;
    const struct timeline_request *dealt =
        next < thread->dealings.count ? thread->dealings.items[next].request : NULL;
    return from == request_read_at(own) && own->protocol != PROTOCOL_REDIS && dealt &&
           dealt != own && !dealt->is_made && last && last->is_epoll &&
           last->time.start > from + (to - from) / 2;
}

void walk_busy(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to,
               bool is_all_queued)
{
    const struct timeline_request *own = walk->served;
    for (size_t index = FIRST_AFTER(thread->dealings, to - 1); from < to; index--) {
        uint64_t start = index ? MAX(from, thread->dealings.items[index - 1].time.start) : from;
        if (start == to)
            continue;
        const struct timeline_request *other =
            request_worked_for(&walk->timeline->requests, thread, start, to, own);
        bool is_queued = (is_all_queued || (own && other && other != own)) &&
                         push_hop(walk, (struct path_step){thread, .hop = HOP_QUEUE,
                                                           .request = other == own ? NULL : other});
        WITH_DOUBT (walk, DOUBT_LOOP,
                    own && other == own && may_precede_handler(thread, own, start, to))
            walk_slices(walk, thread, start, to);
        walk->depth -= is_queued;
        to = start;
    }
}

/* Whether the thread was then in the middle of a request that had it to itself. */
static bool is_taken(const struct timeline_thread *thread, uint64_t ts)
{
    for (size_t i = FIRST_AFTER(thread->dealings, ts); i-- > 0;) {
        const struct dealing *dealing = &thread->dealings.items[i];
        if (!dealing->request->is_made)
            return dealing->kind == DEALING_READS && dealing->request->is_alone;
    }
    return false;
}

/* A worker that stops for a moment in the middle of a job, as for Python's global lock. */
static bool is_brief_pause(const struct timeline_thread *thread, const struct timeline_slice *slice)
{
    uint64_t length = slice->time.end - slice->time.start, work = 0;
    for (size_t i = (size_t)(slice - thread->slices.items);
         i-- > 0 && thread->slices.items[i].state != THREAD_BLOCKED;)
        work += thread->slices.items[i].time.end - thread->slices.items[i].time.start;
    return work > MAX(length, MILLISECOND);
}

bool slice_is_idle(const struct timeline_thread *thread, const struct timeline_slice *slice)
{
    const struct timeline_call *call =
        slice->state == THREAD_BLOCKED && slice->sleep == STATE_SLEEPING
            ? call_during(thread, slice)
            : NULL;
    if (!call || call->is_epoll)
        return call;
    enum futex_use use = stack_futex_use(slice_stack(slice));
    bool is_for_work = call->kind == CALL_POLL || call->kind == CALL_IDLE ||
                       (call->kind == CALL_FUTEX && use != FUTEX_IS_LOCK && !call->futex.is_lock &&
                        !stack_awaits_gil(slice_stack(slice)) &&
                        (thread->is_shared ||
                         (call->ending != ENDED_BY_TIMEOUT && !is_brief_pause(thread, slice))));
    return is_for_work && !is_taken(thread, slice->time.start);
}

/* The last idle wait that overlaps that time, or NULL. */
static const struct timeline_slice *last_idle(const struct timeline_thread *thread, uint64_t from,
                                              uint64_t to)
{
    for (size_t i = MIN(FIRST_AFTER(thread->slices, to - 1) + 1, thread->slices.count); i-- > 0;) {
        const struct timeline_slice *slice = &thread->slices.items[i];
        if (slice->time.end <= from)
            break;
        if (slice->time.start < to && slice_is_idle(thread, slice))
            return slice;
    }
    return NULL;
}

/*
 * If one request came and was answered within that time, and only then another, the loop went round
 * without this one. Returns when the last such other request came, or else `from`.
 */
static uint64_t last_overtaken(const struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    uint64_t came = from;
    for (size_t i = FIRST_AFTER(thread->dealings, to - 1);
         i-- > 0 && thread->dealings.items[i].time.start > from;) {
        const struct dealing *dealing = &thread->dealings.items[i];
        if (dealing->kind != DEALING_REPLIES || dealing->request->time.start <= from)
            continue;
        if (dealing->time.start <= came)
            return came;
        came = MAX(came, dealing->request->time.start);
    }
    return from;
}

/* The end of the last stretch of at least that length without a break, or else `from`. */
static uint64_t last_long_work(const struct timeline_thread *thread, uint64_t from, uint64_t to,
                               uint64_t length)
{
    while (to > from && to - from >= length) {
        size_t index = FIRST_AFTER(thread->dealings, to - 1);
        uint64_t dealt = index ? MAX(from, thread->dealings.items[index - 1].time.start) : from;
        const struct timeline_slice *idle = last_idle(thread, dealt, to);
        if ((idle ? idle->time.end : dealt) + MAX(length, (uint64_t)1) <= to)
            return slice_at(thread, to - 1) ? to : from;
        to = idle ? idle->time.start : dealt;
    }
    return from;
}

/*
 * A loop tells its poll when its next timer is due. Returns since when some poll has known of one
 * that was due as the request went on, or TIME_NEVER.
 */
static uint64_t timer_known_from(const struct loop_walk *loop)
{
    uint64_t known_from = TIME_NEVER;
    const struct timeline_thread *thread = loop->thread;
    do {
        for (size_t i = FIRST_AFTER(thread->calls, loop->from);
             i < thread->calls.count && thread->calls.items[i].time.start < loop->to; i++) {
            const struct timeline_call *call = &thread->calls.items[i];
            if (call->deadline && call->deadline <= loop->resumed_by + TIMER_SLACK &&
                call->deadline + TIMER_SLACK >= loop->to)
                known_from = MIN(known_from, MAX(call->time.start, loop->from));
        }
    } while ((thread = thread->sibling) != loop->thread);
    return known_from;
}

/* A poll that would have slept through that timer shows that it was not set yet. */
static uint64_t timer_set_after(const struct loop_walk *loop, uint64_t known_from)
{
    uint64_t set_after = loop->from;
    const struct timeline_thread *thread = loop->thread;
    for (size_t i = FIRST_AFTER(thread->calls, loop->from);
         i < thread->calls.count && thread->calls.items[i].time.start < MIN(known_from, loop->to);
         i++)
        if (thread->calls.items[i].deadline > loop->resumed_by + TIMER_SLACK)
            set_after = MIN(thread->calls.items[i].time.end, known_from);
    return set_after;
}

static bool is_for_own_client(const struct path_walk *walk, const struct path_step *step)
{
    return walk->served && is_same_connection(walk->served->connection, step_descriptor(step));
}

static bool is_by_socket(const struct path_step *step)
{
    return step->waking == WOKEN_BY_PACKET || descriptor_is_socket(step_descriptor(step)) ||
           (step->call->kind == CALL_POLL && !step_descriptor(step)->kind);
}

/*
 * A timer is hidden behind any that is due sooner, so it may have been set only when it first
 * showed, after a wait for something else. Not so if nothing but timers and new requests woke the
 * loop.
 */
static bool has_only_timers_and_clients(const struct timeline_thread *thread, uint64_t from,
                                        uint64_t to)
{
    for (uint64_t woken_before = to; from < to;) {
        const struct timeline_slice *idle = last_idle(thread, from, to);
        if (!idle)
            return to < woken_before;
        const struct timeline_call *call = call_during(thread, idle);
        size_t next = FIRST_AFTER(thread->dealings, idle->time.end - 1);
        bool is_for_client = next < thread->dealings.count &&
                             thread->dealings.items[next].kind == DEALING_READS &&
                             thread->dealings.items[next].request->time.start <= call->time.end;
        if (!call->deadline || (call->ending != ENDED_BY_TIMEOUT && !is_for_client))
            return false;
        to = idle->time.start;
    }
    return true;
}

static void add_timer(struct path_walk *walk, struct loop_walk *loop, uint64_t set_after,
                      uint64_t known_from)
{
    struct path_step step = {loop->home, .state = PATH_TIMER,
                             .text = "asleep on a timer of the event loop"};
    uint64_t to = loop->to;
    loop->to = last_long_work(loop->thread, set_after, MAX(set_after, known_from),
                              (to - loop->from) / LONG_IS_ONE_IN);
    WITH_DOUBT (walk, DOUBT_LOOP,
                known_from > loop->to + (to - loop->to) / 2 &&
                    !has_only_timers_and_clients(loop->thread, loop->to, known_from))
        shares_add(walk, &step, loop->to, to);
}

/* Whether the wait was ended by something that only this request can have been waiting for. */
static bool follow_waker(struct path_walk *walk, struct loop_walk *loop,
                         const struct timeline_slice *idle)
{
    struct path_step step = step_of(walk, loop->thread, idle);
    struct timeline_thread *waker =
        step.is_retried || idle->time.end > loop->to ? NULL : step.waker;
    uint64_t to = loop->to;
    if (waker && waker->task->pid == loop->thread->task->pid && step.waking != WOKEN_BY_PACKET) {
        loop->thread = waker;
        return true;
    }
    struct timeline_request *awaited = walk->served ? NULL : step_awaited_request(walk, &step);
    bool is_for_client = is_for_own_client(walk, &step);
    if (is_for_client || (waker && !is_by_socket(&step))) {
        loop->to = last_long_work(loop->thread, loop->from, idle->time.start,
                                  (to - loop->from) / LONG_IS_ONE_IN);
        WITH_DOUBT (walk, DOUBT_LOOP, !is_for_client && waker->birth < loop->from)
            walk_wait(walk, step, loop->to, to);
    } else if (awaited) {
        walk_upstream(walk, awaited, (loop->to = MAX(loop->from, awaited->time.start)), to);
    }
    return loop->to < to;
}

/*
 * Explains time up to a moment at which the request was not ready to go on, or finds the thread
 * that can. That is the end of `idle`, unless it is NULL. The surest evidence is tried first.
 */
static void explain_pause(struct path_walk *walk, struct loop_walk *loop,
                          const struct timeline_slice *idle)
{
    uint64_t known_from = timer_known_from(loop), to = loop->to;
    uint64_t set_after = known_from == TIME_NEVER ? to : timer_set_after(loop, known_from);
    bool is_timer_sure =
        known_from <= set_after + (to - set_after) / 2 && to - set_after >= (to - loop->from) / 2;
    struct job job = {0};
    bool has_job = !is_timer_sure && !loop->has_sought_job && job_find(walk, loop, &job);
    loop->has_sought_job = !has_job;
    if (is_timer_sure) {
        add_timer(walk, loop, set_after, known_from);
    } else if (has_job && job.is_sure) {
        job_walk(walk, &job, loop);
    } else if (!idle || !follow_waker(walk, loop, idle)) {
        if (has_job) {
            job_walk(walk, &job, loop);
        } else if (known_from != TIME_NEVER && set_after < to) {
            add_timer(walk, loop, set_after, known_from);
        } else {
            loop->to = last_long_work(loop->thread, loop->from, idle ? idle->time.start : to - 1,
                                      (to - loop->from) / LONG_IS_ONE_IN);
            add_untold(walk, loop->home, loop->to, to);
            walk->doubts |= (to - loop->to > TIMER_SLACK) << DOUBT_LOOP;
        }
    }
    free(job.parts.items);
    if (loop->to < to) {
        loop->resumed_by = loop->end = loop->to;
        loop->has_sought_job = false;
    }
}

void walk_loop(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    struct loop_walk loop = {thread, thread, from, to, to, to};
    unsigned doubts = walk->doubts;
    for (size_t i = 0; i < HAND_OFFS_MAX && from < loop.to; i++) {
        const struct timeline_slice *idle = last_idle(loop.thread, from, loop.to);
        uint64_t woken = idle ? MIN(idle->time.end, loop.to) : from;
        uint64_t paused = last_overtaken(loop.thread, woken, loop.to);
        /* What it did after its last dealing with others was no longer a wait. */
        size_t next = FIRST_AFTER(loop.thread->dealings, loop.to - 1);
        uint64_t dealt = next ? loop.thread->dealings.items[next - 1].time.start : 0;
        loop.resumed_by = MIN(loop.resumed_by, MAX(paused, dealt));
        walk_busy(walk, loop.thread, paused, loop.to, false);
        loop.to = paused;
        if (from < paused)
            explain_pause(walk, &loop, paused == woken ? idle : NULL);
    }
    add_untold(walk, thread, from, loop.to);
    walk->doubts = doubts;
}
