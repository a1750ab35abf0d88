/* The format's variable-length numbers and strings. Failures are sticky, to be checked once. */
#pragma once

#include "base/cursor.h"
#include "base/varint.h"

static inline void put_number(struct buffer *out, uint64_t number)
{
    put_varint(out, number);
}

/* Zigzag: numbers that are small as two's complement are short. */
static inline void put_signed(struct buffer *out, uint64_t number)
{
    put_number(out, (number << 1) ^ -(number >> 63));
}

static inline void put_string(struct buffer *out, const void *data, size_t size)
{
    put_number(out, size);
    buffer_append(out, data, size);
}

/* NULL is stored as "". */
static inline void put_text(struct buffer *out, const char *text)
{
    put_string(out, text, text ? strlen(text) : 0);
}

static inline uint64_t take_number(struct cursor *in)
{
    return cursor_uleb(in);
}

static inline uint64_t take_at_most(struct cursor *in, uint64_t most)
{
    uint64_t number = take_number(in);
    return number <= most ? number : cursor_fail(in);
}

static inline uint64_t take_signed(struct cursor *in)
{
    uint64_t number = take_number(in);
    return (number >> 1) ^ -(number & 1);
}

static inline struct cursor take_string(struct cursor *in)
{
    return cursor_take(in, take_number(in));
}
