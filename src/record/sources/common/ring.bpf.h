/*
 * Writing to the per-CPU rings:
 *
 *     struct ring *ring = ring_begin(RING_BULK, 1);
 *     if (!ring)
 *         return 0;
 *     struct my_record *record = ring_reserve(ring, sizeof *record);
 *     if (!record)
 *         return ring_abandon(ring, 1);
 *     ...
 *     ring_add_head(ring, &record->header, MY_KIND, sizeof *record, pid, tid);
 *     ... more of ring_reserve and ring_add_piece ...
 *     return ring_commit(ring);
 *
 * All of the writer's state is in the ring, so a global function can carry on given `ring->index`.
 * tests/unit/test_rings.c compiles this file for user space.
 */
#pragma once

#include "kernel/ring_wire.h"

#ifdef __bpf__
#include "record/sources/common/kernel_types.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct ring));
} weft_rings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, RING_BLOCK_SIZE);
} weft_blocks SEC(".maps");
#endif

/* A program runs with cold caches, so its usual path should be one straight run of code. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#define RING_ONCE(place) (*(volatile __u64 *)&(place))

/* Hides a value's origin from the compiler, so that the check after it is one the verifier sees. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/*
 * Limits a 64-bit variable in a way that the verifier is sure to follow. A test in C may not do:
 * the compiler can save the value on the stack, test the register, and later use the saved copy,
 * of which an older verifier has learnt nothing. Here the tested register becomes the value.
 */
#ifdef __bpf__
#define CLAMP(variable, most)                                                                      \
    __asm__ volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(variable) : "ri"((__u64)(most)))
#else
#define CLAMP(variable, most) ((variable) = (variable) < (most) ? (variable) : (most))
#endif

enum ring_priority {
    RING_BULK,
    RING_VITAL, /* other events are decoded with its help, so the last eighth is kept for it */
};

static __always_inline struct ring *ring_at(__u32 index)
{
    return bpf_map_lookup_elem(&weft_rings, &index);
}

static __always_inline __u8 *ring_block(const struct ring *ring, __u64 position)
{
    __u32 index = ring->first_block + (position & (ring->size - 1)) / RING_BLOCK_SIZE;
    return bpf_map_lookup_elem(&weft_blocks, &index);
}

/* Room for up to `most` bytes, a constant below RING_BLOCK_SIZE; NULL if the ring is full. */
static __always_inline void *ring_reserve(struct ring *ring, const __u32 most)
{
    __u64 cursor = ring->cursor;
    __u64 offset = cursor & (RING_BLOCK_SIZE - 8);
    OPAQUE(offset);
    if (RARELY(offset > RING_BLOCK_SIZE - most)) {
        __u8 *unused = ring_block(ring, cursor);
        cursor += RING_BLOCK_SIZE - offset;
        if (!unused || cursor > ring->limit)
            return NULL;
        *(__u64 *)(unused + offset) = RECORD_SKIP;
        ring->cursor = cursor;
        offset = 0;
    }
    if (RARELY(cursor + most > ring->limit))
        return NULL;
    __u8 *block = ring_block(ring, cursor);
    if (RARELY(!block))
        return NULL;
    /* Or the compiler may add the offset before the test, which the verifier refuses. */
    OPAQUE(block);
    CLAMP(offset, RING_BLOCK_SIZE - most); /* it is no more than that already */
    return block + offset;
}

/* Keeps `size` bytes of the last reservation. The caller sets `detail`, if it has a use for it. */
static __always_inline void ring_add_piece(struct ring *ring, struct piece_header *piece,
                                           enum record_part part, __u8 kind, __u32 size)
{
    piece->size = size;
    piece->kind = kind;
    piece->part = part;
    ring->cursor += (size + 7) & ~7U;
}

static __always_inline void ring_add_head(struct ring *ring, struct record_header *header,
                                          __u8 kind, __u32 size, __u32 pid, __u32 tid)
{
    header->pid = pid;
    header->tid = tid;
    header->ts = ring->now;
    ring_add_piece(ring, &header->piece, PART_HEAD, kind, size);
}

/* A release store. x86-64 never reorders stores; elsewhere only BPF's exchange is a barrier. */
static __always_inline void ring_publish(struct ring *ring, __u64 state)
{
#if defined(__TARGET_ARCH_x86)
    __asm__ volatile("" ::: "memory");
    RING_ONCE(ring->state) = state;
#else
    __atomic_exchange_n(&ring->state, state, __ATOMIC_SEQ_CST);
#endif
}

/* Returns 0, as ring_abandon does, for a program to return. */
static __always_inline int ring_commit(struct ring *ring)
{
    ring_publish(ring, ring->cursor);
    return 0;
}

static __always_inline void ring_count_loss(struct ring *ring, __u32 events, __u64 now)
{
    if (RING_ONCE(ring->gaps) == ring->gaps_marked)
        ring->gap_start = now;
    __sync_fetch_and_add(&ring->lost, events);
    __sync_fetch_and_add(&ring->gaps, 1);
}

/* Takes back all since ring_begin, and counts `events` as lost: 0 for a record that is no event. */
static __always_inline int ring_abandon(struct ring *ring, __u32 events)
{
    ring_count_loss(ring, events, ring->now);
    ring_publish(ring, ring->state & ~RING_BUSY);
    return 0;
}

/* Takes back all since ring_begin: there was nothing to say after all. */
static __always_inline int ring_cancel(struct ring *ring)
{
    ring_publish(ring, ring->state & ~RING_BUSY);
    return 0;
}

/* Ends a run of failed writes with a record that marks its place. */
static __always_inline bool ring_mark_gap(struct ring *ring)
{
    /* Waiting for some room makes a few long gaps of what would be many short ones. */
    if (ring->cursor + ring->size / 16 > ring->limit)
        return false;
    struct gap_record *gap = ring_reserve(ring, sizeof *gap);
    if (!gap)
        return false;
    ring_add_head(ring, &gap->header, RECORD_GAP, sizeof *gap, 0, 0);
    gap->header.ts = ring->gap_start;
    gap->until = ring->now;
    gap->gaps = ring->gaps_marked = RING_ONCE(ring->gaps);
    gap->lost = RING_ONCE(ring->lost);
    ring_publish(ring, ring->cursor | RING_BUSY);
    return true;
}

static __always_inline bool ring_try_lock(struct ring *ring)
{
    __u64 state = RING_ONCE(ring->state) & ~RING_BUSY;
    if (RARELY(__sync_val_compare_and_swap(&ring->state, state, state | RING_BUSY) != state))
        return false;
    ring->cursor = state;
    return true;
}

/* Takes a free lane of this CPU and reads the clock. On NULL, `events` are counted as lost. */
static __always_inline struct ring *ring_begin(enum ring_priority priority, __u32 events)
{
    __u32 index = bpf_get_smp_processor_id() * RING_LANES;
    struct ring *ring;
    for (__u32 lane = 0;; lane++) {
        ring = ring_at(index + lane);
        if (RARELY(!ring))
            return NULL;
        if (ring_try_lock(ring))
            break;
        if (lane == RING_LANES - 1) {
            ring_count_loss(ring, events, bpf_ktime_get_ns());
            return NULL;
        }
    }
    ring->now = bpf_ktime_get_ns();
    /* Every store into the ring depends on a branch on this load, which orders them after it. */
    ring->limit = RING_ONCE(ring->tail) + ring->size - (priority == RING_BULK ? ring->size / 8 : 0);
    if (RARELY(RING_ONCE(ring->gaps) != ring->gaps_marked) && !ring_mark_gap(ring)) {
        ring_abandon(ring, events);
        return NULL;
    }
    return ring;
}
