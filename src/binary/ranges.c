#include "binary/ranges.h"

enum {
    RANGES_MAX = 1 << 21,
    NESTED_MAX = 4096, /* ranges that a search steps over to find one around them */
};

bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint64_t value)
{
    if (!size || size > UINT32_MAX || start + size < start)
        return true;
    return ranges->count < RANGES_MAX &&
           ARRAY_PUSH(ranges, (struct range){start, (uint32_t)size, 0, value});
}

static int compare_ranges(const void *left_pointer, const void *right_pointer)
{
    const struct range *left = left_pointer, *right = right_pointer;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->value > right->value) - (left->value < right->value);
}

void ranges_sort(struct ranges *ranges)
{
    if (!ranges->count)
        return;
    qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_ranges);
    uint64_t end = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct range *range = &ranges->items[i];
        end = MAX(end, range->start + range->size);
        range->reach = (uint32_t)(end - range->start);
    }
    struct range *fitted = realloc(ranges->items, ranges->count * sizeof *fitted);
    if (fitted)
        *ranges = (struct ranges){fitted, ranges->count, ranges->count};
}

size_t ranges_rank(const struct ranges *ranges, uint64_t address)
{
    return COUNT_WHILE(ranges->count, i, ranges->items[i].start <= address);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    size_t rank = ranges_rank(ranges, address);
    for (size_t steps = MIN(rank, (size_t)NESTED_MAX); steps; steps--) {
        const struct range *range = &ranges->items[--rank];
        if (range_holds(range, address))
            return range;
        if (address - range->start >= range->reach)
            break;
    }
    return NULL;
}

void ranges_deinit(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
