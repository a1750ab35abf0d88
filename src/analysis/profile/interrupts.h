/* Times in hard and soft interrupt handlers, which count for the thread that they interrupted. */
#pragma once

#include "analysis/profile/table.h"

struct interrupt_type {
    enum latency_kind kind;
    bool is_entry;
    int number, name; /* indexes of fields; the second may be -1 */
    /* For an x86 vector with tracepoints of its own, such as the timer's; else the length is 0. */
    const char *vector;
    size_t vector_length;
};

/* False if it is no interrupt's entry or exit. */
bool interrupt_type_describe(const struct event_type *type, struct interrupt_type *described);

/* `open` starts empty, and is for map_deinit_and_free. */
void interrupts_add(struct map *open, struct latency_table *table,
                    const struct interrupt_type *type, const struct event *event);
