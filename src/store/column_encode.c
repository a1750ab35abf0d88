/* Chooses an encoding for a column of numbers, so that zstd sees bytes that are alike. */
#include "store/packer.h"

enum {
    DICTIONARY_MAX = 256,
    DICTIONARY_SLOT_BITS = 10,
    DICTIONARY_REUSE = 4, /* how often a value must occur on average */
    DELTA_PROBES = 48,
    LONG_PLANE = 192,
};

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Every number is `base` plus an offset of `width` bytes. */
struct extent {
    uint64_t base;
    unsigned width;
};

static unsigned bit_length(uint64_t number)
{
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

/* Compared as signed, so that -1 and errno values lie next to small counts. */
static struct extent measure(const uint64_t *numbers, size_t count)
{
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, (int64_t)numbers[i]);
        most = MAX(most, (int64_t)numbers[i]);
    }
    return (struct extent){(uint64_t)least, (bit_length((uint64_t)most - (uint64_t)least) + 7) / 8};
}

static void pack_planes(struct packer *packer, const uint64_t *numbers, size_t count,
                        struct extent extent)
{
    if (!extent.base && !extent.width) {
        put_number(&packer->raw, COLUMN_ZERO);
        return;
    }
    put_number(&packer->raw, COLUMN_PLANES);
    put_signed(&packer->raw, extent.base);
    put_number(&packer->raw, extent.width);
    for (unsigned shift = 0; shift < extent.width * 8; shift += 8) {
        if (count >= LONG_PLANE)
            packer_break(packer);
        uint8_t *restrict plane = buffer_room(&packer->raw, count);
        if (!plane)
            return;
        for (size_t i = 0; i < count; i++)
            plane[i] = (uint8_t)((numbers[i] - extent.base) >> shift);
        packer->raw.size += count;
    }
    if (count >= LONG_PLANE)
        packer_break(packer);
}

void pack_constant(struct packer *packer, uint64_t number)
{
    pack_planes(packer, NULL, 0, (struct extent){number, 0});
}

/* Wide values from a small set, such as pointers, would repeat their choice in every plane. */
static bool pack_dictionary(struct packer *packer, uint64_t *numbers, size_t count)
{
    uint64_t entries[DICTIONARY_MAX];
    uint16_t slots[1 << DICTIONARY_SLOT_BITS] = {0};
    size_t limit = MIN(count / DICTIONARY_REUSE, (size_t)DICTIONARY_MAX);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        size_t slot = (numbers[i] * GOLDEN_RATIO) >> (64 - DICTIONARY_SLOT_BITS);
        while (slots[slot] && entries[slots[slot] - 1] != numbers[i])
            slot = (slot + 1) % COUNT_OF(slots);
        if (UNLIKELY(!slots[slot])) {
            if (used == limit) {
                for (size_t done = 0; done < i; done++)
                    numbers[done] = entries[numbers[done]];
                return false;
            }
            entries[used++] = numbers[i];
            slots[slot] = (uint16_t)used;
        }
        numbers[i] = slots[slot] - 1U;
    }
    put_number(&packer->raw, COLUMN_DICTIONARY);
    put_number(&packer->raw, used);
    pack_planes(packer, entries, used, measure(entries, used));
    pack_planes(packer, numbers, count, (struct extent){0, 1});
    return true;
}

static void pack_values(struct packer *packer, uint64_t *numbers, size_t count)
{
    struct extent extent = measure(numbers, count);
    if (extent.width < 2 || count < 2 * (size_t)DICTIONARY_REUSE ||
        !pack_dictionary(packer, numbers, count))
        pack_planes(packer, numbers, count, extent);
}

static unsigned distance_bits(uint64_t a, uint64_t b)
{
    return bit_length(MIN(a - b, b - a));
}

/* Whether, at scattered places, steps resemble each other more than values do. */
static bool prefers_delta(const uint64_t *numbers, size_t count)
{
    if (count < 4)
        return false;
    size_t probes = MIN(count, (size_t)DELTA_PROBES);
    size_t value_bits = 0;
    size_t step_bits = 0;
    const uint64_t *previous = numbers;
    for (size_t probe = 1; probe <= probes; probe++) {
        const uint64_t *here = numbers + (((probe * GOLDEN_RATIO) >> 32) * (count - 1) >> 32);
        value_bits += distance_bits(here[0], previous[0]);
        step_bits += distance_bits(here[1] - here[0], previous[1] - previous[0]);
        previous = here;
    }
    return step_bits + probes < value_bits;
}

void pack_column(struct packer *packer, uint64_t *numbers, size_t count)
{
    if (!count || !numbers)
        return;
    if (!prefers_delta(numbers, count)) {
        pack_values(packer, numbers, count);
        return;
    }
    put_number(&packer->raw, COLUMN_DELTA);
    put_signed(&packer->raw, numbers[0]);
    for (size_t i = 0; i + 1 < count; i++)
        numbers[i] = numbers[i + 1] - numbers[i];
    pack_values(packer, numbers, count - 1);
}
