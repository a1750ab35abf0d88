/* The threads and their slices, and the hooks that feed them. */
#include "analysis/why/timeline.h"

#include "analysis/why/frames.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/fields.h"
#include "replay/names.h"

/* With the slack of growing arrays, this stays within 512 MB. */
#define FOOTPRINT_MAX ((size_t)256 << 20)

struct timeline_thread *timeline_thread_at(const struct timeline *timeline, int32_t tid,
                                           uint64_t ts)
{
    struct timeline_thread *thread = map_get(&timeline->threads, (uint32_t)tid);
    while (thread && thread->earlier && thread->has_id_from > ts)
        thread = thread->earlier;
    return thread;
}

const struct timeline_slice *slice_at(const struct timeline_thread *thread, uint64_t ts)
{
    size_t index = FIRST_AFTER(thread->slices, ts);
    const struct timeline_slice *slice =
        index < thread->slices.count ? &thread->slices.items[index] : NULL;
    return slice && slice->time.start <= ts ? slice : NULL;
}

struct timeline_thread *slice_owner(const struct timeline_slice *slice)
{
    struct timeline_thread *owner = slice->wait ? slice->wait->owner : NULL;
    return owner && (!slice->wait->lock_file || owner->sibling == owner) ? owner : NULL;
}

const struct timeline_call *call_during(const struct timeline_thread *thread,
                                        const struct timeline_slice *slice)
{
    size_t index = FIRST_AFTER(thread->calls, slice->time.start);
    const struct timeline_call *call =
        index < thread->calls.count ? &thread->calls.items[index] : NULL;
    return call && call->time.start <= slice->time.start ? call : NULL;
}

bool timeline_keeps(struct timeline *timeline, uint64_t start)
{
    for (; timeline->next_window < timeline->windows.count; timeline->next_window++) {
        struct time_span window = timeline->windows.items[timeline->next_window];
        if (window.start > timeline->replay.now)
            break;
        timeline->keep_until = MAX(timeline->keep_until, window.end);
    }
    if (UNLIKELY(timeline->footprint + timeline->pool.arena.total > FOOTPRINT_MAX))
        timeline->full_at = MIN(timeline->full_at, timeline->replay.now);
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
                          struct task task, const struct process_name *name)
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
    struct timeline_name named = {
        task, timeline_keep_text(timeline, name->program, strlen(name->program)),
        timeline_keep_text(timeline, name->text, strlen(name->text))};
    const struct timeline_name *copy = arena_copy(&timeline->arena, &named, sizeof named);
    thread->task = copy ? &copy->task : thread->task;
    return copy && named.program && named.text;
}

struct timeline_thread *timeline_new_thread(struct timeline *timeline, struct task task)
{
    struct timeline_thread *thread = arena_allocate(&timeline->arena, sizeof *thread);
    if (!thread || !ARRAY_PUSH(&timeline->all_threads, thread))
        return NULL;
    thread->death = TIME_NEVER;
    thread->sibling = thread;
    struct process_name name = thread_name_of(&(struct replay_thread){.task = task});
    return rename_thread(timeline, thread, task, &name) ? thread : NULL;
}

static void refresh_name(struct timeline *timeline, const struct replay_thread *seen)
{
    struct process_name name = thread_name_of(seen);
    replay_require(&timeline->replay, rename_thread(timeline, seen->data, seen->task, &name));
}

struct timeline_thread *timeline_meet_thread(struct timeline *timeline, struct replay_thread *seen)
{
    struct timeline_thread *thread = seen->data;
    if (replay_require(&timeline->replay,
                       (seen->data = thread ?: timeline_new_thread(timeline, seen->task))))
        refresh_name(timeline, seen);
    return seen->data;
}

struct timeline_thread *timeline_thread_by_id(struct timeline *timeline, int32_t tid)
{
    const struct host *host = timeline->replay.step.event->host;
    struct replay_thread *seen = tid > 0 ? replay_find_thread(&timeline->replay, host, tid) : NULL;
    return seen ? timeline_thread_of(timeline, seen) : map_get(&timeline->threads, (uint32_t)tid);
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
    if (timeline->replay.coverage.slow || !timeline_keeps(timeline, interval->start))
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
    if (is_off_cpu(&slice) && interval->start < thread->wait_end)
        slice.wait = thread->wait;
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
    kept.is_by_namesakes =
        turn->thread && turn->last && !strcmp(turn->thread->task.comm, turn->last->task.comm);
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

const struct stack *timeline_keep_stack(struct timeline *timeline, const struct stack *stack)
{
    const struct stack *kept =
        stack_table_expand(&timeline->pool, stack_table_add(&timeline->pool, stack));
    replay_require(&timeline->replay, !timeline->pool.is_full);
    return kept;
}

/* One that is not traced may have had no turn on a CPU since the trace began. */
static struct timeline_thread *find_owner(struct timeline *timeline, int32_t tid)
{
    struct task task = {.tid = tid, .host = timeline->replay.step.event->host};
    struct timeline_thread *owner = timeline_thread_by_id(timeline, tid);
    if (!owner && tid > 0)
        replay_require(&timeline->replay, (owner = timeline_new_thread(timeline, task)));
    return owner;
}

/* Gives its stack to the slices of the wait that have ended; the others get it as they end. */
static void add_wait(void *context, const struct long_wait *wait)
{
    struct timeline *timeline = context;
    struct timeline_thread *thread = timeline_thread_of(timeline, wait->thread);
    if (!thread || !timeline_keeps(timeline, wait->start))
        return;
    struct timeline_wait kept = {timeline_keep_stack(timeline, wait->event->stack),
                                 find_owner(timeline, wait->owner_tid)};
    if (wait->lock_file.length)
        kept.lock_file = timeline_keep_text(timeline, wait->lock_file.data, wait->lock_file.length);
    thread->wait = (const void *)timeline_keep_text(timeline, &kept, sizeof kept);
    thread->wait_end = wait->end;
    if (timeline->replay.coverage.slow) {
        timeline_add_light_wait(timeline, wait, thread->wait);
        return;
    }
    uint64_t start = wait->thread->since;
    for (size_t i = thread->slices.count; i-- > 0;) {
        struct timeline_slice *slice = &thread->slices.items[i];
        if (slice->time.end <= wait->start || !is_off_cpu(slice))
            break;
        slice->wait = thread->wait;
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
    struct timeline_sample sample = {{ts, ts + 1},
                                     timeline_keep_stack(timeline, step->event->stack)};
    sample.is_reclaiming = stack_reclaims_memory(sample.stack);
    if (thread && sample.stack)
        TIMELINE_PUSH(timeline, &thread->samples, sample);
}

static void add_throttling(void *context, const struct throttling *throttling)
{
    struct timeline *timeline = context;
    struct timeline_thread *thread = timeline_thread_of(timeline, throttling->thread);
    if (!thread || !timeline_keeps(timeline, throttling->start))
        return;
    struct timeline_throttling kept = {{throttling->start, throttling->end}};
    if (throttling->cgroup.length)
        kept.cgroup =
            timeline_keep_text(timeline, throttling->cgroup.data, throttling->cgroup.length);
    TIMELINE_PUSH(timeline, &thread->throttlings, kept);
}

/* A thread may have done anything meanwhile. */
static void add_gap(void *context, const struct replay_gap *gap)
{
    struct timeline *timeline = context;
    timeline->goroutines.has_losses |=
        gap->loss.scope == LOSS_OF_ANY || gap->loss.scope == LOSS_OF_PROBES;
    if (gap->loss.scope != LOSS_OF_ANY)
        return;
    MAP_FOR_EACH (entry, &timeline->replay.threads) {
        struct timeline_thread *thread = ((struct replay_thread *)entry->value)->data;
        if (thread) {
            thread->last_call_end = gap->loss.until;
            thread->acts++;
            thread->sends++;
        }
    }
}

static void study(void *timeline, struct replay_type *type)
{
    struct timeline_type *studied = type->data;
    const struct value *name = &type->meaning.name;
    studied->names_locks = lock_names_want(type->type);
    if (!role_is_call(type->meaning.role))
        return;
    type->skips_event_hook = !studied->names_locks;
    struct timeline_call *blank = &studied->blank_call;
    blank->name = timeline_keep_text(timeline, name->data, name->length);
    blank->kind = type->meaning.call_kind;
    blank->is_epoll = starts_with(name->data, "epoll");
    studied->futex = futex_fields_of(type->type);
    studied->is_quiet = call_is_quiet(name->data);
    studied->timeout = integer_field(type->type, "timeout_msecs");
    if (blank->is_epoll && !strstr(name->data, "pwait2"))
        studied->timeout = integer_field(type->type, "timeout");
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct timeline *timeline = context;
    enum event_role role = step->type->meaning.role;
    if (UNLIKELY(role == ROLE_RETRANSMISSION))
        timeline_add_retransmission(timeline, step->event);
    if (role >= ROLE_GOROUTINE_WAIT && role <= ROLE_GOROUTINE_WAKEUP)
        timeline_add_goroutine_event(timeline, step);
    /* These bring a command line. */
    if (UNLIKELY(role == ROLE_EXEC || role == ROLE_ATTACH) &&
        timeline_thread_of(timeline, step->thread))
        refresh_name(timeline, step->thread);
    bool names_locks = ((const struct timeline_type *)step->type->data)->names_locks;
    return names_locks && !lock_names_add(&timeline->lock_names, step->event) ? error_no_memory()
                                                                              : NULL;
}

static struct error *finish(void *context)
{
    struct timeline *timeline = context;
    CLEANUP(map_deinit) struct map firsts = {0};
    if (timeline->replay.coverage.slow)
        timeline_unfold_stints(timeline);
    for (size_t i = 0; i < timeline->all_threads.count; i++) {
        struct timeline_thread *thread = timeline->all_threads.items[i];
        if (!link_retries(thread))
            return error_no_memory();
        if (!thread->is_traced || !thread->slices.count)
            continue;
        struct timeline_thread *first = map_get(&firsts, (uint32_t)thread->task->pid) ?: thread;
        if (!map_put(&firsts, (uint32_t)thread->task->pid, first))
            return error_no_memory();
        thread->sibling = first->sibling;
        first->sibling = thread;
        if (thread->creator && thread->task->tid == thread->task->pid) {
            thread->next_child = thread->creator->first_child;
            thread->creator->first_child = thread;
        }
    }
    timeline_index_requests(timeline);
    timeline_link_goroutines(timeline);
    return TAKE(timeline->replay.failure);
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
        /* What a worker does just before and after a request tells whether it worked for it. */
        uint64_t ts = spans[i].ts, length = MIN(spans[i].dur, TIME_NEVER / 2);
        uint64_t margin = span_is_request(&spans[i]) ? length / 16 + 2 * MILLISECOND : 0;
        struct time_span window = {ts - MIN(ts, margin),
                                   ts + MIN(length + margin, TIME_NEVER - 1 - ts) + 1};
        timeline->has_requests |= span_is_request(&spans[i]);
        if (!ARRAY_PUSH(&timeline->windows, window))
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
                                        .request = timeline_add_request,
                                        .detail = timeline_add_detail,
                                        .counted_request = timeline_add_counted_request,
                                        .stint = timeline_add_stint,
                                        .wait = add_wait,
                                        .throttling = add_throttling,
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
        free(thread->throttlings.items);
        free(thread->dealings.items);
        free(thread->goroutines.runs.items);
    }
    free(timeline->all_threads.items);
    MAP_FOR_EACH (entry, &timeline->cpus)
        free(((struct timeline_cpu *)entry->value)->turns.items);
    MAP_FOR_EACH (entry, &timeline->locks)
        free(((struct timeline_lock *)entry->value)->releases.items);
    goroutine_table_deinit(&timeline->goroutines);
    stint_table_deinit(&timeline->light);
    request_table_deinit(&timeline->requests);
    map_deinit(&timeline->threads);
    map_deinit_and_free(&timeline->cpus);
    map_deinit_and_free(&timeline->locks);
    stack_table_deinit(&timeline->pool);
    lock_names_deinit(&timeline->lock_names);
    arena_deinit(&timeline->arena);
    free(timeline->windows.items);
    free(timeline);
}
