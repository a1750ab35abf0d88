/*
 * Turns readings of the CPU's counter into CLOCK_MONOTONIC. The two are compared every round, and
 * a reading is placed between the comparisons on either side of it. So no error builds up, however
 * long the recording is and however NTP steers the clock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

#define ANCHORS_MAX 256

struct clock_anchor {
    uint64_t ticks;
    uint64_t ns;
};

/* Zero is a timebase without anchors. */
struct timebase {
    /* The stretch between two anchors that was used last, as far as 64 bits can convert it. */
    struct clock_anchor from;
    uint64_t ticks;
    uint64_t slope; /* nanoseconds a tick, times 2^32 */
    uint64_t count;
    struct clock_anchor anchors[ANCHORS_MAX]; /* the latest, in a circle */
};

/* Whether the kernel's clock runs on the counter, which it allows only if all CPUs' agree. */
bool counter_is_clocksource(void);

struct clock_anchor anchor_measure(void);
void timebase_add(struct timebase *timebase, struct clock_anchor anchor);

/* A reading outside the anchors gets the time of the nearest. There must be one. */
uint64_t timebase_convert_slowly(struct timebase *timebase, uint64_t ticks);

static inline uint64_t timebase_convert(struct timebase *timebase, uint64_t ticks)
{
    uint64_t elapsed = ticks - timebase->from.ticks;
    if (UNLIKELY(elapsed >= timebase->ticks))
        return timebase_convert_slowly(timebase, ticks);
    return timebase->from.ns + (elapsed * timebase->slope >> 32);
}
