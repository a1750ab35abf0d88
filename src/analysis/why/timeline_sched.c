/* Switches, wake-ups, waits and new threads. */
#include "analysis/why/timeline.h"
#include "analysis/why/wakers.h"
#include "base/clock.h"
#include "model/fields.h"

static int64_t number_at(const struct event *event, int field, int64_t otherwise)
{
    const struct value *value = value_at(event, field);
    return value ? value->i : otherwise;
}

/* The thread that the event acts on. */
static struct thread *object_of(struct timeline *timeline, const struct handler *handler,
                                const struct event *event)
{
    return timeline_thread(timeline, (int32_t)number_at(event, handler->tid, 0),
                           value_at(event, handler->comm));
}

static void pass_turn(struct timeline *timeline, int32_t cpu, const struct thread *previous,
                      struct thread *next)
{
    struct processor *processor =
        map_get_or_allocate(&timeline->processors, (uint32_t)cpu, sizeof *processor);
    timeline->has_no_memory |= !processor;
    if (!processor)
        return;
    struct turn turn = {{timeline->now, TIME_NEVER}, next, timeline->now >= timeline->lost_until};
    if (processor->turns.count) {
        struct turn *last = &processor->turns.items[processor->turns.count - 1];
        last->time.end = timeline->now;
        last->is_certain &= last->thread == previous;
        processor->turns.count -= !timeline_keeps(timeline, last->time.start);
        timeline->footprint -= timeline_keeps(timeline, last->time.start) ? 0 : sizeof *last;
    }
    TIMELINE_PUSH(timeline, &processor->turns, turn);
}

static void switch_out(struct timeline *timeline, struct thread *thread, int64_t state, int32_t cpu)
{
    struct slice *slice = current_slice(thread);
    if (slice->state == SLICE_UNKNOWN)
        slice->state = SLICE_RUNNING;
    else if (slice->state == SLICE_RUNNABLE || slice->state == SLICE_BLOCKED)
        slice->state = SLICE_UNKNOWN;
    thread->last_switch = timeline->now;
    enum slice_state next = state == STATE_RUNNABLE ? SLICE_RUNNABLE
                            : state == STATE_DEAD   ? SLICE_DEAD
                                                    : SLICE_BLOCKED;
    timeline_enter(timeline, thread, next, cpu)->sleep = (uint8_t)state;
}

static void switch_in(struct timeline *timeline, struct thread *thread, int32_t cpu)
{
    struct slice *slice = current_slice(thread);
    timeline->has_resumptions |= slice->state == SLICE_BLOCKED;
    /* A waker can come just before its thread leaves the CPU. */
    if ((slice->state == SLICE_BLOCKED && thread->was_woken) ||
        (slice->state == SLICE_UNKNOWN && timeline->has_wakings))
        slice->state = SLICE_RUNNABLE;
    else if (slice->state == SLICE_RUNNING)
        slice->state = SLICE_UNKNOWN;
    if (slice->cpu == CPU_UNKNOWN)
        slice->cpu = cpu;
    thread->was_woken = false;
    thread->last_switch = timeline->now;
    timeline_enter(timeline, thread, SLICE_RUNNING, cpu);
}

static void on_switch(struct timeline *timeline, const struct handler *handler,
                      const struct event *event)
{
    struct thread *previous = timeline_actor(timeline, event);
    struct thread *next = object_of(timeline, handler, event);
    timeline->has_switches = true;
    if (previous)
        switch_out(timeline, previous, number_at(event, handler->state, STATE_SLEEPING),
                   event->cpu);
    if (next)
        switch_in(timeline, next, event->cpu);
    /* Without root, a switch tells of only one of its two threads. */
    if (event->cpu != CPU_UNKNOWN && value_at(event, handler->tid) &&
        value_at(event, handler->state))
        pass_turn(timeline, event->cpu, previous, next);
}

static void on_waking(struct timeline *timeline, const struct handler *handler,
                      const struct event *event)
{
    struct thread *waker = timeline_actor(timeline, event);
    struct thread *thread = object_of(timeline, handler, event);
    timeline->has_wakings = true;
    if (!thread)
        return;
    thread->is_traced = true;
    struct slice *slice = current_slice(thread);
    enum waking waking =
        judge_waker(waker, thread, number_at(event, handler->context, CONTEXT_UNKNOWN));
    bool is_sure = waking == WOKEN_BY_THREAD ||
                   (waking == WOKEN_UNSURE && waker->call.name && waker->call.kind == CALL_FUTEX);
    if (waker && waking != WOKEN_BY_INTERRUPT)
        waker->acts++;
    if (is_sure && thread->call.name && thread->call.futex.address &&
        (timeline_keeps(timeline, slice->time.start) || timeline_keeps(timeline, timeline->now)))
        note_release(timeline, thread, waker);
    if (slice->state == SLICE_UNKNOWN && timeline->has_switches)
        slice->state = SLICE_BLOCKED;
    thread->was_woken = slice->state == SLICE_RUNNING || slice->state == SLICE_RUNNABLE;
    if (slice->state != SLICE_BLOCKED && slice->state != SLICE_LOST)
        return;
    slice->waking = is_sure ? WOKEN_BY_THREAD : waking;
    slice->waker = waking == WOKEN_BY_INTERRUPT ? NULL : waker;
    timeline_enter(timeline, thread, SLICE_RUNNABLE,
                   (int32_t)number_at(event, handler->cpu, CPU_UNKNOWN));
}

static void on_migrate(struct timeline *timeline, const struct handler *handler,
                       const struct event *event)
{
    struct thread *thread = object_of(timeline, handler, event);
    if (thread && current_slice(thread)->state == SLICE_RUNNABLE)
        timeline_enter(timeline, thread, SLICE_RUNNABLE,
                       (int32_t)number_at(event, handler->cpu, CPU_UNKNOWN));
}

static void on_fork(struct timeline *timeline, const struct handler *handler,
                    const struct event *event)
{
    struct thread *creator = timeline_actor(timeline, event);
    struct task task = event->task ? *event->task : (struct task){0};
    task.host = timeline->host;
    task.tid = (int32_t)number_at(event, handler->tid, 0);
    task.pid = (int32_t)event_integer(event, "child_pid", (uint64_t)task.tid);
    struct thread *thread = task.tid > 0 ? timeline_new_thread(timeline, task) : NULL;
    if (!thread)
        return;
    thread->creator = creator;
    thread->birth = current_slice(thread)->time.start = timeline->now;
    thread->is_traced = true;
    if (timeline->has_switches && timeline->now >= timeline->lost_until)
        current_slice(thread)->state = SLICE_RUNNABLE;
}

static void on_exit_begun(struct timeline *timeline, const struct handler *handler,
                          const struct event *event)
{
    (void)handler;
    struct thread *thread = timeline_actor(timeline, event);
    if (thread)
        thread->is_exiting = true;
}

/* Without switches, the long waits are all that is known of a thread's states. */
static void insert_wait(struct timeline *timeline, struct thread *thread, const struct event *event,
                        uint64_t since, int64_t state)
{
    uint64_t now = timeline->now;
    struct thread *waker =
        timeline_thread(timeline, (int32_t)event_integer(event, "waker_tid", 0),
                        value_at(event, string_field(event->type, "waker_comm")));
    timeline->now = MAX(since, current_slice(thread)->time.start);
    struct slice *slice =
        timeline_enter(timeline, thread, state ? SLICE_BLOCKED : SLICE_RUNNABLE, event->cpu);
    slice->sleep = (uint8_t)state;
    slice->waker = waker;
    slice->waking = waker ? WOKEN_UNSURE : WOKEN_UNSEEN;
    timeline->now = now;
    timeline_enter(timeline, thread, SLICE_UNKNOWN, CPU_UNKNOWN);
}

/* Gives the stack to the slices of a wait that ends now. Returns the first of them, or NULL. */
static struct slice *mark_wait(struct thread *thread, uint64_t since, const struct stack *stack)
{
    struct slice *first = NULL;
    for (size_t i = thread->slices.count; i-- > 0;) {
        struct slice *slice = &thread->slices.items[i];
        bool is_off = slice->state == SLICE_BLOCKED || slice->state == SLICE_RUNNABLE;
        if (slice->time.end <= since || (!is_off && i + 1 < thread->slices.count))
            break;
        if (is_off) {
            slice->stack = stack;
            first = slice;
        }
    }
    return first;
}

/* Where the call's entry was not recorded, the futex's name is all that is known of it. */
static void name_futex(struct timeline *timeline, struct thread *thread, const struct slice *first,
                       const struct value *symbol, bool is_open)
{
    bool is_unseen = !thread->call.name;
    if (is_unseen && (!first || first->time.start < thread->last_call_end))
        return;
    if (is_unseen) {
        thread->call = (struct call){{first->time.start}, "futex", .kind = CALL_FUTEX};
        thread->file.size = 0;
    }
    thread->call.symbol = stack_store_keep_text(&timeline->pool, symbol->data, symbol->length);
    if (is_unseen)
        timeline_end_call(timeline, thread, is_open ? TIME_NEVER : timeline->now);
}

static void on_wait(struct timeline *timeline, const struct handler *handler,
                    const struct event *event)
{
    struct thread *thread = timeline_actor(timeline, event);
    if (!thread)
        return;
    thread->is_traced = true;
    uint64_t since = event->ts - MIN(event_integer(event, "duration", 0), event->ts);
    int64_t state = number_at(event, handler->state, STATE_SLEEPING);
    bool is_open = event_integer(event, "open", false);
    struct slice *slice = current_slice(thread);
    if (!timeline->has_switches) {
        insert_wait(timeline, thread, event, since, state);
    } else if (slice->state == SLICE_RUNNABLE && !is_open) {
        /* The event comes as the thread resumes, also where the kernel has withheld the switch. */
        switch_in(timeline, thread, event->cpu);
    } else if (slice->state == SLICE_UNKNOWN && is_open) {
        /* It has waited all through the recording. */
        slice->state = state == STATE_RUNNABLE ? SLICE_RUNNABLE : SLICE_BLOCKED;
    }
    if (!timeline_keeps(timeline, since))
        return;
    const struct stack *stack = stack_store_keep(&timeline->pool, event->stack, false);
    timeline->has_no_memory |= timeline->pool.is_full;
    struct slice *first = mark_wait(thread, since, stack);
    /* No switch has said how a wait began that is older than the trace. */
    if (first && first == thread->slices.items && first->state == SLICE_BLOCKED)
        first->sleep = (uint8_t)state;
    const struct value *symbol = value_at(event, string_field(event->type, "futex"));
    if (symbol)
        name_futex(timeline, thread, first, symbol, is_open);
}

void timeline_study_sched(const struct event_type *type, struct handler *handler)
{
    static const struct {
        const char *name;
        __typeof__(handler->handle) handle;
        const char *tid, *comm, *state, *cpu;
    } kinds[] = {
        {"sched_switch", on_switch, "next_tid", "next_comm", "prev_state", ""},
        {"sched_waking", on_waking, "tid", "comm", "", "target_cpu"},
        {"sched_migrate_task", on_migrate, "tid", "comm", "", "dest_cpu"},
        {"sched_wakeup_new", on_migrate, "tid", "comm", "", "target_cpu"},
        {"sched_process_fork", on_fork, "child_tid", "", "", ""},
        {"sched_process_exit", on_exit_begun, "", "", "", ""},
        {"wait", on_wait, "", "", "state", ""},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(type->name, kinds[i].name) != 0)
            continue;
        handler->handle = kinds[i].handle;
        handler->tid = integer_field(type, kinds[i].tid);
        handler->comm = string_field(type, kinds[i].comm);
        handler->state = integer_field(type, kinds[i].state);
        handler->cpu = integer_field(type, kinds[i].cpu);
        handler->context = integer_field(type, "context");
    }
}
