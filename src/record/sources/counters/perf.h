/* Counters of the perf_event interface. */
#pragma once

#include "record/sources/counters/catalog.h"
#include "record/sources/counters/scan.h"

/* Each kind of core has a PMU of its own. */
#define PMUS_MAX 4

/* How to ask one kind of core for an event. */
struct perf_variant {
    uint32_t type;
    uint64_t config;
    const struct cpu_set *cpus; /* NULL for all */
};

struct perf_event {
    struct perf_variant variants[PMUS_MAX];
    size_t count;
    bool needs_kernel; /* it happens only there, so a count of user mode would always be zero */
};

void add_perf_counter(struct counter_catalog *catalog, struct counter model,
                      const struct perf_event *event);
