/* Turns the records of a perf event into those that the kernel programs make. */
#pragma once

#include <linux/perf_event.h>

#include "record/ptrace/timed_processes.h"
#include "record/ptrace/user_ring.h"

/* Asks for the layout that perf_translate reads. `stack_size` is 0 for no samples. */
void perf_choose_layout(struct perf_event_attr *attributes, uint32_t stack_size);

/* For the threads that one buffer has lately had records of: the event whose records count. */
struct perf_witnesses {
    struct perf_witness {
        int32_t tid;
        uint64_t event;
        uint64_t time;
    } by_tid[256];
};

/* Whether the record comes from a second event on a thread, and so repeats those of the first. */
bool perf_is_twin(struct perf_witnesses *witnesses, const struct perf_event_header *header);

/* Returns the record's time. `clock_offset` is that of the recorder's time namespace. */
uint64_t perf_translate(struct user_ring *ring, const struct perf_event_header *header,
                        int64_t clock_offset, const struct timed_processes *timed);
