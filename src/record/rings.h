/* Reading the per-CPU rings that sources/common/ring.bpf.h writes. */
#pragma once

#include "record/sources/common/kernel.h"

struct ring_consumer {
    struct {
        kernel_handler *handle;
        void *state;
    } handlers[RECORD_KINDS];
    /* Writes failed from `from` to `until`, and `count` events were in them. */
    void (*gap)(void *context, int32_t cpu, uint64_t from, uint64_t until, uint64_t count);
    void *context;
};

struct ring_reader {
    struct stream stream;
    struct ring *ring;
    const struct ring_consumer *consumer;
    struct kernel_record record;
    uint64_t size;
    uint64_t position;
    uint64_t released; /* the ring's tail */
    /* The ring as the last refresh found it. */
    uint64_t head;
    struct gap_record open_gap;
    /* The totals that have been reported. */
    uint64_t gaps;
    uint64_t lost;
};

/* The size of a lane's ring, given that of the first lane. */
uint64_t ring_lane_size(uint64_t size, unsigned lane);

/* Prepares both the zeroed ring and its reader. `blocks` is the array that all rings share. */
void ring_reader_init(struct ring_reader *reader, struct ring *ring, uint32_t index,
                      const uint8_t *blocks, uint32_t first_block, uint64_t size,
                      const struct ring_consumer *consumer);
