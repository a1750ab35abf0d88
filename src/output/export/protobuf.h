/* Writes the wire format of protocol buffers. */
#pragma once

#include "base/varint.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_SIZED = 2,
};

static inline void proto_tagged(struct buffer *out, uint32_t field, enum wire_type type,
                                uint64_t number)
{
    uint8_t *room = buffer_room(out, 2 * (size_t)VARINT_SIZE_MAX);
    if (LIKELY(room))
        out->size =
            (size_t)(varint_store(varint_store(room, field << 3 | type), number) - out->data);
}

static inline void proto_unsigned(struct buffer *out, uint32_t field, uint64_t number)
{
    proto_tagged(out, field, WIRE_VARINT, number);
}

/* For int32 and int64, which have no zigzag. */
static inline void proto_signed(struct buffer *out, uint32_t field, int64_t number)
{
    proto_tagged(out, field, WIRE_VARINT, (uint64_t)number);
}

/* Also for the bits of a double. Every machine that Weft runs on is little-endian. */
static inline void proto_fixed(struct buffer *out, uint32_t field, uint64_t bits)
{
    put_varint(out, field << 3 | WIRE_FIXED_64);
    buffer_append(out, &bits, sizeof bits);
}

static inline void proto_bytes(struct buffer *out, uint32_t field, const void *data, size_t size)
{
    proto_tagged(out, field, WIRE_SIZED, size);
    buffer_append(out, data, size);
}

/* Begins a message or a packed field, and returns what proto_close needs. */
static inline size_t proto_open(struct buffer *out, uint32_t field)
{
    proto_tagged(out, field, WIRE_SIZED, 0);
    return out->size;
}

/* Most messages are short, so one byte was left for the length; a longer one is moved up. */
static inline void proto_close(struct buffer *out, size_t start)
{
    size_t size = out->size - start;
    size_t extra = (size_t)(63 - __builtin_clzll(size | 1)) / 7;
    if (UNLIKELY(out->failed || !out->data || (extra && !buffer_room(out, extra))))
        return;
    if (extra) {
        memmove(out->data + start + extra, out->data + start, size);
        out->size += extra;
    }
    varint_store(out->data + start - 1, size);
}

/* A string must be UTF-8, so one that is not plain ASCII gets the escapes of a terminal. */
void proto_string(struct buffer *out, uint32_t field, const void *data, size_t size);

static inline void proto_text(struct buffer *out, uint32_t field, const char *text)
{
    proto_string(out, field, text, strlen(text));
}
