/* Times off the CPU and wake-up latencies. */
#pragma once

#include "analysis/profile/table.h"

/* A thread's `data`. It joins a `wait` event's stack to the time off the CPU that it stands for. */
struct profiled_thread {
    uint32_t wait_stack; /* of a wait that came before the thread was back */
    /* Its latest time off the CPU, if that still lacks a stack. */
    struct latency_row *bare_row;
    uint64_t bare_end, bare_duration;
};

void scheduling_add_absence(struct latency_table *table, const struct replay_thread *thread,
                            const struct absence *absence, uint64_t ts);
void scheduling_add_wait(struct latency_table *table, const struct long_wait *wait);

/* The activity for a thread that left the CPU in this enum task_state. */
const struct latency_activity *state_activity(struct latency_table *table, enum latency_kind kind,
                                              int32_t sleep);
