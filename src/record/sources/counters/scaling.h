/* A hardware counter that takes turns with others counts only part of the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the kernel returns: totals of the count, and of the time it was wanted and was counting. */
struct perf_totals {
    uint64_t count;
    uint64_t enabled;
    uint64_t running;
};

struct scaled_count {
    struct perf_totals accounted;
    double estimate;
};

/*
 * Extends the estimate at the rate seen since the last update. False if the counter was wanted but
 * had no turn: that time is then accounted with its next turn, and never as zero.
 */
static inline bool scaled_count_update(struct scaled_count *scaled, struct perf_totals now)
{
    const struct perf_totals *last = &scaled->accounted;
    /* The kernel's sums over threads are not atomic. */
    if (now.count < last->count || now.enabled < last->enabled || now.running < last->running)
        return false;
    uint64_t count = now.count - last->count;
    uint64_t enabled = now.enabled - last->enabled;
    uint64_t running = now.running - last->running;
    if (running >= enabled)
        scaled->estimate += (double)count;
    else if (running)
        scaled->estimate += (double)(uint64_t)((double)count * (double)enabled / (double)running);
    else
        return false;
    scaled->accounted = now;
    return true;
}

/* Adds in the same thread's event on another kind of core. Both are wanted all the time. */
static inline void perf_totals_merge(struct perf_totals *sum, struct perf_totals part)
{
    sum->count += part.count;
    sum->running += part.running;
    if (part.enabled > sum->enabled)
        sum->enabled = part.enabled;
}
