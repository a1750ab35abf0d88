/* What spans.c gathers, for ranking.c and tail.c to choose from. */
#pragma once

#include "analysis/profile/distribution.h"
#include "analysis/why/spans.h"
#include "replay/replay.h"

enum {
    SLOWEST_KEPT = 5,
};

/* An even sample of a series of durations. Zero is empty. */
struct duration_sample {
    uint64_t count;
    unsigned halvings; /* it has every 2^halvings-th */
    ARRAY(uint64_t) kept;
};

struct brief_instance {
    uint64_t ts, dur;
    int32_t pid, tid;
};

/* The instances of one name; for requests, in one role and one program. */
struct span_series {
    const char *name;
    const char *program; /* NULL unless they are requests */
    enum instance_kind kind;
    bool is_wanted, is_nameless, is_idle;
    uint64_t seen;
    struct duration_sample durations;
    struct distribution counted; /* the requests that a light recording has only summaries of */
    struct span_series *whole;   /* all the requests in that role and program, or NULL */
    struct span_instance slowest[SLOWEST_KEPT]; /* the longest first */
    size_t slowest_count;
    uint64_t median;
    ARRAY(struct brief_instance) all; /* only for a tail */
};

/* A thread that was still waiting for a lock when the recording ended. */
struct stuck_thread {
    struct span_instance wait;
    int32_t owner_tid;
};

/* How much a thread ran, or would have. */
struct thread_effort {
    struct span_instance life;
    uint64_t amount;
};

struct ranked_instance {
    struct span_instance span;
    const struct span_series *series;
    uint64_t score;
};

struct span_finder {
    struct span_query query;
    struct replay replay;
    struct map series, wholes, stuck, efforts;
    struct stack_table names;
    size_t tail_size; /* of all the series' `all` */
    bool has_losses, has_summaries, skips_calls;
    struct span_instance first_process, longest_stall;
    bool is_command, has_run_to_end; /* the first process */
    ARRAY(struct ranked_instance) ranked;
    ARRAY(struct span_instance) results, tail;
    const struct ranked_instance *tail_kind; /* the tail is of instances like this */
};

/* The item that would be at that place if they were sorted, or 0 if there are none. It reorders
 * them. */
uint64_t select_rank(uint64_t *items, size_t count, size_t rank);

/* Of the sample and the counted ones together. False without memory. */
bool series_add_to(struct distribution *all, const struct span_series *series);

/* The hook for the end of the trace. */
struct error *span_finder_rank(void *context);
