/* Delivers the events of many streams in time order. At a tie, the stream added first wins. */
#pragma once

#include "base/buffer.h"
#include "record/sources/session.h"

struct waiting_stream {
    uint64_t ts;
    size_t index;
};

/* Zero is a merge of no streams. */
struct merge {
    ARRAY(struct stream *) streams;
    ARRAY(struct waiting_stream) heap;
    uint64_t horizon;
};

struct error *merge_add(struct merge *merge, struct stream *stream);
void merge_remove(struct merge *merge, struct stream *stream);
void merge_deinit(struct merge *merge);

/* Delivers what is published, up to `horizon`. Returns how full the fullest queue was, in percent.
 */
unsigned merge_round(struct merge *merge, uint64_t horizon);

/* The same round, step by step, and of the streams from index `first` on. */
void merge_refresh(struct merge *merge, size_t first, uint64_t horizon, unsigned *pressure);

/* The time of the next event, or TIME_NEVER once the horizon is reached. */
uint64_t merge_next(const struct merge *merge);

/* Has the stream of that event deliver up to `until`. */
void merge_deliver(struct merge *merge, uint64_t until);
