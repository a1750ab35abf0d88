/* Copies the first and last bytes of a transfer out of the program's buffers, into the ring. */
#pragma once

#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/socket_records.h"

/* A vector is read in batches. Past the last, its bytes go unseen. */
#define BATCH_SIZE 4U
#define BATCHES_MOST 64U

struct contents_copy {
    __u64 vector;
    __u64 offset; /* in the transfer, of the next buffer */
    __u64 size;
    __u64 head_end;
    __u64 tail_start;
    __u32 ring;
    __u32 buffers_left;
};

/* A piece's detail is its offset in the transfer, so the recorder sees if one is missing. */
__noinline int copy_chunk(__u32 ring_index, __u32 kind, __u64 address, __u64 size, __u32 offset)
{
    struct ring *ring = ring_at(ring_index);
    struct memory_piece *chunk = ring ? ring_reserve(ring, sizeof *chunk) : NULL;
    CLAMP(size, CHUNK_SIZE);
    if (!chunk || bpf_probe_read_user(chunk->bytes, size, (const void *)address))
        return 0;
    chunk->piece.detail = offset;
    ring_add_piece(ring, &chunk->piece, PART_PIECE, kind, sizeof chunk->piece + size);
    return 0;
}

/* Returns whether the transfer goes on past this buffer. */
__noinline int copy_buffer(struct contents_copy *copy, __u64 address, __u64 size)
{
    if (!copy)
        return false;
    __u64 start = copy->offset;
    __u64 end = size < copy->size - start ? start + size : copy->size;
    __u64 head_end = end < copy->head_end ? end : copy->head_end;
    for (__u64 done = 0; done < PIPELINE_HEAD_MOST && start + done < head_end; done += CHUNK_SIZE)
        copy_chunk(copy->ring, PIECE_HEAD, address + done, head_end - start - done, start + done);
    __u64 from = start > copy->tail_start ? start : copy->tail_start;
    if (from < end)
        copy_chunk(copy->ring, PIECE_TAIL, address + from - start, end - from, from);
    copy->offset = end;
    return end < copy->size;
}

__noinline int copy_next_batch(struct contents_copy *copy)
{
    if (!copy)
        return false;
    __u64 buffers[BATCH_SIZE][2] = {}, count = copy->buffers_left;
    CLAMP(count, BATCH_SIZE);
    if (!count || bpf_probe_read_user(buffers, count * sizeof *buffers, (const void *)copy->vector))
        return false;
    copy->vector += sizeof buffers;
    copy->buffers_left -= count;
#pragma unroll
    for (__u32 i = 0; i < BATCH_SIZE; i++)
        if (!copy_buffer(copy, buffers[i][0], buffers[i][1]))
            return false;
    return true;
}

/* A bulk transfer must not crowd other events out, so less is taken as the ring fills. */
static __always_inline __u64 head_allowance(const struct ring *ring, int is_pipeline)
{
    __u64 used = ring->cursor - RING_ONCE(ring->tail);
    if (is_pipeline && used + PIPELINE_HEAD_MOST < ring->size / 4)
        return PIPELINE_HEAD_MOST;
    return used < ring->size / 4 ? HEAD_MOST : used < ring->size / 2 ? CHUNK_SIZE : 512;
}

/* `address` is that of a vector of so many buffers, or with 0 that of the bytes themselves. */
__noinline int copy_contents(__u32 ring_index, __u64 address, __u64 size, __u32 buffer_count,
                             int is_pipeline)
{
    const struct ring *ring = ring_at(ring_index);
    if (!ring)
        return 0;
    __u64 allowance = head_allowance(ring, is_pipeline);
    if (!buffer_count && size <= allowance && size <= CHUNK_SIZE)
        return copy_chunk(ring_index, PIECE_HEAD, address, size, 0);
    struct contents_copy copy = {
        .vector = address,
        .size = size,
        .head_end = allowance,
        .tail_start = size > allowance ? size - TAIL_MOST : size,
        .ring = ring_index,
        .buffers_left = buffer_count,
    };
    if (!buffer_count)
        return copy_buffer(&copy, address, size);
    for (__u32 i = 0; i < BATCHES_MOST && copy_next_batch(&copy); i++)
        ;
    return 0;
}
