/* The threads and their slices, and the hooks that feed them. */
#include "analysis/why/timeline.h"

#include "base/clock.h"

/* With the slack of growing arrays, this stays within 512 MB. */
#define FOOTPRINT_MAX ((size_t)256 << 20)

size_t time_search(const void *items, size_t count, size_t size, uint64_t ts)
{
    return COUNT_WHILE(count, i,
                       ((const struct time_span *)((const char *)items + i * size))->end <= ts);
}

struct timeline_thread *timeline_thread_at(const struct timeline *timeline, int32_t tid,
                                           uint64_t ts)
{
    struct timeline_thread *thread = map_get(&timeline->threads, (uint32_t)tid);
    while (thread && thread->earlier && thread->has_id_from > ts)
        thread = thread->earlier;
    return thread;
}

bool timeline_keeps(struct timeline *timeline, uint64_t start)
{
    for (; timeline->next_window < timeline->windows.count; timeline->next_window++) {
        struct time_span window = timeline->windows.items[timeline->next_window];
        if (window.start > timeline->replay.now)
            break;
        timeline->keep_until = MAX(timeline->keep_until, window.end);
    }
    return start < MIN(timeline->keep_until, timeline->full_at);
}

const char *timeline_keep_text(struct timeline *timeline, const void *text, size_t length)
{
    const char *copy = stack_table_keep_text(&timeline->pool, text, length);
    replay_require(&timeline->replay, copy);
    return copy;
}

/* Earlier slices keep the name and the id that the thread had then. */
static bool rename_thread(struct timeline *timeline, struct timeline_thread *thread,
                          struct task task)
{
    if (task.host && !(task.host = stack_table_keep_host(&timeline->pool, task.host)))
        return false;
    if (!thread->task || thread->task->tid != task.tid) {
        struct timeline_thread *earlier = map_get(&timeline->threads, (uint32_t)task.tid);
        if (!map_put(&timeline->threads, (uint32_t)task.tid, thread))
            return false;
        thread->earlier = earlier != thread ? earlier : thread->earlier;
        thread->has_id_from = timeline->replay.now;
    }
    const struct task *copy = arena_copy(&timeline->arena, &task, sizeof task);
    thread->task = copy ?: thread->task;
    return copy;
}

struct timeline_thread *timeline_new_thread(struct timeline *timeline, struct task task)
{
    struct timeline_thread *thread = arena_allocate(&timeline->arena, sizeof *thread);
    if (!thread || !ARRAY_PUSH(&timeline->all_threads, thread))
        return NULL;
    thread->death = TIME_NEVER;
    return rename_thread(timeline, thread, task) ? thread : NULL;
}

struct timeline_thread *timeline_thread_of(struct timeline *timeline, struct replay_thread *seen)
{
    if (!seen)
        return NULL;
    struct timeline_thread *thread = seen->data;
    if (UNLIKELY(!thread))
        replay_require(&timeline->replay,
                       (thread = seen->data = timeline_new_thread(timeline, seen->task)));
    else if (UNLIKELY(memcmp(thread->task, &seen->task, offsetof(struct task, host)) != 0))
        replay_require(&timeline->replay, rename_thread(timeline, thread, seen->task));
    return thread;
}

static void begin_thread(void *timeline, struct replay_thread *seen)
{
    struct timeline_thread *thread = timeline_thread_of(timeline, seen);
    if (thread) {
        thread->is_traced = true;
        thread->birth = seen->birth;
    }
}

static void end_thread(void *timeline, struct replay_thread *seen)
{
    (void)timeline;
    if (seen->data && seen->has_exited)
        ((struct timeline_thread *)seen->data)->death = seen->since;
}

static bool is_off_cpu(const struct timeline_slice *slice)
{
    return slice->state == THREAD_BLOCKED || slice->state == THREAD_RUNNABLE;
}

static void add_slice(void *context, const struct state_interval *interval)
{
    struct timeline *timeline = context;
    timeline->has_resumptions |=
        interval->state == THREAD_BLOCKED && !interval->is_open && timeline->replay.has_switches;
    if (!timeline_keeps(timeline, interval->start))
        return;
    struct timeline_thread *thread = timeline_thread_of(timeline, interval->thread);
    if (!thread)
        return;
    struct timeline_slice slice = {{interval->start, interval->end},
                                   thread->task,
                                   .sleep = (int16_t)interval->thread->sleep,
                                   .state = interval->state,
                                   .is_lost = interval->is_lost,
                                   .is_open = interval->is_open,
                                   .cpu = interval->thread->cpu};
    if (is_off_cpu(&slice) && interval->start < thread->wait.end)
        slice.stack = thread->wait_stack;
    TIMELINE_PUSH(timeline, &thread->slices, slice);
}

static void add_turn(void *context, const struct cpu_turn *turn)
{
    struct timeline *timeline = context;
    if (!timeline_keeps(timeline, turn->start))
        return;
    struct timeline_cpu *cpu =
        map_get_or_allocate(&timeline->cpus, (uint32_t)turn->cpu, sizeof *cpu);
    struct timeline_turn kept = {
        {turn->start, turn->end}, timeline_thread_of(timeline, turn->thread), turn->is_certain};
    if (replay_require(&timeline->replay, cpu))
        TIMELINE_PUSH(timeline, &cpu->turns, kept);
}

/* The wait that ended at this time, if it was kept. */
static struct timeline_slice *wait_ending_at(const struct timeline_thread *thread, uint64_t ts)
{
    size_t count = thread->slices.count;
    while (count && thread->slices.items[count - 1].time.end > ts)
        count--;
    struct timeline_slice *slice = count ? &thread->slices.items[count - 1] : NULL;
    return slice && slice->time.end == ts && slice->state == THREAD_BLOCKED ? slice : NULL;
}

static void add_wakeup(void *context, const struct wakeup *wakeup)
{
    struct timeline *timeline = context;
    struct timeline_thread *thread = timeline_thread_of(timeline, wakeup->thread);
    if (!thread)
        return;
    struct timeline_slice *slice = wait_ending_at(thread, wakeup->ts);
    bool is_kept = slice || wakeup->cause == WOKEN_AT_BIRTH || timeline_keeps(timeline, wakeup->ts);
    struct timeline_thread *waker = is_kept         ? timeline_thread_of(timeline, wakeup->waker)
                                    : wakeup->waker ? wakeup->waker->data
                                                    : NULL;
    if (wakeup->cause == WOKEN_AT_BIRTH)
        thread->creator = waker;
    else if (waker && wakeup->cause != WOKEN_BY_PACKET) /* the call that sent a packet counts */
        waker->acts++;
    if (is_kept && waker && wakeup->cause == WOKEN_BY_THREAD && thread->call.name &&
        thread->call.futex.address && timeline->replay.has_switches)
        timeline_note_release(timeline, thread, waker, wakeup->ts);
    if (slice) {
        slice->waker = waker;
        slice->waking = wakeup->cause;
    }
}

static const struct stack *keep_stack(struct timeline *timeline, const struct stack *stack)
{
    const struct stack *kept =
        stack_table_expand(&timeline->pool, stack_table_add(&timeline->pool, stack));
    replay_require(&timeline->replay, !timeline->pool.is_full);
    return kept;
}

/* Gives its stack to the slices of the wait that have ended; the others get it as they end. */
static void add_wait(void *context, const struct long_wait *wait)
{
    struct timeline *timeline = context;
    struct timeline_thread *thread = timeline_thread_of(timeline, wait->thread);
    if (!thread || !timeline_keeps(timeline, wait->start))
        return;
    thread->wait = (struct time_span){wait->start, wait->end};
    thread->wait_stack = keep_stack(timeline, wait->event->stack);
    uint64_t start = wait->thread->since;
    for (size_t i = thread->slices.count; i-- > 0;) {
        struct timeline_slice *slice = &thread->slices.items[i];
        if (slice->time.end <= wait->start || !is_off_cpu(slice))
            break;
        slice->stack = thread->wait_stack;
        start = slice->time.start;
    }
    timeline_name_futex(timeline, thread, wait, start);
}

static void add_sample(void *context, const struct replay_step *step)
{
    struct timeline *timeline = context;
    uint64_t ts = timeline->replay.now;
    if (!timeline_keeps(timeline, ts))
        return;
    struct timeline_thread *thread = timeline_thread_of(timeline, step->thread);
    struct timeline_sample sample = {{ts, ts + 1}, keep_stack(timeline, step->event->stack)};
    if (thread && sample.stack)
        TIMELINE_PUSH(timeline, &thread->samples, sample);
}

/* A thread may have done anything meanwhile. */
static void add_gap(void *context, const struct replay_gap *gap)
{
    struct timeline *timeline = context;
    if (gap->loss.scope != LOSS_OF_ANY)
        return;
    MAP_FOR_EACH (entry, &timeline->replay.threads) {
        struct timeline_thread *thread = ((struct replay_thread *)entry->value)->data;
        if (thread) {
            thread->last_call_end = gap->loss.until;
            thread->acts++;
        }
    }
}

static void study(void *timeline, struct replay_type *type)
{
    struct timeline_type *studied = type->data;
    const struct value *name = &type->meaning.name;
    studied->names_locks = lock_names_want(type->type);
    if (role_is_call(type->meaning.role))
        *studied = (struct timeline_type){timeline_keep_text(timeline, name->data, name->length),
                                          futex_fields_of(type->type),
                                          .is_quiet = call_is_quiet(name->data)};
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct timeline *timeline = context;
    if (UNLIKELY(timeline->footprint + timeline->pool.arena.total > FOOTPRINT_MAX))
        timeline->full_at = MIN(timeline->full_at, timeline->replay.now);
    bool names_locks = ((const struct timeline_type *)step->type->data)->names_locks;
    return names_locks && !lock_names_add(&timeline->lock_names, step->event) ? error_no_memory()
                                                                              : NULL;
}

static struct error *finish(void *context)
{
    struct timeline *timeline = context;
    for (size_t i = 0; i < timeline->all_threads.count; i++)
        link_retries(timeline->all_threads.items[i]);
    return NULL;
}

static int compare_windows(const void *left, const void *right)
{
    const struct time_span *a = left, *b = right;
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
        if (!ARRAY_PUSH(&timeline->windows, (struct time_span){spans[i].ts, end}))
            return error_no_memory();
    }
    if (count)
        qsort(timeline->windows.items, count, sizeof(struct time_span), compare_windows);
    timeline->full_at = TIME_NEVER;
    timeline->replay = (struct replay){{.type = study,
                                        .thread_begin = begin_thread,
                                        .thread_end = end_thread,
                                        .state = add_slice,
                                        .turn = add_turn,
                                        .wakeup = add_wakeup,
                                        .call_begin = timeline_begin_call,
                                        .call = timeline_end_call,
                                        .sample = add_sample,
                                        .wait = add_wait,
                                        .gap = add_gap,
                                        .event = add_event,
                                        .end = finish},
                                       timeline,
                                       .type_size = sizeof(struct timeline_type)};
    TRY(replay_attach(&timeline->replay, input));
    timeline->has_waits = coverage_lists(&timeline->replay.coverage, "waits");
    *result = TAKE(timeline);
    return NULL;
}

void timeline_set_debug_dir(struct timeline *timeline, const char *directory)
{
    timeline->lock_names.debug_dir = directory;
}

void timeline_destroy(struct timeline *timeline)
{
    replay_deinit(&timeline->replay);
    for (size_t i = 0; i < timeline->all_threads.count; i++) {
        struct timeline_thread *thread = timeline->all_threads.items[i];
        free(thread->slices.items);
        free(thread->calls.items);
        free(thread->samples.items);
    }
    free(timeline->all_threads.items);
    MAP_FOR_EACH (entry, &timeline->cpus)
        free(((struct timeline_cpu *)entry->value)->turns.items);
    MAP_FOR_EACH (entry, &timeline->locks)
        free(((struct timeline_lock *)entry->value)->releases.items);
    map_deinit(&timeline->threads);
    map_deinit_and_free(&timeline->cpus);
    map_deinit_and_free(&timeline->locks);
    stack_table_deinit(&timeline->pool);
    lock_names_deinit(&timeline->lock_names);
    arena_deinit(&timeline->arena);
    free(timeline->windows.items);
    free(timeline);
}
