/*
 * Places, which put everything in a round in the order that one thread would have given it; runs,
 * which are lists in that order; and the merging of runs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/*
 * `ts` is the latest time of any record so far in its stream. `rank` settles ties. From its high
 * bits down it holds the stream's number, the record's number in the round, and a step: one record
 * may have effects on several threads, one after the other.
 */
struct place {
    uint64_t ts;
    uint64_t rank;
};

#define RANK_STREAM_SHIFT 48
#define RANK_RECORD (UINT64_C(1) << 24)
#define RANK_LAST_STEP (RANK_RECORD - 1)

static inline uint64_t rank_of_stream(size_t stream)
{
    return (uint64_t)stream << RANK_STREAM_SHIFT;
}

/* As one wide comparison, since a branch on it could not be predicted. */
static inline bool place_is_before(struct place a, struct place b)
{
    return ((unsigned __int128)a.ts << 64 | a.rank) < ((unsigned __int128)b.ts << 64 | b.rank);
}

/* The first member of whatever is in a run. */
struct run_link {
    struct run_link *next;
    struct place place;
};

/* `*tail` is where the run's last pointer lies. */
static inline void run_append(struct run_link ***tail, struct run_link *link, struct place place)
{
    *link = (struct run_link){NULL, place};
    **tail = link;
    *tail = &link->next;
}

struct run_head {
    struct place place;
    struct run_link *link;
};

/* Give it a heap with room for every run. */
struct run_merge {
    struct run_head *heap;
    size_t count;
};

/* Puts the head in the hole at `index`, or above it. */
static inline void run_merge_raise(struct run_merge *merge, size_t index, struct run_link *link)
{
    struct run_head *heap = merge->heap;
    for (; index && place_is_before(link->place, heap[(index - 1) / 2].place);
         index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    heap[index] = (struct run_head){link->place, link};
}

/* The run may be empty. */
static inline void run_merge_add(struct run_merge *merge, struct run_link *run)
{
    if (run)
        run_merge_raise(merge, merge->count++, run);
}

/* The earliest link of all, or NULL. */
static inline struct run_link *run_merge_peek(const struct run_merge *merge)
{
    return merge->count ? merge->heap[0].link : NULL;
}

/* Moves past it. Its successor mostly belongs near the leaves, so the hole goes there first. */
static inline void run_merge_advance(struct run_merge *merge)
{
    struct run_head *heap = merge->heap;
    struct run_link *next = heap[0].link->next ?: heap[--merge->count].link;
    size_t hole = 0, count = merge->count;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        if (LIKELY(child + 1 < count))
            child += place_is_before(heap[child + 1].place, heap[child].place);
        heap[hole] = heap[child];
    }
    run_merge_raise(merge, hole, next);
}
