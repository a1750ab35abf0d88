/*
 * With -F or -P, a trace.dat has the switches and wake-ups in which some threads take part. The
 * other party to each is a bystander, who also runs and sleeps unseen. The file tells neither that
 * it was filtered nor to whom, so both are worked out from its events.
 */
#pragma once

#include "input/trace_dat/events.h"

/* Zero is a trace that is not filtered. */
struct followed_threads {
    bool is_filtered;
    ARRAY(int32_t) tids; /* only if it is */
};

/* Reads the first records, and all the rest if those show a filter. */
struct error *followed_find(struct followed_threads *followed, struct event_maker *maker,
                            struct track_records *records);
