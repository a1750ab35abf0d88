/* Remembers the latest stints and quick requests, and writes those that a slow request needs. */
#pragma once

#include "record/sources/light/summaries.h"

enum {
    RECENT_STINTS = 1 << 14,
    RECENT_REQUESTS = 1 << 13,
};

struct recent_request {
    uint64_t start, end;
    uint64_t queued; /* TIME_NEVER if it is not known */
    uint64_t row;    /* the key of its summary */
    int32_t pid, tid, first_tid;
    bool is_made, is_kept;
    struct descriptor connection;
};

struct slow_request {
    uint64_t start, end;
    struct task task;
    int32_t first_tid;
    struct descriptor connection;
    bool is_made;
};

struct light_process {
    bool serves;
    uint64_t wanted_until; /* its stints that began before this are written as they end */
};

/* Zero is empty, but for `summaries`. */
struct detail {
    const struct summary_table *summaries;
    struct map processes; /* struct light_process, by pid */
    bool is_for_snapshot; /* so what is written now is to be written again */
    uint64_t stint_count, request_count;
    struct stint stints[RECENT_STINTS];
    struct recent_request requests[RECENT_REQUESTS];
};

/* NULL without memory, and for one that has ended or is not traced. */
struct light_process *detail_process(struct detail *detail, int32_t pid);

static inline struct recent_request *detail_add_request(struct detail *detail)
{
    return &detail->requests[detail->request_count++ % RECENT_REQUESTS];
}

void detail_add_stint(struct detail *detail, const struct stint *stint);

/* Returns what that cost, in events. */
uint64_t detail_write(struct detail *detail, const struct slow_request *slow, uint64_t now);
