/* Writes unsigned LEB128, the variable-length numbers of .weft files and of protocol buffers. */
#pragma once

#include "base/buffer.h"

enum {
    VARINT_SIZE_MAX = 10,
};

/* Returns the end of what it wrote. */
static inline uint8_t *varint_store(uint8_t *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (uint8_t)(number | 0x80);
    *to++ = (uint8_t)number;
    return to;
}

static inline void put_varint(struct buffer *out, uint64_t number)
{
    uint8_t *room = buffer_room(out, VARINT_SIZE_MAX);
    if (LIKELY(room))
        out->size = (size_t)(varint_store(room, number) - out->data);
}
