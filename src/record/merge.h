/* Delivers the events of many streams in time order. */
#pragma once

#include "base/buffer.h"
#include "record/sources/session.h"

struct waiting_stream {
    uint64_t ts;
    struct stream *stream;
};

/* Zero is a merge of no streams. */
struct merge {
    ARRAY(struct stream *) streams;
    ARRAY(struct waiting_stream) heap;
};

struct error *merge_add(struct merge *merge, struct stream *stream);
void merge_remove(struct merge *merge, struct stream *stream);
void merge_deinit(struct merge *merge);

/* Delivers what is published, up to `horizon`. Returns how full the fullest queue was, in percent.
 */
unsigned merge_round(struct merge *merge, uint64_t horizon);
