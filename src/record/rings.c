#include "record/rings.h"

#include "base/clock.h"

uint64_t ring_lane_size(uint64_t size, unsigned lane)
{
    /* The second lane takes the samples that land in another program, and their stacks. */
    uint64_t share = lane == 0 ? size : lane == 1 ? size / 4 : size / 32;
    return MAX(share, 2 * (uint64_t)RING_BLOCK_SIZE);
}

static const struct record_header *peek(const struct ring_reader *reader)
{
    if (LIKELY(reader->position < reader->head))
        return (const void *)ring_piece_at(reader, reader->position);
    return ring_has_open_gap(reader) ? &reader->open_gap.header : NULL;
}

uint64_t ring_release(struct ring_reader *reader)
{
    uint64_t bytes = reader->position - reader->released;
    reader->released = reader->position;
    __atomic_store_n(&reader->ring->tail, reader->position, __ATOMIC_RELEASE);
    return bytes;
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    struct ring_reader *reader = CONTAINER_OF(stream, struct ring_reader, stream);
    struct ring *ring = reader->ring;
    /* In this order, so that each loss counted here came before the head that is read. */
    struct gap_record *gap = &reader->open_gap;
    gap->gaps = __atomic_load_n(&ring->gaps, __ATOMIC_ACQUIRE);
    gap->lost = __atomic_load_n(&ring->lost, __ATOMIC_ACQUIRE);
    gap->header.ts = __atomic_load_n(&ring->gap_start, __ATOMIC_ACQUIRE);
    reader->head = __atomic_load_n(&ring->state, __ATOMIC_ACQUIRE) & ~RING_BUSY;
    if (gap->gaps > reader->gaps)
        gap->until = clock_now();

    reader->position = ring_skip_unused(reader, reader->position);
    if (reader->position != reader->released)
        ring_release(reader);
    *pressure = MAX(*pressure, (unsigned)((reader->head - reader->position) * 100 / reader->size));
    const struct record_header *next = peek(reader);
    return next ? next->ts : TIME_NEVER;
}

/* Both a writer's mark and the reader may report the same losses; the totals tell what is new. */
void ring_report_gap(struct ring_reader *reader, const struct gap_record *gap)
{
    if (gap->gaps <= reader->gaps)
        return;
    uint64_t count = gap->lost > reader->lost ? gap->lost - reader->lost : 0;
    reader->gaps = gap->gaps;
    reader->lost += count;
    reader->consumer->gap(reader->consumer->context, reader->record.cpu, gap->header.ts, gap->until,
                          count);
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    struct ring_reader *reader = CONTAINER_OF(stream, struct ring_reader, stream);
    const struct ring_consumer *consumer = reader->consumer;
    const struct record_header *header;
    while ((header = peek(reader)) && header->ts <= until) {
        unsigned kind = header->piece.kind;
        if (LIKELY(header != &reader->open_gap.header)) {
            ring_read_record(reader, reader->position, &reader->record);
            reader->position = reader->record.pieces_end;
            reader->records++;
        }
        if (UNLIKELY(kind == RECORD_GAP))
            ring_report_gap(reader, (const void *)header);
        else if (LIKELY(consumer->handlers[kind].handle))
            consumer->handlers[kind].handle(consumer->handlers[kind].state, &reader->record);
        /* In batches, because every writer reads the tail's cache line. */
        if (UNLIKELY(reader->position - reader->released > reader->size / 32))
            ring_release(reader);
    }
    return header ? header->ts : TIME_NEVER;
}

void ring_reader_init(struct ring_reader *reader, struct ring *ring, uint32_t index,
                      const uint8_t *blocks, uint32_t first_block, uint64_t size,
                      const struct ring_consumer *consumer)
{
    ring->index = index;
    ring->first_block = first_block;
    ring->size = size;
    *reader = (struct ring_reader){
        .stream = {refresh, deliver},
        .ring = ring,
        .consumer = consumer,
        .record = {.cpu = (int32_t)(index / RING_LANES),
                   .ring_data = blocks + (size_t)first_block * RING_BLOCK_SIZE,
                   .ring_mask = size - 1},
        .size = size,
        .open_gap.header.piece.kind = RECORD_GAP,
    };
}
