/* The calls that the targets' threads were already in when a live trace attached. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "record/sources/common/rootless.h"

/* Set the first four members; the rest start as zero. */
struct earlier_calls {
    struct session *session;
    struct rootless_wishes wishes;
    kernel_handler *emit;
    void *context;

    struct stream stream;
    bool has_stream;
    struct map by_tid; /* those that are yet to be emitted */
    uint64_t read_at;
};

/* Reads the calls of the process's threads. They are emitted once all before now has been. */
struct error *earlier_calls_read(struct earlier_calls *calls, int32_t pid);

/* For each call's record that the kernel programs make. */
static inline void earlier_calls_notice(struct earlier_calls *calls, uint32_t tid)
{
    if (UNLIKELY(calls->by_tid.count))
        free(map_remove(&calls->by_tid, tid));
}

void earlier_calls_deinit(struct earlier_calls *calls);
