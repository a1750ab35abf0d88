/* Searches arrays of things that happened one after another. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* Each kind of item starts with one, so that one search serves them all. */
struct time_span {
    uint64_t start, end;
};

static inline size_t time_search(const void *items, size_t count, size_t size, uint64_t ts)
{
    return COUNT_WHILE(count, i,
                       ((const struct time_span *)((const char *)items + i * size))->end <= ts);
}

/* The index of the first item that ends after `ts`. */
#define FIRST_AFTER(array, ts) time_search((array).items, (array).count, sizeof *(array).items, ts)
