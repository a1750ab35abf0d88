/* Reading the per-CPU rings that sources/common/ring.bpf.h writes. */
#pragma once

#include "record/sources/common/kernel.h"
#include "record/sources/common/spreading.h"

#define RING_READ_AHEAD 2048U

struct record_handler {
    kernel_handler *handle;
    void *state;
    bool is_by_ring;     /* see session_spread_by_ring */
    kernel_sorter *sort; /* see session_spread_by_shard */
};

struct ring_consumer {
    struct record_handler handlers[RECORD_KINDS];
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
    uint64_t records; /* that its stream has delivered */
};

/* The size of a lane's ring, given that of the first lane. */
uint64_t ring_lane_size(uint64_t size, unsigned lane);

/* Prepares both the zeroed ring and its reader. `blocks` is the array that all rings share. */
void ring_reader_init(struct ring_reader *reader, struct ring *ring, uint32_t index,
                      const uint8_t *blocks, uint32_t first_block, uint64_t size,
                      const struct ring_consumer *consumer);

/* The rest is for reading a refreshed ring in other ways than through its stream. */

static inline const struct piece_header *ring_piece_at(const struct ring_reader *reader,
                                                       uint64_t position)
{
    return (const void *)(reader->record.ring_data + (position & reader->record.ring_mask));
}

static inline void ring_prefetch(const struct ring_reader *reader, uint64_t from, uint64_t to)
{
    for (uint64_t line = ALIGN_UP(from, 64U); line < to; line += 64)
        __builtin_prefetch(ring_piece_at(reader, line));
}

/* The first position from this one on that holds a piece, or the head. */
static inline uint64_t ring_skip_unused(const struct ring_reader *reader, uint64_t position)
{
    if (position < reader->head && !ring_piece_at(reader, position)->size)
        return (position | (RING_BLOCK_SIZE - 1)) + 1;
    return position;
}

/* Finds a record's pieces. `record` began as the reader's. The next one is at its `pieces_end`. */
static inline void ring_read_record(const struct ring_reader *reader, uint64_t position,
                                    struct kernel_record *record)
{
    const struct piece_header *piece = ring_piece_at(reader, position);
    uint64_t start = position;
    record->header = (const void *)piece;
    record->pieces_start = position =
        ring_skip_unused(reader, position + ALIGN_UP(piece->size, 8U));
    bool has_stack = false;
    while (position < reader->head &&
           (piece = ring_piece_at(reader, position))->part != PART_HEAD) {
        has_stack |= piece->part == PART_STACK;
        position = ring_skip_unused(reader, position + ALIGN_UP(piece->size, 8U));
    }
    record->has_stack = has_stack;
    record->pieces_end = position;
    /* The ring was written on another CPU, so each line is asked for well before it is read. */
    ring_prefetch(reader, MAX(start + RING_READ_AHEAD, position), position + RING_READ_AHEAD);
}

/* A gap that no writer has closed yet comes after all that is in the ring. */
static inline bool ring_has_open_gap(const struct ring_reader *reader)
{
    return reader->open_gap.gaps > reader->gaps;
}

void ring_report_gap(struct ring_reader *reader, const struct gap_record *gap);

/* Lets the writers have all before the reader's position. Returns how many more bytes that is. */
uint64_t ring_release(struct ring_reader *reader);

/* How many bytes the ring has ever had, as of now. */
static inline uint64_t ring_published(const struct ring_reader *reader)
{
    return __atomic_load_n(&reader->ring->state, __ATOMIC_RELAXED) & ~RING_BUSY;
}
