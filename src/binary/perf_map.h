/* The names that JIT compilers write to /tmp/perf-PID.map: lines of "START SIZE name". */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "binary/binary_private.h"

enum {
    JIT_NAME_SIZE = 2048
};

/*
 * The maps of all processes. When they grow too large, the oldest lines are forgotten. The recorder
 * and the thread that names frames may use them at once.
 */
struct perf_maps {
    struct binary_set *set;
    pthread_mutex_t lock;
    _Atomic bool is_live; /* frames are being named as they are seen */
    struct map by_record;
    TAILQ_HEAD(, jit_function) functions; /* oldest first */
    size_t bytes;
    uint64_t clock;
};

void perf_maps_init(struct perf_maps *maps, struct binary_set *set);
void perf_maps_deinit(struct perf_maps *maps);

/*
 * Copies the name that the code at an address had at a recent time. Where the address was reused
 * at about that time, it is "old|new". False if there is none, or if finding it would take long.
 */
bool perf_maps_name_at(struct perf_maps *maps, const struct jit_record *record, uint64_t address,
                       uint64_t ts, char name[JIT_NAME_SIZE]);

/* The same for a frame whose time is no longer known. It takes as long as it must. */
bool perf_maps_name_late(struct perf_maps *maps, const struct jit_record *record, uint64_t address,
                         char name[JIT_NAME_SIZE]);
