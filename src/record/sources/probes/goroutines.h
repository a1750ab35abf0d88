/* The probes that --goroutines stands for, and the events that their hits become. */
#pragma once

#include "base/map.h"
#include "probe/program/set.h"
#include "record/sources/common/kernel.h"
#include "record/sources/source.h"

/* Appends specs for each Go program among the targets. They live in the arena. */
struct error *goroutines_add_specs(const struct binary_search *search, struct arena *arena,
                                   struct text_list *specs);

/* A set's `goroutine_use`. */
unsigned goroutine_use_of_spec(const char *spec);

/* The caller sets `session`, and zeroes the rest. */
struct goroutine_tracker {
    struct session *session;
    struct map processes;
    size_t goroutine_count;
    struct map stacks; /* of parked goroutines, by their hash */
    struct arena stack_arena;
    uint64_t trusted_from; /* the end of the last loss */
    bool told_of_room;
};

void goroutines_deinit(struct goroutine_tracker *tracker);

/* `values` are the fields of the site's event. */
void goroutines_on_hit(struct goroutine_tracker *tracker, const struct probe_site *site,
                       const struct kernel_record *record, const struct value *values);
void goroutines_process_changed(struct goroutine_tracker *tracker,
                                const struct process_change *change);

/* Emits the waits that have not ended. */
void goroutines_emit_open(struct goroutine_tracker *tracker, uint64_t ts);
