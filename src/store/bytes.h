/* The format's variable-length numbers and strings. Failures are sticky, to be checked once. */
#pragma once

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

/* Untrusted bytes. Once it has failed, it gives only zeros and empty strings. */
struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

/* Always false, for use in a return statement. */
static inline bool cursor_fail(struct cursor *in)
{
    in->left = 0;
    in->failed = true;
    return false;
}

static inline struct cursor take_bytes(struct cursor *in, uint64_t size)
{
    if (size > in->left)
        cursor_fail(in);
    if (in->failed || !size)
        return (struct cursor){(const uint8_t *)"", 0, in->failed};
    in->next += size;
    in->left -= size;
    return (struct cursor){in->next - size, size};
}

static inline uint64_t take_number(struct cursor *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && in->left; shift += 7) {
        uint8_t byte = *in->next++;
        in->left--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return cursor_fail(in);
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
    return take_bytes(in, take_number(in));
}
