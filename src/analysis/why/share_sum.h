/* A share while its segments are summed. */
#pragma once

#include "analysis/why/tally.h"
#include "analysis/why/walk.h"

struct share_sum {
    struct path_share shown;
    struct path_step step; /* of the longest segment, as are the hops */
    ARRAY(struct path_step) hops;
    struct timeline_call call; /* what that step points to, in a share of many files */
    uint64_t longest;
    bool is_own_thread;           /* the span's */
    struct weight_tally *threads; /* its own, or for short processes all of that name */
    struct weight_tally own_threads, stacks;
    /* Who had the CPU, by thread and by name. The thread is NULL for idle. */
    struct weight_tally holders, namesakes;
    uint64_t doubtful;
    uint64_t disk_call;      /* of a call's waits for the disk: its key without the stack; or 0 */
    struct path_share *twin; /* that it has become part of */
};

static inline struct share_sum *sum_of(const struct path_share *share)
{
    return CONTAINER_OF(share, struct share_sum, shown);
}

/* twins.c. The shares must have their sentences, and are left in no order. */
void shares_merge_twins(struct path_walk *walk);
