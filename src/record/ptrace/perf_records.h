/* Turns the records of a perf event into those that the kernel programs make. */
#pragma once

#include <linux/perf_event.h>

#include "record/ptrace/user_ring.h"

/* Asks for the layout that perf_translate reads. `stack_size` is 0 for no samples. */
void perf_choose_layout(struct perf_event_attr *attributes, uint32_t stack_size);

/* Returns the record's time. `clock_offset` is that of the recorder's time namespace. */
uint64_t perf_translate(struct user_ring *ring, const struct perf_event_header *header,
                        int64_t clock_offset);
