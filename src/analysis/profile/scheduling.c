#include "analysis/profile/scheduling.h"

#include "base/clock.h"
#include "model/fields.h"
#include "model/task_state.h"

struct scheduled_thread {
    struct task task;
    uint64_t left_at;  /* TIME_NEVER unless it is off the CPU */
    uint64_t woken_at; /* or TIME_NEVER */
    bool is_blocked;
    const struct activity *state;
    const struct stack *stack, *waker_stack;
    /* Its latest time off the CPU, if that still lacks a stack. */
    struct latency_row *bare_row;
    uint64_t bare_end, bare_duration;
};

const struct activity *state_activity(struct latency_table *table, enum latency_kind kind,
                                      const struct event *event, int field)
{
    const struct value *state = value_at(event, field);
    const struct field *labelled = state ? &event->type->fields[field] : NULL;
    const char *name =
        state && labelled->kind == KIND_ENUM ? field_label(labelled, state->i) : NULL;
    name = name ? name : "unknown";
    return latency_table_activity(table, kind, name, strlen(name));
}

static struct scheduled_thread *find(const struct scheduling *scheduling, const struct value *tid)
{
    return tid ? map_get(&scheduling->threads, (uint32_t)tid->i) : NULL;
}

static struct scheduled_thread *start(struct scheduling *scheduling, const struct task *task)
{
    if (task->tid <= 0)
        return NULL;
    struct scheduled_thread *thread =
        map_get_or_allocate(&scheduling->threads, (uint32_t)task->tid, sizeof *thread);
    if (thread)
        *thread = (struct scheduled_thread){*task, TIME_NEVER, TIME_NEVER};
    else
        scheduling->table->failed = true;
    return thread;
}

void scheduling_follow(struct scheduling *scheduling, const struct task *task)
{
    if (!map_get(&scheduling->threads, (uint32_t)task->tid))
        start(scheduling, task);
}

static void forget(struct scheduling *scheduling, int64_t tid)
{
    free(map_remove(&scheduling->threads, (uint32_t)tid));
}

static void switch_out(struct scheduling *scheduling, const struct event *event, int state_field)
{
    const struct value *state = value_at(event, state_field);
    if (state && state->i == STATE_DEAD)
        return forget(scheduling, event->task->tid);
    struct scheduled_thread *thread = map_get(&scheduling->threads, (uint32_t)event->task->tid);
    if (!thread &&
        (scheduling->coverage != SWITCHES_OF_ALL || !(thread = start(scheduling, event->task))))
        return;
    struct latency_table *table = scheduling->table;
    *thread = (struct scheduled_thread){
        .task = *event->task,
        .left_at = event->ts,
        /* A wake-up that came while it ran may have been for this sleep, or for none. */
        .woken_at = TIME_NEVER,
        .is_blocked = !state || state->i != STATE_RUNNABLE,
        .state = state_activity(table, LATENCY_OFF_CPU, event, state_field),
        .stack = stack_store_keep(&table->stacks, event->stack, false),
    };
}

static void switch_in(struct latency_table *table, struct scheduled_thread *thread, uint64_t ts)
{
    if (thread->left_at != TIME_NEVER) {
        struct latency_row *row = latency_table_add_between(table, &thread->task, thread->state,
                                                            thread->left_at, ts, thread->stack);
        thread->bare_row = thread->stack ? NULL : row;
        thread->bare_end = ts;
        thread->bare_duration = ts - thread->left_at;
    }
    if (thread->woken_at != TIME_NEVER) {
        const struct activity *wakeup = latency_table_activity(table, LATENCY_WAKEUP, "latency", 7);
        latency_table_add_between(table, &thread->task, wakeup, thread->woken_at, ts,
                                  thread->waker_stack);
    }
    thread->left_at = thread->woken_at = TIME_NEVER;
    thread->is_blocked = false;
}

static void wake(struct latency_table *table, struct scheduled_thread *thread,
                 const struct event *event)
{
    if (!thread || !thread->is_blocked)
        return;
    thread->is_blocked = false;
    thread->woken_at = event->ts;
    thread->waker_stack = stack_store_keep(&table->stacks, event->stack, false);
}

static void fork_thread(struct scheduling *scheduling, const struct thread_event_type *type,
                        const struct event *event)
{
    const struct value *tid = value_at(event, type->tid);
    const struct value *pid = value_at(event, type->detail);
    const struct value *comm = value_at(event, type->comm);
    if (!tid)
        return;
    struct task child = {pid ? (int32_t)pid->i : -1, (int32_t)tid->i, .host = event->host};
    if (comm && comm->length)
        memcpy(child.comm, comm->data, MIN(comm->length, COMM_SIZE - 1));
    latency_table_retire(scheduling->table, child.tid);
    struct scheduled_thread *thread = start(scheduling, &child);
    if (thread)
        thread->is_blocked = true;
}

static void attach(struct scheduling *scheduling, const struct event *event, int state_field)
{
    if (map_get(&scheduling->threads, (uint32_t)event->task->tid))
        return;
    const struct value *state = value_at(event, state_field);
    struct scheduled_thread *thread = start(scheduling, event->task);
    if (thread)
        thread->is_blocked = state && state->i != STATE_RUNNABLE;
}

void scheduling_add(struct scheduling *scheduling, const struct thread_event_type *type,
                    const struct event *event)
{
    const struct value *tid = value_at(event, type->tid);
    if (type->change == CHANGE_SWITCH) {
        if (event->task)
            switch_out(scheduling, event, type->detail);
        struct scheduled_thread *next = find(scheduling, tid);
        if (next)
            switch_in(scheduling->table, next, event->ts);
    } else if (type->change == CHANGE_WAKE) {
        wake(scheduling->table, find(scheduling, tid), event);
    } else if (type->change == CHANGE_FORK) {
        fork_thread(scheduling, type, event);
    } else if (type->change == CHANGE_ATTACH && event->task) {
        attach(scheduling, event, type->detail);
    } else if (type->change == CHANGE_EXEC && event->task) {
        if (tid)
            forget(scheduling, tid->i);
        start(scheduling, event->task);
    } else if (type->change == CHANGE_EXIT && event->task) {
        forget(scheduling, event->task->tid);
    }
}

/* The event comes just before the switch that ends the wait, or just after it. */
void scheduling_add_wait(struct scheduling *scheduling, const struct event *event,
                         uint64_t duration)
{
    struct scheduled_thread *thread = map_get(&scheduling->threads, (uint32_t)event->task->tid);
    if (!thread)
        return;
    struct latency_table *table = scheduling->table;
    const struct stack *stack = stack_store_keep(&table->stacks, event->stack, false);
    if (thread->left_at != TIME_NEVER && !thread->stack)
        thread->stack = stack;
    else if (thread->bare_row && event->ts - MIN(duration, event->ts) < thread->bare_end)
        latency_table_add_stack(table, TAKE(thread->bare_row), thread->bare_duration, stack);
}

void scheduling_deinit(struct scheduling *scheduling)
{
    map_deinit_and_free(&scheduling->threads);
}
