#include "base/put.h"

#include <endian.h>
#include <math.h>

#include "base/clock.h"

#define EIGHT_DIGITS UINT64_C(100000000)
#define ASCII_ZEROS UINT64_C(0x3030303030303030)

enum {
    NUMBER_ROOM = 40,
};

static const char hex_digits[] = "0123456789abcdef";

struct piece piece_take(struct arena *arena, struct buffer *scratch)
{
    uint8_t *copy = arena_allocate(arena, scratch->size + PIECE_BLOCK);
    struct piece piece = {copy, copy ? scratch->size : 0};
    if (piece.size)
        memcpy(copy, scratch->data, piece.size);
    scratch->failed |= !copy;
    scratch->size = 0;
    return piece;
}

/* One decimal digit a byte, the first in the lowest. Each step divides all lanes at once. */
static inline uint64_t split_digits(uint32_t number)
{
    uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - tens * 10) << 8;
}

static inline void store_digits(uint8_t *to, uint64_t digits)
{
    digits = htole64(digits | ASCII_ZEROS);
    memcpy(to, &digits, sizeof digits);
}

static inline uint8_t *write_eight_digits(uint8_t *to, uint64_t number)
{
    store_digits(to, split_digits((uint32_t)number));
    return to + 8;
}

static inline uint8_t *write_short(uint8_t *to, uint64_t number)
{
    if (number < 10) {
        *to = (uint8_t)('0' + number);
        return to + 1;
    }
    uint64_t digits = split_digits((uint32_t)number);
    int leading_zeros = __builtin_ctzll(digits) / 8;
    store_digits(to, digits >> (8 * leading_zeros));
    return to + 8 - leading_zeros;
}

/* May scribble on the seven bytes after the number. */
static inline uint8_t *write_unsigned(uint8_t *to, uint64_t number)
{
    if (number < EIGHT_DIGITS)
        return write_short(to, number);
    uint64_t high = number / EIGHT_DIGITS;
    if (high < EIGHT_DIGITS)
        to = write_short(to, high);
    else
        to = write_eight_digits(write_short(to, high / EIGHT_DIGITS), high % EIGHT_DIGITS);
    return write_eight_digits(to, number % EIGHT_DIGITS);
}

static inline void finish(struct buffer *out, const uint8_t *end)
{
    out->size = (size_t)(end - out->data);
}

void put_unsigned(struct buffer *out, uint64_t number)
{
    uint8_t *to = buffer_room(out, NUMBER_ROOM);
    if (LIKELY(to))
        finish(out, write_unsigned(to, number));
}

static void put_binary_digits(struct buffer *out, uint64_t number, int bits)
{
    uint8_t *to = buffer_room(out, NUMBER_ROOM);
    if (!to)
        return;
    *to++ = '0';
    if (number) {
        if (bits == 4)
            *to++ = 'x';
        for (int shift = (63 - __builtin_clzll(number)) / bits * bits; shift >= 0; shift -= bits)
            *to++ = (uint8_t)hex_digits[number >> shift & ((1U << bits) - 1)];
    }
    finish(out, to);
}

void put_hex(struct buffer *out, uint64_t number)
{
    put_binary_digits(out, number, 4);
}

void put_octal(struct buffer *out, uint64_t number)
{
    put_binary_digits(out, number, 3);
}

void put_hex_bytes(struct buffer *out, const void *data, size_t size)
{
    uint8_t *to = buffer_room(out, 2 * size);
    if (!to)
        return;
    for (const uint8_t *bytes = data; size--; bytes++) {
        *to++ = (uint8_t)hex_digits[*bytes >> 4];
        *to++ = (uint8_t)hex_digits[*bytes & 15];
    }
    finish(out, to);
}

/* Writes `scaled` with a point before its last `decimals` digits, of which there are at most 8. */
static inline uint8_t *write_fixed(uint8_t *to, uint64_t scaled, uint64_t scale, int decimals)
{
    to = write_unsigned(to, scaled / scale);
    if (!decimals)
        return to;
    *to++ = '.';
    store_digits(to, split_digits((uint32_t)(scaled % scale)) >> (8 * (8 - decimals)));
    return to + decimals;
}

static bool reads_back(double candidate, double number, bool single_precision)
{
    return single_precision ? (float)candidate == (float)number : candidate == number;
}

/* Both operands of the division are exact, so it rounds just as a parser of the digits does. */
static bool put_short_decimal(struct buffer *out, double number, bool single_precision)
{
    uint8_t *to = buffer_room(out, NUMBER_ROOM);
    uint64_t scale = 1;
    for (int decimals = 0; to && decimals <= 8; decimals++, scale *= 10) {
        double product = number * (double)scale;
        if (product > 0x1p53)
            break;
        uint64_t scaled = (uint64_t)product;
        scaled += product - (double)scaled >= 0.5;
        if (reads_back((double)scaled / (double)scale, number, single_precision)) {
            finish(out, write_fixed(to, scaled, scale, decimals));
            return true;
        }
    }
    return false;
}

void put_float(struct buffer *out, double number, bool single_precision)
{
    if (isnan(number)) {
        PUT_LITERAL(out, "NaN");
        return;
    }
    if (signbit(number)) {
        put_char(out, '-');
        number = -number;
        if (number == 0) { /* many parsers read -0 as the integer 0 */
            PUT_LITERAL(out, "0.0");
            return;
        }
    }
    single_precision &= (float)number == number;
    if (isinf(number)) {
        PUT_LITERAL(out, "Infinity");
    } else if (!put_short_decimal(out, number, single_precision)) {
        char text[NUMBER_ROOM];
        for (int digits = single_precision ? 6 : 15; digits <= 17; digits++) {
            snprintf(text, sizeof text, "%.*g", digits, number);
            if (reads_back(strtod(text, NULL), number, single_precision))
                break;
        }
        buffer_append_text(out, text);
    }
}

void put_seconds(struct buffer *out, uint64_t nanoseconds)
{
    uint8_t *to = buffer_room(out, NUMBER_ROOM);
    if (UNLIKELY(!to))
        return;
    uint64_t seconds = nanoseconds / SECOND;
    uint64_t fraction = nanoseconds % SECOND;
    to[0] = to[1] = ' ';
    to = write_unsigned(to + (seconds < 10) + (seconds < 100), seconds);
    *to++ = '.';
    *to++ = (uint8_t)('0' + fraction / EIGHT_DIGITS);
    finish(out, write_eight_digits(to, fraction % EIGHT_DIGITS));
}

/* Three significant digits of a value that is below 999.5 units, unless the unit is the last. */
static inline uint8_t *write_in_unit(uint8_t *to, uint64_t value, uint64_t unit)
{
    if (value < 10 * unit - unit / 200)
        return write_fixed(to, (value + unit / 200) / (unit / 100), 100, 2);
    if (value < 100 * unit - unit / 20)
        return write_fixed(to, (value + unit / 20) / (unit / 10), 10, 1);
    return write_unsigned(to, value / unit + (value % unit >= unit / 2));
}

void put_duration(struct buffer *out, uint64_t nanoseconds)
{
    uint8_t *to = buffer_room(out, NUMBER_ROOM);
    if (UNLIKELY(!to))
        return;
    if (nanoseconds < MICROSECOND)
        to = mempcpy(write_short(to, nanoseconds), " ns", 3);
    else if (nanoseconds < MILLISECOND - MICROSECOND / 2)
        to = mempcpy(write_in_unit(to, nanoseconds, MICROSECOND), " us", 3);
    else if (nanoseconds < SECOND - MILLISECOND / 2)
        to = mempcpy(write_in_unit(to, nanoseconds, MILLISECOND), " ms", 3);
    else
        to = mempcpy(write_in_unit(to, nanoseconds, SECOND), " s", 2);
    finish(out, to);
}
