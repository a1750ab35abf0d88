#include "analysis/profile/scheduling.h"

#include "base/clock.h"

const struct latency_activity *state_activity(struct latency_table *table, enum latency_kind kind,
                                              int32_t sleep)
{
    static const struct field states = {"state", KIND_ENUM, LABELS(task_state_labels)};
    const char *name = field_label(&states, sleep) ?: "unknown";
    return latency_table_activity(table, kind, name, strlen(name));
}

void scheduling_add_absence(struct latency_table *table, const struct replay_thread *thread,
                            const struct absence *absence, uint64_t ts)
{
    struct profiled_thread *profiled = thread->data;
    if (absence->start != TIME_NEVER) {
        uint32_t stack = absence->stack ?: profiled->wait_stack;
        struct latency_row *row = latency_table_add(
            table, &thread->task, state_activity(table, LATENCY_OFF_CPU, thread->sleep),
            absence->is_start_sure ? absence->start : TIME_NEVER, ts, stack);
        *profiled = (struct profiled_thread){0, stack ? NULL : row, ts, ts - absence->start};
    }
    if (absence->woken_at != TIME_NEVER)
        latency_table_add(
            table, &thread->task, latency_table_activity(table, LATENCY_WAKEUP, "latency", 7),
            absence->is_waking_sure ? absence->woken_at : TIME_NEVER, ts, absence->waker_stack);
    profiled->wait_stack = 0;
}

/* The event comes just before the switch that ends the wait, or just after it. */
void scheduling_add_wait(struct latency_table *table, const struct long_wait *wait)
{
    struct profiled_thread *profiled = wait->thread->data;
    uint32_t stack = stack_table_add(&table->stacks, wait->event->stack);
    if (wait->thread->absence.start != TIME_NEVER)
        profiled->wait_stack = stack;
    else if (profiled->bare_row && wait->start < profiled->bare_end)
        latency_table_add_stack(table, TAKE(profiled->bare_row), profiled->bare_duration, stack);
}
