/* Reads little-endian numbers, varints and strings from untrusted bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/*
 * A read past the end sets `failed`. From then on the cursor gives only zeros and empty strings, so
 * a caller need check only once.
 */
struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){data, size, false};
}

/* Always false, for use in a return statement. */
static inline bool cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
    return false;
}

/* Steps over `size` bytes, and returns a cursor over them. Its `next` is never NULL. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left)
        cursor_fail(cursor);
    if (cursor->failed || !size)
        return (struct cursor){(const uint8_t *)"", 0, cursor->failed};
    cursor->next += size;
    cursor->left -= size;
    return cursor_over(cursor->next - size, size);
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    if (!bytes.failed && size <= sizeof value)
        memcpy(&value, bytes.next, size);
    return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_unsigned(cursor, size), (unsigned)size * 8);
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->left; shift += 7) {
        uint8_t byte = *cursor->next++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed ? (uint64_t)sign_extend(value, shift + 7) : value;
    }
    return cursor_fail(cursor);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

/* In two's complement, so that arithmetic on hostile values wraps rather than overflows. */
static inline uint64_t cursor_sleb(struct cursor *cursor)
{
    return cursor_leb(cursor, true);
}

static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->next, cursor->left) : 0;
    return (const char *)cursor_take(cursor, length + 1).next;
}

/* The length that begins a DWARF unit. It also tells whether its offsets have 4 bytes or 8. */
static inline uint64_t cursor_unit_length(struct cursor *cursor, size_t *offset_size)
{
    uint64_t length = cursor_unsigned(cursor, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? cursor_unsigned(cursor, 8) : length;
}
