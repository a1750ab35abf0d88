/* The walk of runtimes/cpython/walk.h, for the current thread. Its handle is a ring's index. */
#pragma once

#include "kernel/stack_wire.h"
#include "record/sources/common/python_known.bpf.h"
#include "record/sources/common/ring.bpf.h"

#define WALK_FUNCTION __noinline
#define WALK_INLINE static __always_inline
#define WALK_CLAMP CLAMP
#include "runtimes/cpython/walk.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, RING_LANES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_walk));
} weft_py_walks SEC(".maps");

struct python_piece {
    struct piece_header piece;
    union python_item item;
};

WALK_INLINE struct python_walk *walk_state(__u64 handle)
{
    __u32 lane = handle % RING_LANES;
    return bpf_map_lookup_elem(&weft_py_walks, &lane);
}

WALK_INLINE bool walk_read(__u64 handle, void *to, __u64 size, __u64 address)
{
    return !bpf_probe_read_user(to, size, (const void *)address);
}

/* Like stack memory, these leave room for other events. */
WALK_INLINE union python_item *walk_room(__u64 handle)
{
    struct ring *ring = ring_at(handle);
    if (!ring || ring->cursor + ring->size / 16 > ring->limit)
        return NULL;
    struct python_piece *piece = ring_reserve(ring, sizeof *piece);
    return piece ? &piece->item : NULL;
}

WALK_INLINE void walk_keep(__u64 handle, union python_item *item, __u64 size)
{
    struct ring *ring = ring_at(handle);
    if (ring)
        ring_add_piece(ring, (struct piece_header *)item - 1, PART_STACK, STACK_PIECE_RUNTIME,
                       sizeof(struct piece_header) + size);
}

WALK_INLINE __u64 walk_position(__u64 handle)
{
    const struct ring *ring = ring_at(handle);
    return ring ? ring->cursor : 0;
}

WALK_INLINE void walk_rewind(__u64 handle, __u64 position)
{
    struct ring *ring = ring_at(handle);
    if (ring)
        ring->cursor = position;
}

WALK_INLINE bool walk_is_known(__u64 hash)
{
    __u32 first = 0;
    const struct python_known_texts *known = bpf_map_lookup_elem(&weft_py_known, &first);
    if (!known)
        return false;
    const __u64 *set = known->sets[PYTHON_KNOWN_SET(hash)];
    return set[0] == hash || set[1] == hash || set[2] == hash || set[3] == hash;
}
