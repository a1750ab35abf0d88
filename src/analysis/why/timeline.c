/* The threads and their slices, losses, and the hooks that feed them. */
#include "analysis/why/timeline.h"

#include "base/clock.h"
#include "model/fields.h"

/* With the slack of growing arrays, this stays within 512 MB. */
#define FOOTPRINT_MAX ((size_t)256 << 20)

size_t interval_search(const void *items, size_t count, size_t size, uint64_t ts)
{
    return COUNT_WHILE(count, i,
                       ((const struct interval *)((const char *)items + i * size))->end <= ts);
}

struct thread *timeline_thread_at(const struct timeline *timeline, int32_t tid, uint64_t ts)
{
    struct thread *thread = map_get(&timeline->threads, (uint32_t)tid);
    while (thread && thread->earlier && thread->birth > ts)
        thread = thread->earlier;
    return thread;
}

struct thread *timeline_new_thread(struct timeline *timeline, struct task task)
{
    struct thread *thread = arena_allocate(&timeline->arena, sizeof *thread);
    const struct task *copy = arena_copy(&timeline->arena, &task, sizeof task);
    struct slice *first = malloc(sizeof *first);
    struct thread *earlier = map_get(&timeline->threads, (uint32_t)task.tid);
    if (!thread || !copy || !first || !map_put(&timeline->threads, (uint32_t)task.tid, thread)) {
        free(first);
        timeline->has_no_memory = true;
        return NULL;
    }
    *first = (struct slice){{0, TIME_NEVER},
                            copy,
                            .cpu = CPU_UNKNOWN,
                            .state = timeline->lost_until ? SLICE_LOST : SLICE_UNKNOWN};
    *thread =
        (struct thread){copy, earlier, .is_traced = timeline->traces_all, .slices = {first, 1, 1}};
    return thread;
}

struct thread *timeline_thread(struct timeline *timeline, int32_t tid, const struct value *comm)
{
    struct thread *thread = map_get(&timeline->threads, (uint32_t)tid);
    if (thread || tid <= 0)
        return thread;
    struct task task = {.tid = tid, .host = timeline->host};
    if (comm && comm->length)
        memcpy(task.comm, comm->data, MIN(comm->length, COMM_SIZE - 1U));
    return timeline_new_thread(timeline, task);
}

struct thread *timeline_actor(struct timeline *timeline, const struct event *event)
{
    const struct task *task = event->task;
    struct thread *thread = task ? timeline_thread(timeline, task->tid, NULL) : NULL;
    if (!thread || !task->comm[0] ||
        LIKELY(thread->task->pid == task->pid &&
               !memcmp(thread->task->comm, task->comm, COMM_SIZE)))
        return thread;
    struct task *renamed = arena_copy(&timeline->arena, task, sizeof *task);
    timeline->has_no_memory |= !renamed;
    if (renamed) {
        renamed->host = timeline->host;
        thread->task = current_slice(thread)->task = renamed;
    }
    return thread;
}

struct slice *timeline_enter(struct timeline *timeline, struct thread *thread,
                             enum slice_state state, int32_t cpu)
{
    struct slice *slice = current_slice(thread);
    struct slice next = {{timeline->now, TIME_NEVER},
                         thread->task,
                         .cpu = cpu,
                         .state = timeline->now < timeline->lost_until ? SLICE_LOST : state};
    slice->time.end = timeline->now;
    if (!timeline_keeps(timeline, slice->time.start) ||
        !TIMELINE_PUSH(timeline, &thread->slices, next))
        *slice = next;
    return current_slice(thread);
}

struct thread *timeline_runner(struct timeline *timeline, const struct event *event)
{
    struct thread *thread = timeline_actor(timeline, event);
    if (!thread)
        return NULL;
    thread->is_traced = true;
    struct slice *slice = current_slice(thread);
    if (LIKELY(slice->state == SLICE_RUNNING) || !timeline->has_switches)
        return thread;
    if (slice->state == SLICE_UNKNOWN) {
        slice->state = SLICE_RUNNING;
    } else if (slice->state != SLICE_DEAD && timeline->now >= timeline->lost_until) {
        /* It got a CPU, and the trace does not say when. */
        if (slice->state != SLICE_LOST)
            slice->state = SLICE_UNKNOWN;
        timeline_enter(timeline, thread, SLICE_RUNNING, event->cpu);
    }
    return thread;
}

/* Threads move between CPUs, so a loss on one leaves the state of all in doubt. */
static void lose(struct timeline *timeline, uint64_t until, bool has_begun_before)
{
    timeline->lost_until = MAX(timeline->lost_until, until);
    MAP_FOR_EACH (entry, &timeline->threads) {
        struct thread *thread = entry->value;
        struct slice *slice = current_slice(thread);
        timeline_end_call(timeline, thread, timeline->now);
        thread->last_call_end = until;
        thread->acts++;
        if (slice->state == SLICE_DEAD || slice->state == SLICE_LOST)
            continue;
        if (has_begun_before || slice->state == SLICE_BLOCKED)
            slice->state = SLICE_LOST;
        else
            timeline_enter(timeline, thread, SLICE_LOST, CPU_UNKNOWN);
    }
    MAP_FOR_EACH (entry, &timeline->processors) {
        struct processor *processor = entry->value;
        if (processor->turns.count)
            processor->turns.items[processor->turns.count - 1].is_certain = false;
    }
}

static void on_lost(struct timeline *timeline, const struct handler *handler,
                    const struct event *event)
{
    (void)handler;
    if (!loss_breaks_timeline(event))
        return;
    uint64_t duration = event_integer(event, "duration", TIME_NEVER);
    bool has_extent = duration < TIME_NEVER - event->ts;
    lose(timeline, event->ts + (has_extent ? duration : 0), !has_extent);
}

static struct error *on_gap(void *context)
{
    struct timeline *timeline = context;
    lose(timeline, timeline->now + 1, true);
    return NULL;
}

static void on_sample(struct timeline *timeline, const struct handler *handler,
                      const struct event *event)
{
    (void)handler;
    struct thread *thread = timeline_runner(timeline, event);
    if (!thread || !event->stack || !timeline_keeps(timeline, event->ts))
        return;
    struct sample sample = {{event->ts, event->ts + 1},
                            stack_store_keep(&timeline->pool, event->stack, false)};
    timeline->has_no_memory |= timeline->pool.is_full;
    if (sample.stack)
        TIMELINE_PUSH(timeline, &thread->samples, sample);
}

static void on_other(struct timeline *timeline, const struct handler *handler,
                     const struct event *event)
{
    (void)handler;
    struct thread *thread = timeline_actor(timeline, event);
    if (thread)
        thread->is_traced = true;
}

static const struct handler *study(struct timeline *timeline, const struct event_type *type)
{
    struct handler *handler =
        map_get_or_allocate(&timeline->handlers, (uintptr_t)type, sizeof *handler);
    if (!handler)
        return NULL;
    handler->names_locks = lock_names_want(type);
    if (strcmp(type->name, EVENT_LOST) == 0)
        handler->handle = on_lost;
    else if (strcmp(type->name, "sample") == 0)
        handler->handle = on_sample;
    else if (event_type_field(type, "dur") >= 0 || !strcmp(type->name, "sched_process_exec"))
        handler->handle = on_other;
    timeline_study_sched(type, handler);
    timeline_study_call(timeline, type, handler);
    return handler;
}

static void open_windows(struct timeline *timeline)
{
    for (; timeline->next_window < timeline->windows.count; timeline->next_window++) {
        struct interval window = timeline->windows.items[timeline->next_window];
        if (window.start > timeline->now)
            return;
        timeline->keep_until = MAX(timeline->keep_until, window.end);
    }
}

static struct error *on_event(void *context, const struct event *event)
{
    struct timeline *timeline = context;
    const struct handler *handler = map_get(&timeline->handlers, (uintptr_t)event->type);
    if (UNLIKELY(!handler) && !(handler = study(timeline, event->type)))
        return error_no_memory();
    if (UNLIKELY(timeline->full_at != TIME_NEVER))
        return NULL;
    timeline->now = MAX(timeline->now, event->ts);
    if (UNLIKELY(event->host) &&
        !(timeline->host = stack_store_keep_host(&timeline->pool, event->host)))
        return error_no_memory();
    open_windows(timeline);
    if (handler->handle)
        handler->handle(timeline, handler, event);
    if (handler->names_locks && !lock_names_add(&timeline->lock_names, event))
        return error_no_memory();
    if (UNLIKELY(timeline->footprint + timeline->pool.arena.total > FOOTPRINT_MAX))
        timeline->full_at = timeline->now;
    return UNLIKELY(timeline->has_no_memory) ? error_no_memory() : NULL;
}

static struct error *on_end(void *context)
{
    struct timeline *timeline = context;
    timeline->now = TIME_NEVER - 1;
    open_windows(timeline);
    MAP_FOR_EACH (entry, &timeline->threads) {
        timeline_end_call(timeline, entry->value, TIME_NEVER);
        for (struct thread *thread = entry->value; thread; thread = thread->earlier)
            link_retries(thread);
    }
    return timeline->has_no_memory ? error_no_memory() : NULL;
}

static int compare_windows(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

struct error *timeline_create(struct input *input, const struct span_instance *spans, size_t count,
                              struct timeline **result)
{
    CLEANUP(timeline_destroy_scoped) struct timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline)
        return error_no_memory();
    for (size_t i = 0; i < count; i++) {
        uint64_t end = spans[i].ts + MIN(spans[i].dur, TIME_NEVER - 1 - spans[i].ts) + 1;
        if (!ARRAY_PUSH(&timeline->windows, (struct interval){spans[i].ts, end}))
            return error_no_memory();
    }
    if (count)
        qsort(timeline->windows.items, count, sizeof(struct interval), compare_windows);
    const struct input_summary *summary = input_summary(input);
    const char *sources = attribute_find(summary->attributes, summary->attribute_count, "sources");
    const char *calls = attribute_find(summary->attributes, summary->attribute_count, "syscalls");
    timeline->has_all_calls =
        calls && strcmp(calls, "all") == 0 &&
        !attribute_find(summary->attributes, summary->attribute_count, "filter");
    timeline->full_at = TIME_NEVER;
    timeline->pool.size_max = SIZE_MAX; /* it counts towards the footprint */
    timeline->traces_all = trace_is_of_whole_system(summary);
    timeline->has_waits = sources && strstr(sources, "waits");
    timeline->has_switches = sources && strstr(sources, "sched");
    TRY(input_add_hooks(
        input,
        &(struct hooks){.context = timeline, .event = on_event, .gap = on_gap, .end = on_end}));
    *result = TAKE(timeline);
    return NULL;
}

void timeline_set_debug_dir(struct timeline *timeline, const char *directory)
{
    timeline->lock_names.debug_dir = directory;
}

void timeline_destroy(struct timeline *timeline)
{
    MAP_FOR_EACH (entry, &timeline->threads) {
        for (struct thread *thread = entry->value; thread; thread = thread->earlier) {
            free(thread->slices.items);
            free(thread->calls.items);
            free(thread->samples.items);
            buffer_deinit(&thread->file);
            buffer_deinit(&thread->sender);
        }
    }
    MAP_FOR_EACH (entry, &timeline->processors)
        free(((struct processor *)entry->value)->turns.items);
    MAP_FOR_EACH (entry, &timeline->locks)
        free(((struct lock *)entry->value)->releases.items);
    map_deinit(&timeline->threads);
    map_deinit_and_free(&timeline->processors);
    map_deinit_and_free(&timeline->locks);
    map_deinit_and_free(&timeline->handlers);
    stack_store_deinit(&timeline->pool);
    lock_names_deinit(&timeline->lock_names);
    arena_deinit(&timeline->arena);
    free(timeline->windows.items);
    free(timeline);
}
