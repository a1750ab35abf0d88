#include "store/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct interner_slot {
    uint32_t hash;
    uint32_t number; /* 0 in a free slot */
};

const void *interner_key(const struct interner *interner, size_t number, size_t *size)
{
    size_t start = number > 1 ? interner->ends.items[number - 2] : 0;
    *size = interner->ends.items[number - 1] - start;
    return interner->keys.data + start;
}

static bool grow(struct interner *interner)
{
    size_t capacity = MAX(interner->capacity * 2, (size_t)64);
    struct interner_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t old = 0; old < interner->capacity; old++) {
        if (!interner->slots[old].number)
            continue;
        size_t slot = interner->slots[old].hash & (capacity - 1);
        while (slots[slot].number)
            slot = (slot + 1) & (capacity - 1);
        slots[slot] = interner->slots[old];
    }
    free(interner->slots);
    interner->slots = slots;
    interner->capacity = capacity;
    return true;
}

static uint32_t fail(struct interner *interner)
{
    interner->failed = true;
    return 0;
}

uint32_t intern(struct interner *interner, const void *key, size_t size)
{
    if (UNLIKELY(interner->ends.count * 2 >= interner->capacity) && !grow(interner))
        return fail(interner);
    uint32_t hash = (uint32_t)XXH3_64bits(key, size);
    size_t mask = interner->capacity - 1;
    size_t slot = hash & mask;
    for (; interner->slots[slot].number; slot = (slot + 1) & mask) {
        if (interner->slots[slot].hash != hash)
            continue;
        size_t known_size;
        const void *known = interner_key(interner, interner->slots[slot].number, &known_size);
        if (known_size == size && (!size || memcmp(known, key, size) == 0))
            return interner->slots[slot].number;
    }
    buffer_append(&interner->keys, key, size);
    if (interner->keys.failed || !ARRAY_PUSH(&interner->ends, (uint32_t)interner->keys.size))
        return fail(interner);
    interner->slots[slot] = (struct interner_slot){hash, (uint32_t)interner->ends.count};
    return interner->slots[slot].number;
}

size_t interner_footprint(const struct interner *interner)
{
    return interner->keys.capacity + interner->ends.capacity * sizeof *interner->ends.items +
           interner->capacity * sizeof *interner->slots;
}

void interner_clear(struct interner *interner)
{
    if (interner->ends.count)
        memset(interner->slots, 0, interner->capacity * sizeof *interner->slots);
    interner->keys.size = 0;
    interner->ends.count = 0;
}

void interner_deinit(struct interner *interner)
{
    buffer_deinit(&interner->keys);
    free(interner->ends.items);
    free(interner->slots);
    *interner = (struct interner){0};
}
