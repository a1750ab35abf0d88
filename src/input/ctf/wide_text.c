/* The C library's iconv loads modules for these encodings, which the static binary cannot. */
#include "input/ctf/wide_text.h"

#include <string.h>

size_t wide_text_size(const uint8_t *data, size_t size, size_t unit_size)
{
    size_t at = 0;
    while (at + unit_size <= size && memcmp(data + at, &(uint32_t){0}, unit_size) != 0)
        at += unit_size;
    return at;
}

static uint32_t unit_at(const uint8_t *data, size_t unit_size, bool is_big_endian)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < unit_size; i++)
        unit = unit << 8 | data[is_big_endian ? i : unit_size - 1 - i];
    return unit;
}

size_t wide_text_convert(char *out, const uint8_t *data, size_t size, size_t unit_size,
                         bool is_big_endian)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t length = 0;
    for (size_t at = 0; at < size; at += unit_size) {
        uint32_t point = unit_at(data + at, unit_size, is_big_endian);
        uint32_t next =
            unit_size == 2 && at + 2 < size ? unit_at(data + at + 2, 2, is_big_endian) : 0;
        if (point >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        if (point > 0x10ffff || point >> 11 == 0xd800 >> 11)
            point = 0xfffd;
        int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        out[length++] = (char)(leads[more] | point >> (6 * more));
        while (more--)
            out[length++] = (char)(0x80 | (point >> (6 * more) & 0x3f));
    }
    return length;
}
