#include "store/unpacker.h"

enum {
    STRETCH = 64,
};

static inline __attribute__((always_inline)) void join_planes(uint64_t *restrict numbers,
                                                              const uint8_t *restrict planes,
                                                              size_t count, uint64_t base,
                                                              size_t width, size_t plane_size)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = base + planes[i];
    for (size_t plane = 1; plane < width; plane++)
        for (size_t i = 0; i < count; i++)
            numbers[i] += (uint64_t)planes[plane * plane_size + i] << (plane * 8);
}

static bool unpack_planes(struct cursor *in, uint64_t *restrict numbers, size_t count)
{
    uint64_t base = take_signed(in);
    size_t width = take_at_most(in, sizeof(uint64_t));
    const uint8_t *restrict planes = cursor_take(in, width * count).next;
    if (in->failed)
        return false;
    if (!width) {
        for (size_t i = 0; i < count; i++)
            numbers[i] = base;
        return true;
    }
    /* A fixed length lets the compiler use vectors. */
    size_t done = 0;
    for (; done + STRETCH <= count; done += STRETCH)
        join_planes(numbers + done, planes + done, STRETCH, base, width, count);
    join_planes(numbers + done, planes + done, count - done, base, width, count);
    return true;
}

static bool unpack_below(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers,
                         size_t count, enum column_encoding highest);

static bool unpack_dictionary(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers,
                              size_t count)
{
    size_t size = take_at_most(in, count);
    uint64_t *entries = unpacker_allocate(unpacker, in, size, sizeof *entries);
    if (!entries || !unpack_below(unpacker, in, entries, size, COLUMN_PLANES))
        return false;
    /* As Weft writes them, the choices are plain bytes, which need not be widened first. */
    struct cursor rest = *in;
    if (take_number(&rest) == COLUMN_PLANES && !take_signed(&rest) && take_number(&rest) == 1 &&
        !rest.failed) {
        const uint8_t *choices = cursor_take(&rest, count).next;
        *in = rest;
        for (size_t i = 0; !rest.failed && i < count; i++) {
            if (UNLIKELY(choices[i] >= size))
                return cursor_fail(in);
            numbers[i] = entries[choices[i]];
        }
        return !rest.failed;
    }
    if (!unpack_below(unpacker, in, numbers, count, COLUMN_PLANES))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (UNLIKELY(numbers[i] >= size))
            return cursor_fail(in);
        numbers[i] = entries[numbers[i]];
    }
    return true;
}

static bool unpack_delta(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers,
                         size_t count)
{
    uint64_t sum = numbers[0] = take_signed(in);
    if (!unpack_below(unpacker, in, numbers + 1, count - 1, COLUMN_DICTIONARY))
        return false;
    for (size_t i = 1; i < count; i++)
        numbers[i] = sum += numbers[i];
    return true;
}

/* An encoding contains only lower ones, which bounds the recursion. */
static bool unpack_below(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers,
                         size_t count, enum column_encoding highest)
{
    if (!count)
        return !in->failed;
    switch (take_at_most(in, highest)) {
    case COLUMN_PLANES:
        return unpack_planes(in, numbers, count);
    case COLUMN_DICTIONARY:
        return unpack_dictionary(unpacker, in, numbers, count);
    case COLUMN_DELTA:
        return unpack_delta(unpacker, in, numbers, count);
    default:
        memset(numbers, 0, count * sizeof *numbers);
        return !in->failed;
    }
}

bool unpack_column(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers, size_t count)
{
    return unpack_below(unpacker, in, numbers, count, COLUMN_DELTA);
}

bool skip_zero_column(struct cursor *in, size_t count)
{
    if (!count)
        return true;
    if (!in->left || *in->next != COLUMN_ZERO)
        return false;
    take_number(in);
    return true;
}

bool skip_constant_column(struct cursor *in, uint64_t *number)
{
    struct cursor rest = *in;
    uint64_t encoding = take_number(&rest);
    uint64_t base = encoding == COLUMN_PLANES ? (uint64_t)take_signed(&rest) : 0;
    if ((encoding != COLUMN_ZERO && (encoding != COLUMN_PLANES || take_number(&rest))) ||
        rest.failed)
        return false;
    *in = rest;
    *number = base;
    return true;
}

uint64_t *unpack_bounded(struct unpacker *unpacker, struct cursor *in, uint64_t count,
                         uint64_t most)
{
    if (count > COLUMN_LENGTH_MAX)
        cursor_fail(in);
    uint64_t *numbers = unpacker_allocate(unpacker, in, count, sizeof *numbers);
    if (!numbers || !unpack_column(unpacker, in, numbers, count))
        return NULL;
    for (size_t i = 0; most != UINT64_MAX && i < count; i++) {
        if (UNLIKELY(numbers[i] > most)) {
            cursor_fail(in);
            return NULL;
        }
    }
    return numbers;
}
