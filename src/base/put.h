/* Appends numbers and prepared text to a buffer, fast enough for every event. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#define PUT_LITERAL(out, text) buffer_append(out, "" text, sizeof(text) - 1)

enum {
    PIECE_BLOCK = 32,
};

/* Text made ahead of time. It is followed by PIECE_BLOCK readable bytes, to be copied in blocks. */
struct piece {
    const uint8_t *data;
    size_t size;
};

/* Moves the contents of `scratch` into the arena. Without memory, sets `scratch->failed`. */
struct piece piece_take(struct arena *arena, struct buffer *scratch);

static inline void put_piece(struct buffer *out, struct piece piece)
{
    uint8_t *to = buffer_room(out, piece.size + PIECE_BLOCK);
    if (UNLIKELY(!to))
        return;
    for (size_t done = 0; done < piece.size; done += PIECE_BLOCK)
        memcpy(to + done, piece.data + done, PIECE_BLOCK);
    out->size += piece.size;
}

static inline void put_char(struct buffer *out, char character)
{
    buffer_append(out, &character, 1);
}

void put_unsigned(struct buffer *out, uint64_t number);
void put_hex(struct buffer *out, uint64_t number);   /* 0x1f, and 0 for zero */
void put_octal(struct buffer *out, uint64_t number); /* 0644 */
void put_hex_bytes(struct buffer *out, const void *data, size_t size);

static inline void put_signed(struct buffer *out, int64_t number)
{
    if (number < 0)
        put_char(out, '-');
    put_unsigned(out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

/* Digits that read back as the same number, or NaN, Infinity or -Infinity. */
void put_float(struct buffer *out, double number, bool single_precision);

/* "  1.000000250" */
void put_seconds(struct buffer *out, uint64_t nanoseconds);

/* "12.1 us" */
void put_duration(struct buffer *out, uint64_t nanoseconds);
