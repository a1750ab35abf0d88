/* Turns readings into events: totals become differences, and what has not changed is left out. */
#pragma once

#include "base/map.h"
#include "record/sources/counters/pollers.h"
#include "record/sources/source.h"

struct series_table {
    struct session *session;
    const struct counter_catalog *catalog;
    const struct event_type **types; /* by counter id */
    struct arena arena;
    struct map series;
    struct map processes;
    uint64_t next_sweep;
    /* How much of a CPU's latest period its counters of time have taken between them. */
    struct {
        uint64_t ts;
        int32_t cpu;
        double taken;
    } cpu_time;
};

struct error *series_table_init(struct series_table *table, struct session *session,
                                const struct counter_catalog *catalog);
void series_table_deinit(struct series_table *table);

/* All in time order with the events. A process's totals start at zero, unless it ran untraced. */
void series_begin_process(struct series_table *table, const struct task *task, uint64_t ts,
                          bool starts_at_zero);
void series_end_process(struct series_table *table, int32_t pid, uint64_t ts);
bool series_knows_process(const struct series_table *table, int32_t pid);

/* A reading of /proc that comes after its process's exit is stale, and ignored. */
void series_add(struct series_table *table, const struct reading *reading);

/* For a total that the kernel reported as the process exited. */
void series_add_final(struct series_table *table, const struct reading *reading);
