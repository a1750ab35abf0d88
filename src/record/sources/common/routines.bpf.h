/*
 * Functions for emitted programs to call: see routines.h. A source's kernel program includes this,
 * may define more with ROUTINE, and ends with the list of those that it wants:
 *
 *     ROUTINES(COMMON_ROUTINES NAMED(weft_mine))
 */
#pragma once

#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"

/* The compiler must keep to its signature, and the verifier checks it anew for each call. */
#define ROUTINE __noinline __attribute__((visibility("hidden")))

#define NAMED(routine) "call " #routine "\n"
#define ROUTINES(list)                                                                             \
    SEC("weft_routines") int weft_emitted(void *context)                                           \
    {                                                                                              \
        __asm__ volatile(list);                                                                    \
        return 0;                                                                                  \
    }

#define COMMON_ROUTINES                                                                            \
    NAMED(weft_pid)                                                                                \
    NAMED(weft_tid)                                                                                \
    NAMED(weft_traced)                                                                             \
    NAMED(weft_begin)                                                                              \
    NAMED(weft_reserve) NAMED(weft_head) NAMED(weft_stack) NAMED(weft_commit) NAMED(weft_abandon)

ROUTINE __u64 weft_pid(void)
{
    return task_pid(current_task());
}

ROUTINE __u64 weft_tid(void)
{
    return task_tid(current_task());
}

/* Whether the current task is. */
ROUTINE __u64 weft_traced(void)
{
    return is_traced(task_pid(current_task()));
}

/* The rest are ring.bpf.h's, for one event of the current task. */
ROUTINE struct ring *weft_begin(void)
{
    return ring_begin(RING_BULK, 1);
}

/* `most` must be a constant. */
ROUTINE void *weft_reserve(struct ring *ring, __u64 most)
{
    return ring_reserve(ring, most);
}

ROUTINE int weft_head(struct ring *ring, struct record_header *header, __u64 kind, __u64 size,
                      __u64 detail)
{
    const struct task_struct *task = current_task();
    header->piece.detail = detail;
    ring_add_head(ring, header, kind, size, task_pid(task), task_tid(task));
    return 0;
}

ROUTINE int weft_stack(struct ring *ring, void *context, __u64 skipped)
{
    stack_capture_skipping(context, ring, skipped);
    return 0;
}

ROUTINE int weft_commit(struct ring *ring)
{
    return ring_commit(ring);
}

ROUTINE int weft_abandon(struct ring *ring)
{
    return ring_abandon(ring, 1);
}
