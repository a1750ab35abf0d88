/* The names that JIT compilers write to /tmp/perf-PID.map: lines of "START SIZE name". */
#pragma once

#include "base/map.h"
#include "binary/binary_private.h"

/* The maps of all processes. When they grow too large, the oldest lines are forgotten. */
struct perf_maps {
    struct binary_set *set;
    struct map by_record;
    TAILQ_HEAD(, jit_function) functions; /* oldest first */
    size_t bytes;
    uint64_t clock;
};

void perf_maps_init(struct perf_maps *maps, struct binary_set *set);
void perf_maps_deinit(struct perf_maps *maps);

/* The name on the last line that covers the address, or NULL. Valid until the next call. */
const char *perf_maps_name(struct perf_maps *maps, const struct jit_record *record,
                           uint64_t address);
