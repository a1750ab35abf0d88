/* Records that wait for their turn in time. Those of one time keep the order of the file. */
#pragma once

#include "input/perf_data/records.h"

struct queue_block;

/* The first of a run of records that came in order. */
struct queue_entry {
    uint64_t ts, sequence;
    struct queued_record *record;
};

/* Zero is an empty queue. */
struct perf_queue {
    ARRAY(struct queue_entry) heap;
    uint64_t sequence;
    size_t bytes; /* of memory held */
    struct queue_block *filling, *spare;
    struct queued_record *newest, *lent;
    struct buffer read_again;
};

struct error *perf_queue_push(struct perf_queue *queue, uint64_t ts,
                              const struct perf_record *record);

/* The earliest of a queue that is not empty. It lasts until the next call. */
struct error *perf_queue_pop(struct perf_queue *queue, const struct perf_records *source,
                             struct perf_record *record);

void perf_queue_deinit(struct perf_queue *queue);

static inline uint64_t perf_queue_earliest(const struct perf_queue *queue)
{
    return queue->heap.items[0].ts;
}
