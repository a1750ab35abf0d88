/* What threads do: their states, their system calls, their samples and waits. */
#include "analysis/flame/stack_profile.h"
#include "base/escape.h"
#include "model/call_errors.h"
#include "model/fields.h"
#include "output/events/text_values.h"
#include "output/view/collector.h"

/* How a system call ended, if not with an error number. */
enum {
    OUTCOME_SUCCESS = 0,
    OUTCOME_UNFINISHED = CALL_ERROR_MAX + 1,
    OUTCOME_NO_EXIT,
    OUTCOME_NO_ENTRY,
};

static struct view_thread *start_thread(struct collector *collector, const struct task *task)
{
    struct view_thread *thread = arena_allocate(&collector->arena, sizeof *thread);
    if (!thread || !ARRAY_PUSH(&collector->threads, thread) ||
        !map_put(&collector->threads_by_id, (uint32_t)task->tid, thread)) {
        collector->chart.failed = true;
        return NULL;
    }
    thread->track = chart_add_track(&collector->chart, TRACK_THREAD, task->pid, task->tid, 0);
    thread->task = *task;
    thread->cpu = CPU_UNKNOWN;
    return thread;
}

struct view_thread *activity_find(struct collector *collector, const struct task *task)
{
    struct view_thread *thread = map_get(&collector->threads_by_id, (uint32_t)task->tid);
    if (UNLIKELY(!thread))
        return start_thread(collector, task);
    if (LIKELY(task->comm[0]))
        thread->task = *task;
    return thread;
}

static struct view_thread *find_known(const struct collector *collector, int64_t tid)
{
    return map_get(&collector->threads_by_id, (uint64_t)tid);
}

/* For an event that only a thread on a CPU causes. */
static struct view_thread *find_running(struct collector *collector, const struct event *event)
{
    if (!event->task || event->task->tid <= 0)
        return NULL;
    struct view_thread *thread = activity_find(collector, event->task);
    thread_times_saw_running(&collector->times, event);
    if (thread && event->cpu != CPU_UNKNOWN)
        thread->cpu = event->cpu;
    return thread;
}

static void add_stretch(void *context, const struct thread *timed, uint64_t until,
                        enum thread_state spent)
{
    struct collector *collector = context;
    struct chart *chart = &collector->chart;
    struct view_thread *thread = find_known(collector, timed->task.tid);
    if (!thread && !(thread = start_thread(collector, &timed->task)))
        return;
    struct item *item = chart_add(chart, thread->track, LANE_STATES, collector->state_names[spent],
                                  timed->since, until);
    bool is_on_cpu = spent == THREAD_RUNNING && thread->cpu != CPU_UNKNOWN;
    if (item && is_on_cpu) {
        PUT_LITERAL(&collector->text, "\ncpu\t");
        put_signed(&collector->text, host_local_cpu(thread->task.host, thread->cpu));
    } else if (item && spent == THREAD_RUNNABLE && thread->preempter.tid) {
        PUT_LITERAL(&collector->text, "\npreempted by\t");
        text_put_task(&collector->text, &thread->preempter);
    }
    collector_describe(collector, item, NULL);
    if (is_on_cpu && thread->track)
        chart_add(chart, collector_cpu_track(collector, thread->task.host, thread->cpu), LANE_RUNS,
                  thread->track->number, timed->since, until);
}

static uint32_t call_name(struct collector *collector, const struct view_type *type, int outcome)
{
    uint64_t key = type->call.name_hash + (uint64_t)outcome;
    uint32_t *name = map_get_or_allocate(&collector->call_names, key, sizeof *name);
    collector->chart.failed |= !name;
    if (!name || *name)
        return name ? *name : 0;
    struct buffer *text = &collector->text;
    escape_terminal_text(text, type->call.name);
    if (outcome == OUTCOME_UNFINISHED)
        PUT_LITERAL(text, "\nuntimed\tit had not returned when the thread or the trace ended");
    else if (outcome == OUTCOME_NO_EXIT)
        PUT_LITERAL(text, "\nuntimed\tits return is not known, as events are missing");
    else if (outcome == OUTCOME_NO_ENTRY)
        PUT_LITERAL(text, "\nuncounted\tonly its return is known");
    else if (outcome && call_error_describe(outcome).name)
        buffer_printf(text, "\nerror\t%s", call_error_describe(outcome).name);
    else if (outcome)
        buffer_printf(text, "\nerror\t%d", outcome);
    return *name = chart_name(&collector->chart, text);
}

/* Returns the item, if it stands alone. Its details are then in `collector->text`. */
static struct item *end_call(struct collector *collector, struct view_thread *thread, int outcome,
                             uint64_t end)
{
    uint32_t name = call_name(collector, thread->call_type, outcome);
    struct item *item =
        chart_add(&collector->chart, thread->track, LANE_CALLS, name, thread->call_start, end);
    thread->call_type = NULL;
    if (item) {
        item->stack = thread->call_stack;
        buffer_append(&collector->text, thread->call_detail.data, thread->call_detail.size);
    }
    return item;
}

/* For a call whose exit will not come. It lasts until `end` only if no event can be missing. */
static void abandon_call(struct collector *collector, struct view_thread *thread, uint64_t end)
{
    if (!thread || !thread->call_type)
        return;
    const struct call *call = map_get(&collector->calls.threads, (uint32_t)thread->task.tid);
    struct item *item = end && call && call->is_open && call->note == thread
                            ? end_call(collector, thread, OUTCOME_UNFINISHED, end)
                            : end_call(collector, thread, OUTCOME_NO_EXIT, thread->call_start);
    collector_describe(collector, item, NULL);
}

static bool is_on_network(const struct event *event)
{
    const struct event_file *file = event->file_count ? event->files : NULL;
    return file && file->length > 3 &&
           (memcmp(file->name, "tcp", 3) == 0 || memcmp(file->name, "udp", 3) == 0);
}

static void add_entry(struct collector *collector, struct view_type *type,
                      const struct event *event)
{
    struct view_thread *thread = find_running(collector, event);
    if (!thread)
        return;
    abandon_call(collector, thread, 0);
    struct call *call = calls_enter(&collector->calls, &type->call, event);
    if (call)
        call->note = thread;
    thread->call_type = type;
    thread->call_start = event->ts;
    thread->call_stack = event->stack ? stack_tree_add(&collector->stacks, event->stack) : 0;
    thread->call_is_on_network = is_on_network(event);
    thread->call_detail.size = 0;
    collector_put_fields(&thread->call_detail, type, event);
    collector->chart.failed |= !call || thread->call_detail.failed;
}

static void add_exit(struct collector *collector, struct view_type *type, const struct event *event)
{
    if (!event->task || event->task->tid <= 0)
        return;
    const struct call *call = calls_exit(&collector->calls, &type->call, event);
    /* After exec, the thread that returns has another id than the one that entered. */
    struct view_thread *thread =
        call ? (struct view_thread *)call->note : activity_find(collector, event->task);
    struct item *item = NULL;
    if (call && thread->call_type) {
        const struct value *result = value_at(event, type->call.field);
        int outcome = result && call_failed(result->i) ? (int)-result->i : OUTCOME_SUCCESS;
        item = end_call(collector, thread, outcome, event->ts);
    } else if (thread) {
        abandon_call(collector, thread, 0);
        item = chart_add(&collector->chart, thread->track, LANE_CALLS,
                         call_name(collector, type, OUTCOME_NO_ENTRY), event->ts, event->ts);
    }
    if (item) {
        collector_put_fields(&collector->text, type, event);
        collector_describe(collector, item, event);
    }
}

static void add_sample(struct collector *collector, struct view_type *type,
                       const struct event *event)
{
    (void)type;
    find_running(collector, event);
    chart_add(&collector->chart, collector_own_track(collector, event), LANE_SAMPLES,
              stack_tree_add(&collector->stacks, event->stack), event->ts, event->ts);
}

static void add_wait(struct collector *collector, struct view_type *type, const struct event *event)
{
    const struct value *duration = value_at(event, type->value);
    if (!duration)
        return;
    struct item *item = chart_add(&collector->chart, collector_own_track(collector, event),
                                  LANE_WAITS, stack_tree_add(&collector->stacks, event->stack),
                                  event->ts - duration->u, event->ts);
    if (item) {
        collector_put_fields(&collector->text, type, event);
        collector_describe(collector, item, NULL);
    }
}

/* In an interrupt, the event's thread is only the one that happened to be on the CPU. */
static void add_wake(struct collector *collector, const struct view_type *type,
                     const struct event *event, const struct view_thread *woken)
{
    const struct value *value = value_at(event, type->more);
    const char *context = value ? field_label(&event->type->fields[type->more], value->i) : NULL;
    bool has_task = event->task && event->task->tid > 0;
    const struct view_thread *waker = has_task ? find_known(collector, event->task->tid) : NULL;
    /* A socket's peer on this machine is woken by a soft interrupt inside the sender's call. */
    bool is_sending = waker && waker->call_type && waker->call_is_on_network;
    bool in_interrupt = context && strcmp(context, "thread") != 0 &&
                        !(strcmp(context, "softirq") == 0 && is_sending);
    bool by_thread = has_task && !in_interrupt && (context || type->more < 0);
    waker = by_thread ? waker : NULL;
    struct item *item =
        chart_add(&collector->chart, woken->track, LANE_WAKES,
                  waker && waker->track ? waker->track->number : 0, event->ts, event->ts);
    if (item && by_thread)
        text_put_task(&collector->text, event->task);
    else if (item && in_interrupt)
        PUT_LITERAL(&collector->text, "an interrupt");
    collector_describe(collector, item, event);
}

static void note_switch(struct view_thread *previous, const struct view_type *type,
                        const struct event *event)
{
    const struct value *state = value_at(event, type->thread.detail);
    const struct value *tid = value_at(event, type->thread.tid);
    const struct value *comm = value_at(event, type->text);
    previous->preempter = (struct task){0};
    if (!state || state->i || !tid)
        return;
    previous->preempter.host = event->host;
    previous->preempter.pid = previous->preempter.tid = (int32_t)tid->i;
    if (comm && comm->length)
        memcpy(previous->preempter.comm, comm->data, MIN(comm->length, COMM_SIZE - 1));
}

static bool has_own_track(const struct view_thread *thread)
{
    return thread->track && thread->track->kind == TRACK_THREAD;
}

static void end_thread(struct collector *collector, struct view_thread *thread, uint64_t ts)
{
    abandon_call(collector, thread, ts);
    if (has_own_track(thread))
        thread->track->ended = chart_time(&collector->chart, ts);
}

static void add_scheduling(struct collector *collector, struct view_type *type,
                           const struct event *event)
{
    enum thread_change change = type->thread.change;
    const struct value *tid = value_at(event, type->thread.tid);
    struct view_thread *own = event->task ? find_known(collector, event->task->tid) : NULL;
    if (own && (change == CHANGE_SWITCH || change == CHANGE_EXEC || change == CHANGE_EXIT)) {
        activity_find(collector, event->task);
        own->cpu = event->cpu;
    }
    if (change == CHANGE_EXIT && own)
        end_thread(collector, own, event->ts);
    if (change == CHANGE_EXEC && own && has_own_track(own)) /* it may take a dead leader's id */
        own->track->ended = 0;
    if (change == CHANGE_FORK && tid) /* the id may have had an earlier thread */
        map_remove(&collector->threads_by_id, (uint64_t)tid->i);
    collector->has_switches |= change == CHANGE_SWITCH;
    thread_times_add(&collector->times, &type->thread, event);
    if (type->call.role != CALL_UNRELATED)
        collector->chart.failed |= !calls_observe(&collector->calls, &type->call, event);

    struct view_thread *other = tid ? find_known(collector, tid->i) : NULL;
    const struct thread *timed = tid ? map_get(&collector->times.living, (uint64_t)tid->i) : NULL;
    if (!other && timed)
        other = start_thread(collector, &timed->task);
    if (change == CHANGE_SWITCH && own)
        note_switch(own, type, event);
    if (change == CHANGE_SWITCH && other)
        other->cpu = event->cpu;
    else if ((change == CHANGE_WAKE || change == CHANGE_FORK) && other)
        add_wake(collector, type, event, other);
    else if (change == CHANGE_RENAME && other && timed)
        other->task = timed->task;
    else if (change == CHANGE_EXEC ||
             (change == CHANGE_EXIT && own && own->task.tid == own->task.pid))
        annotations_add_mark(collector, type, event);
}

bool activity_choose(struct collector *collector, struct view_type *described,
                     const struct event_type *type)
{
    if (described->call.role == CALL_ENTRY || described->call.role == CALL_EXIT) {
        described->handle = described->call.role == CALL_ENTRY ? add_entry : add_exit;
    } else if (described->thread.change != CHANGE_NONE) {
        escape_terminal_text(&collector->text, type->name);
        described->name = chart_name(&collector->chart, &collector->text);
        described->text = string_field(type, "next_comm");
        described->more = integer_field(type, "context");
        if (described->more >= 0 && type->fields[described->more].kind != KIND_ENUM)
            described->more = -1;
        described->handle = add_scheduling;
    } else if (strcmp(type->name, EVENT_SAMPLE) == 0) {
        described->handle = add_sample;
    } else if (strcmp(type->name, EVENT_WAIT) == 0) {
        described->value = integer_field(type, "duration");
        described->handle = add_wait;
    }
    return described->handle != NULL;
}

void activity_init(struct collector *collector)
{
    static const char *const names[] = {"running", "runnable", "blocked", "unknown"};
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        buffer_append_text(&collector->text, names[state]);
        collector->state_names[state] = chart_name(&collector->chart, &collector->text);
    }
    collector->times.on_stretch = add_stretch;
    collector->times.context = collector;
}

void activity_finish(struct collector *collector)
{
    struct chart *chart = &collector->chart;
    thread_times_finish(&collector->times, collector->latest, collector->has_switches);
    for (size_t i = 0; i < collector->threads.count; i++) {
        struct view_thread *thread = collector->threads.items[i];
        const struct host *host = thread->task.host;
        abandon_call(collector, thread, MIN(collector->latest, host ? host->end : UINT64_MAX));
        if (!has_own_track(thread))
            continue;
        if (host) {
            escape_terminal_text(&collector->text, host->name);
            put_char(&collector->text, ':');
        }
        escape_terminal_text(&collector->text, thread->task.comm);
        thread->track->name = chart_name(chart, &collector->text);
        thread->track->pid = thread->task.pid;
    }
    /* Without the scheduler's events, a thread only seemed to run all the time. */
    for (size_t i = 0; !collector->has_switches && i < chart->tracks.count; i++) {
        struct lane *lanes = chart->tracks.items[i]->lanes;
        lanes[LANE_STATES].items.count = lanes[LANE_RUNS].items.count = 0;
    }
}

void activity_deinit(struct collector *collector)
{
    for (size_t i = 0; i < collector->threads.count; i++)
        buffer_deinit(&collector->threads.items[i]->call_detail);
    free(collector->threads.items);
    map_deinit(&collector->threads_by_id);
    map_deinit_and_free(&collector->call_names);
    thread_times_deinit(&collector->times);
    calls_deinit(&collector->calls);
}
