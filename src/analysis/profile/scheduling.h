/* Times off the CPU and wake-up latencies, from scheduler events. */
#pragma once

#include "analysis/profile/coverage.h"
#include "analysis/profile/table.h"
#include "analysis/report/thread_times.h"

/* Zero but for `table` is the state at the start of a trace. */
struct scheduling {
    struct latency_table *table;
    enum switch_coverage coverage;
    struct map threads;
};

void scheduling_add(struct scheduling *scheduling, const struct thread_event_type *type,
                    const struct event *event);

/* The thread is traced. A command makes a system call before any life-cycle event says so. */
void scheduling_follow(struct scheduling *scheduling, const struct task *task);

/* Gives the stack of a `wait` event to the time off the CPU that it stands for. */
void scheduling_add_wait(struct scheduling *scheduling, const struct event *event,
                         uint64_t duration);

/* The activity for a thread that left the CPU for the reason in this field. */
const struct activity *state_activity(struct latency_table *table, enum latency_kind kind,
                                      const struct event *event, int field);

void scheduling_deinit(struct scheduling *scheduling);
