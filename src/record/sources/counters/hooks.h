/* The counters that kernel programs serve. */
#pragma once

#include "record/sources/counters/series.h"

struct counter_hooks {
    struct series_table *series;
    struct counters_bpf *programs;
    struct map idle_names; /* by CPU and state */
};

/* Loads and attaches what the chosen counters need, which may be nothing. */
struct error *hooks_init(struct counter_hooks *hooks, struct series_table *series);
void hooks_deinit(struct counter_hooks *hooks);
