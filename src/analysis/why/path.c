/* Starts the walk for a span, or for each of a tail's. */
#include "analysis/why/walk.h"
#include "base/clock.h"

const char *path_state_name(enum path_state state)
{
    static const char *const names[] = {
        [PATH_RUNNING] = "running", [PATH_RUNNABLE] = "runnable", [PATH_TIMER] = "timer",
        [PATH_DISK] = "disk",       [PATH_NETWORK] = "network",   [PATH_PAGE_FAULT] = "page_fault",
        [PATH_STOPPED] = "stopped", [PATH_OUTSIDE] = "outside",   [PATH_BLOCKED] = "blocked",
        [PATH_LOST] = "lost",       [PATH_UNKNOWN] = "unknown",   [PATH_THROTTLED] = "throttled",
        [PATH_QUEUED] = "queued",   [PATH_DEADLOCK] = "deadlock",
    };
    return names[state];
}

static struct timeline_request *find_request(struct timeline *timeline,
                                             const struct span_instance *span)
{
    const struct request_table *table = &timeline->requests;
    FOR_EACH_REQUEST (request, span->kind == SPAN_IS_MADE ? &table->made : &table->served,
                      span->ts + span->dur - 1, span->ts + 1)
        if (request->time.start == span->ts && request->time.end == span->ts + span->dur &&
            request->last->task->tid == span->task.tid)
            return request;
    return NULL;
}

/* Returns how much of its end did not fit in memory. */
static uint64_t walk_span(struct path_walk *walk, const struct span_instance *span)
{
    struct timeline *timeline = walk->timeline;
    uint64_t end = span->ts + span->dur;
    struct timeline_thread *thread = timeline_thread_at(timeline, span->task.tid, end);
    if (!thread && !(thread = timeline_new_thread(timeline, span->task))) {
        walk->has_no_memory = true;
        return 0;
    }
    const struct timeline_slice *last = slice_at(thread, end - 1);
    walk->span = span;
    walk->thread = thread;
    walk->path->process =
        walk->path->process ?: name_of_task(last ? last->task : thread->task)->text;
    uint64_t read_until = MAX(span->ts, MIN(end, timeline->full_at));
    shares_add(walk, &(struct path_step){thread, .state = PATH_UNKNOWN}, read_until, end);
    struct timeline_request *request = span_is_request(span) ? find_request(timeline, span) : NULL;
    const struct goroutine_run *first = span->name ? NULL : main_goroutine(timeline, thread);
    if (request)
        walk_request(walk, request, span->ts, read_until);
    else if (first && end >= thread->death)
        walk_goroutine(walk, first, span->ts, read_until);
    else
        walk_slices(walk, thread, span->ts, read_until);
    return end - read_until;
}

static struct error *conclude(struct path_walk *walk, uint64_t unread)
{
    shares_finish(walk);
    notes_add(walk, unread);
    return walk->has_no_memory || walk->text.failed ? error_no_memory() : NULL;
}

struct error *critical_path_find(struct timeline *timeline, const struct span_instance *span,
                                 struct critical_path *path)
{
    *path = (struct critical_path){*span};
    CLEANUP(shares_deinit) struct path_walk walk = {timeline, path};
    return conclude(&walk, walk_span(&walk, span));
}

struct error *critical_path_of_tail(struct timeline *timeline, const struct span_tail *tail,
                                    struct critical_path *path)
{
    *path = (struct critical_path){tail->instances[0], .tail = tail};
    CLEANUP(shares_deinit) struct path_walk walk = {timeline, path};
    uint64_t unread = 0;
    path->span.dur = 0;
    for (size_t i = 0; i < tail->slow + tail->typical; i++) {
        walk.is_of_typical = i >= tail->slow;
        unread += walk_span(&walk, &tail->instances[i]);
        path->span.dur += walk.is_of_typical ? 0 : tail->instances[i].dur;
    }
    return conclude(&walk, unread);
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
