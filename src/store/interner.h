/* Numbers distinct byte strings from 1, in order of first appearance. */
#pragma once

#include "base/buffer.h"

/* Zero is an empty interner. */
struct interner {
    struct buffer keys; /* end to end, so keys of one struct type form an array */
    ARRAY(uint32_t) ends;
    struct interner_slot *slots;
    size_t capacity;
    bool failed; /* there was no memory at some point */
};

/* The key's number, or 0 without memory. Keys that are structs must have no padding. */
uint32_t intern(struct interner *interner, const void *key, size_t size);

static inline size_t interner_count(const struct interner *interner)
{
    return interner->ends.count;
}

/* Valid until the next call of intern. */
const void *interner_key(const struct interner *interner, size_t number, size_t *size);

/* Bytes of memory held. */
size_t interner_footprint(const struct interner *interner);

void interner_clear(struct interner *interner);
void interner_deinit(struct interner *interner);
