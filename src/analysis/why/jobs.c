/*
 * Finds work that a process did for a request, where no wake-up leads to it.
 *
 * A busy event loop is not asleep when its worker or child finishes, so nothing wakes it. Go moves
 * a goroutine from thread to thread without a trace. What is left is timing: work that belongs to
 * no other request, began as this one started to wait, and ended as it went on.
 */
#include "analysis/why/loops.h"
#include "base/clock.h"

enum {
    POLLS_MAX = 3,
    EDGE_IS_ONE_IN = 16, /* of the wait: how far the job's ends may be from the wait's */
};

struct job_search {
    const struct path_walk *walk;
    struct job *job;
    struct time_span wait;
    uint64_t horizon; /* work that goes on beyond this is not for the request */
    bool has_memory;
};

/* The short sleeps of a thread that only keeps watch are no work. */
static uint64_t work_in(const struct job_search *search, const struct timeline_thread *thread,
                        uint64_t from, uint64_t to)
{
    uint64_t work = 0, running = 0;
    for (size_t i = FIRST_AFTER(thread->slices, from);
         i < thread->slices.count && thread->slices.items[i].time.start < to; i++) {
        const struct timeline_slice *slice = &thread->slices.items[i];
        uint64_t length = MIN(to, slice->time.end) - MAX(from, slice->time.start);
        if (slice->state == THREAD_RUNNABLE)
            work += length;
        else if (slice->state == THREAD_RUNNING || slice->sleep == STATE_UNINTERRUPTIBLE ||
                 (slice->state == THREAD_BLOCKED &&
                  length > (search->wait.end - search->wait.start) / 4))
            running += length;
    }
    return running >= MILLISECOND / 2 ? work + running : 0;
}

/* An event loop that goes round and round is doing no one job. */
static bool keeps_polling(const struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    size_t polls = 0;
    for (size_t i = FIRST_AFTER(thread->calls, from);
         i < thread->calls.count && thread->calls.items[i].time.start < to && polls <= POLLS_MAX;
         i++)
        polls += thread->calls.items[i].is_epoll;
    return polls > POLLS_MAX;
}

/* For a time in which the thread was never idle. It is cut at the thread's dealings. */
static void add_parts(struct job_search *search, struct timeline_thread *thread, uint64_t from,
                      uint64_t to)
{
    const struct request_table *table = &search->walk->timeline->requests;
    for (size_t i = FIRST_AFTER(thread->dealings, from); from < to; i++) {
        uint64_t end =
            i < thread->dealings.count ? MIN(to, thread->dealings.items[i].time.start) : to;
        if (end - from >= MILLISECOND && end <= search->horizon && end > search->wait.start &&
            from < search->wait.end && !keeps_polling(thread, from, end) &&
            work_in(search, thread, from, end) >= (end - from) / 2) {
            const struct timeline_request *owner = request_enclosing(table, thread, from, end);
            if (!owner || owner == search->walk->served)
                search->has_memory &=
                    ARRAY_PUSH(&search->job->parts, (struct job_part){{from, end}, thread});
        }
        from = end;
    }
}

static void search_thread(struct job_search *search, struct timeline_thread *thread)
{
    uint64_t from = TIME_NEVER;
    for (size_t i = FIRST_AFTER(thread->slices, search->wait.start); i < thread->slices.count;
         i++) {
        const struct timeline_slice *slice = &thread->slices.items[i];
        bool is_idle = slice_is_idle(thread, slice);
        if (is_idle)
            add_parts(search, thread, from, slice->time.start);
        from = is_idle ? TIME_NEVER : MIN(from, slice->time.start);
        if (slice->time.end > search->horizon || i + 1 == thread->slices.count) {
            /* Where nothing later is known, it may work on. */
            add_parts(search, thread, from,
                      thread->death <= search->horizon ? slice->time.end : TIME_NEVER - 1);
            break;
        }
    }
    for (struct timeline_thread *child = thread->first_child; child; child = child->next_child)
        if (child->birth >= search->wait.start && child->birth < search->wait.end &&
            child->death <= search->horizon)
            search->has_memory &= ARRAY_PUSH(
                &search->job->parts, (struct job_part){{child->birth, child->death}, child});
}

static int compare_parts(const void *left, const void *right)
{
    const struct job_part *a = left, *b = right;
    if (a->time.end != b->time.end)
        return a->time.end < b->time.end ? 1 : -1;
    return a->thread->task->tid - b->thread->task->tid;
}

/* Where parts overlap, a longer one is the likelier job. Returns how much time they cover. */
static uint64_t keep_chain(struct job *job, struct time_span wait)
{
    uint64_t to = wait.end, covered = 0;
    size_t kept = 0;
    for (size_t i = 0; i < job->parts.count && to > wait.start; i++) {
        struct job_part part = job->parts.items[i];
        const struct job_part *next = i + 1 < job->parts.count ? &job->parts.items[i + 1] : NULL;
        uint64_t start = MAX(part.time.start, wait.start);
        if (next && next->time.start < start && next->time.end > start)
            start = MAX(start, MIN(next->time.end, to));
        part.time = (struct time_span){start, MIN(part.time.end, to)};
        if (part.time.start >= part.time.end)
            continue;
        job->parts.items[kept++] = part;
        covered += part.time.end - part.time.start;
        to = start;
    }
    job->parts.count = kept;
    return covered;
}

/* Returns how much of that time the job's parts cover. */
static uint64_t search_process(struct path_walk *walk, struct timeline_thread *first,
                               struct time_span wait, uint64_t horizon, struct job *job)
{
    struct job_search search = {walk, job, wait, horizon, true};
    struct timeline_thread *thread = first;
    do
        search_thread(&search, thread);
    while ((thread = thread->sibling) != first);
    walk->has_no_memory |= !search.has_memory;
    if (job->parts.count)
        qsort(job->parts.items, job->parts.count, sizeof *job->parts.items, compare_parts);
    return keep_chain(job, wait);
}

bool job_find(struct path_walk *walk, const struct loop_walk *loop, struct job *job)
{
    uint64_t length = loop->to - loop->from, edge = MAX(length / EDGE_IS_ONE_IN, TIMER_SLACK);
    if (length < 2 * TIMER_SLACK ||
        search_process(walk, loop->thread, (struct time_span){loop->from, loop->to},
                       loop->end + edge, job) < length / 2 ||
        job->parts.items[0].time.end + edge < loop->to)
        return false;
    /* Work that was going on before the request came may be the process's own. */
    struct job before = {0};
    struct time_span earlier = {loop->from - MIN(edge, loop->from), loop->from};
    job->is_sure =
        job->parts.items[job->parts.count - 1].time.start <= loop->from + 2 * edge &&
        search_process(walk, loop->thread, earlier, loop->end + edge, &before) < edge / 2;
    free(before.parts.items);
    return true;
}

void job_walk(struct path_walk *walk, const struct job *job, struct loop_walk *loop)
{
    bool summed_before = walk->sums_threads;
    walk->sums_threads |= job->parts.count > 2;
    WITH_DOUBT (walk, DOUBT_LOOP, !job->is_sure) {
        for (size_t i = 0; i < job->parts.count; i++) {
            const struct job_part *part = &job->parts.items[i];
            add_untold(walk, loop->home, part->time.end, loop->to);
            walk_slices(walk, part->thread, part->time.start, part->time.end);
            loop->to = part->time.start;
        }
    }
    walk->sums_threads = summed_before;
}
