/* An index from addresses to the ranges that hold them. Ranges may nest and overlap. */
#pragma once

#include "base/buffer.h"

struct range {
    uint64_t start;
    uint32_t size;
    uint32_t reach; /* how far past `start` this range or any earlier one extends */
    uint64_t value;
};

/* Zero is an empty index. */
struct ranges {
    struct range *items;
    size_t count;
    size_t capacity;
};

/* Ignores an empty or absurdly large range. False when the index is full, at 48 MiB. */
bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint64_t value);

/* Between the last addition and the first search. */
void ranges_sort(struct ranges *ranges);

/* How many ranges start at or before the address. */
size_t ranges_rank(const struct ranges *ranges, uint64_t address);

/* Of the ranges that hold the address, the last in order of start; or NULL. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);

static inline bool range_holds(const struct range *range, uint64_t address)
{
    return address - range->start < range->size;
}

static inline size_t ranges_memory(const struct ranges *ranges)
{
    return ranges->capacity * sizeof *ranges->items;
}

void ranges_deinit(struct ranges *ranges);
