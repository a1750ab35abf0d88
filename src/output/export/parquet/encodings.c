#include "output/export/parquet/encodings.h"

#include "output/export/parquet/thrift.h"

enum {
    DELTA_BLOCK = 128,
    MINIBLOCKS = 4,
    MINIBLOCK = DELTA_BLOCK / MINIBLOCKS,
};

static size_t bytes_for(uint64_t largest)
{
    return largest ? (size_t)(71 - __builtin_clzll(largest)) / 8 : 0;
}

/* So many bytes of each, and then zeros up to `padded` numbers. */
static void put_packed(struct buffer *out, const uint64_t *numbers, size_t count, size_t padded,
                       size_t width)
{
    uint8_t *room = width ? buffer_room(out, padded * width + sizeof *numbers) : NULL;
    if (!room)
        return;
    for (size_t i = 0; i < count; i++)
        memcpy(room + i * width, &numbers[i], sizeof *numbers);
    memset(room + count * width, 0, (padded - count) * width);
    out->size += padded * width;
}

void encode_bits(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t first = 0; first < count; first += 8) {
        uint64_t byte = 0;
        for (size_t i = first; i < MIN(first + 8, count); i++)
            byte |= (numbers[i] & 1) << i % 8;
        put_char(out, (char)byte);
    }
}

/* A run starts with its length times two if it repeats one value, or else its eighths, plus one. */
void encode_presence(struct buffer *out, const uint8_t *bits, size_t rows, size_t present)
{
    bool are_alike = !present || present == rows;
    size_t size = are_alike ? 1 : (rows + 7) / 8;
    uint8_t head[VARINT_SIZE_MAX];
    size_t head_size = (size_t)(varint_store(head, are_alike ? rows << 1 : size << 1 | 1) - head);
    buffer_append(out, &(uint32_t){(uint32_t)(head_size + size)}, sizeof(uint32_t));
    buffer_append(out, head, head_size);
    buffer_append(out, are_alike ? &(const uint8_t){present != 0} : bits, size);
}

void encode_indexes(struct buffer *out, const uint64_t *indexes, size_t count, size_t limit)
{
    size_t width = bytes_for(limit | 1), alike = 0;
    while (alike < count && indexes[alike] == indexes[0])
        alike++;
    put_char(out, (char)(8 * width));
    if (!count)
        return;
    put_varint(out, alike == count ? count << 1 : (count + 7) / 8 << 1 | 1);
    put_packed(out, indexes, alike == count ? 1 : count, alike == count ? 1 : ALIGN_UP(count, 8),
               width);
}

/* The `count` steps that follow the first number. Differences wrap around, as the format says. */
static void put_delta_block(struct buffer *out, const uint64_t *numbers, size_t count)
{
    uint64_t steps[DELTA_BLOCK], all_bits[MINIBLOCKS] = {0};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        steps[i] = numbers[i + 1] - numbers[i];
        least = MIN(least, (int64_t)steps[i]);
    }
    for (size_t i = 0; i < count; i++)
        all_bits[i / MINIBLOCK] |= steps[i] -= (uint64_t)least;
    put_zigzag(out, least);
    for (size_t i = 0; i < MINIBLOCKS; i++)
        put_char(out, (char)(8 * bytes_for(all_bits[i])));
    for (size_t first = 0; first < count; first += MINIBLOCK)
        put_packed(out, steps + first, MIN(count - first, (size_t)MINIBLOCK), MINIBLOCK,
                   bytes_for(all_bits[first / MINIBLOCK]));
}

void encode_deltas(struct buffer *out, const uint64_t *numbers, size_t count)
{
    put_varint(out, DELTA_BLOCK);
    put_varint(out, MINIBLOCKS);
    put_varint(out, count);
    put_zigzag(out, count ? (int64_t)numbers[0] : 0);
    for (size_t first = 0; first + 1 < count; first += DELTA_BLOCK)
        put_delta_block(out, numbers + first, MIN(count - 1 - first, (size_t)DELTA_BLOCK));
}
