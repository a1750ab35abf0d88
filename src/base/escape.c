#include "base/escape.h"

enum style {
    STYLE_BARE,
    STYLE_QUOTED,
    STYLE_JSON,
};

enum {
    GROWTH_MAX = 6,         /* output bytes for one of input: \u001b */
    RAW_BYTE_BASE = 0xef00, /* in the private use area */
};

/* Characters that control a terminal, reorder or hide text, or are not allowed in XML. */
static const struct {
    uint32_t first, last;
} unsafe_ranges[] = {
    {0x80, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200f}, {0x2028, 0x202e},   {0x2060, 0x206f},
    {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xfffe, 0xffff}, {0xe0000, 0xe007f},
};

static bool is_unsafe(uint32_t character)
{
    for (size_t i = 0; i < COUNT_OF(unsafe_ranges) && character >= unsafe_ranges[i].first; i++)
        if (character <= unsafe_ranges[i].last)
            return true;
    return false;
}

/* The length of the well-formed multi-byte sequence at `next`, or 0. */
static size_t decode_utf8(const uint8_t *next, size_t left, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = *next >= 0xf0 ? 4 : *next >= 0xe0 ? 3 : 2;
    if (*next < 0xc2 || *next > 0xf4 || length > left)
        return 0;
    uint32_t code = *next & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((next[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (next[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return 0;
    *character = code;
    return length;
}

static uint8_t *put_code(uint8_t *to, char letter, uint32_t code, int digits)
{
    *to++ = '\\';
    *to++ = (uint8_t)letter;
    while (digits--)
        *to++ = (uint8_t) "0123456789abcdef"[code >> (4 * digits) & 15];
    return to;
}

static uint8_t *put_character(uint8_t *to, uint32_t character, enum style style)
{
    if (character < 0x10000)
        return put_code(to, 'u', character, 4);
    if (style != STYLE_JSON)
        return put_code(to, 'U', character, 8);
    character -= 0x10000;
    to = put_code(to, 'u', 0xd800 + (character >> 10), 4);
    return put_code(to, 'u', 0xdc00 + (character & 0x3ff), 4);
}

static uint8_t *put_byte(uint8_t *to, uint8_t byte, bool digit_follows, enum style style)
{
    static const char letters[128] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    if (byte < 0x80 && letters[byte])
        return put_code(to, letters[byte], 0, 0);
    if (style == STYLE_JSON)
        return put_code(to, 'u', byte < 0x80 ? byte : RAW_BYTE_BASE + byte, 4);
    return byte || digit_follows ? put_code(to, 'x', byte, 2) : put_code(to, '0', 0, 0);
}

/* The characters that stand for stray bytes are themselves written byte by byte. */
static bool stands_for_byte(uint32_t character)
{
    return character >> 7 == (RAW_BYTE_BASE + 0x80) >> 7;
}

/* Writes the one character or stray byte at `*from`, which is not plain ASCII. */
static uint8_t *put_special(uint8_t *to, const uint8_t **from, size_t left, enum style style)
{
    const uint8_t *next = *from;
    uint32_t character = 0;
    size_t length = decode_utf8(next, left, &character);
    if (!length || (style == STYLE_JSON && stands_for_byte(character))) {
        *from += 1;
        return put_byte(to, *next, left > 1 && next[1] >= '0' && next[1] <= '9', style);
    }
    *from += length;
    return is_unsafe(character) ? put_character(to, character, style) : mempcpy(to, next, length);
}

/* Whether all eight bytes are printable ASCII other than the backslash and the double quote. */
static inline bool is_plain_word(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t outside = (word - ones * ' ') | (word + ones) | word;
    uint64_t special = ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return !((outside | special) & ones * 0x80);
}

static inline void escape(struct buffer *out, const uint8_t *next, size_t left, enum style style)
{
    uint8_t *to = buffer_room(out, left * GROWTH_MAX + 2);
    if (!to)
        return;
    if (style != STYLE_BARE)
        *to++ = '"';
    size_t size = left;
    for (uint64_t word; left >= sizeof word; next += sizeof word, left -= sizeof word) {
        memcpy(&word, next, sizeof word);
        if (!is_plain_word(word))
            break;
        memcpy(to, &word, sizeof word);
        to += sizeof word;
    }
    /* One word that overlaps those before it saves a loop whose length cannot be foreseen. */
    uint64_t last = 0;
    if (left < sizeof last && size >= sizeof last)
        memcpy(&last, next + left - sizeof last, sizeof last);
    if (is_plain_word(last)) {
        to += left;
        memcpy(to - sizeof last, &last, sizeof last);
        left = 0;
    }
    for (const uint8_t *end = left ? next + left : next; next != end;) {
        if (*next >= ' ' && *next < 0x7f && *next != '\\' && (*next != '"' || style == STYLE_BARE))
            *to++ = *next++;
        else
            to = put_special(to, &next, (size_t)(end - next), style);
    }
    if (style != STYLE_BARE)
        *to++ = '"';
    out->size = (size_t)(to - out->data);
}

void escape_terminal(struct buffer *out, const void *data, size_t size)
{
    escape(out, data, size, STYLE_BARE);
}

void escape_quoted(struct buffer *out, const void *data, size_t size)
{
    escape(out, data, size, STYLE_QUOTED);
}

void escape_json(struct buffer *out, const void *data, size_t size)
{
    escape(out, data, size, STYLE_JSON);
}

void escape_stray_bytes(struct buffer *out, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t done = 0;
    for (size_t i = 0, length; i < size; i += length ?: 1) {
        uint32_t character = 0;
        length = bytes[i] < 0x80 ? 1 : decode_utf8(bytes + i, size - i, &character);
        if (LIKELY(length && !stands_for_byte(character)))
            continue;
        uint32_t code = RAW_BYTE_BASE + bytes[i];
        uint8_t encoded[] = {0xe0 | code >> 12, 0x80 | (code >> 6 & 0x3f), 0x80 | (code & 0x3f)};
        buffer_append(out, bytes + done, i - done);
        buffer_append(out, encoded, sizeof encoded);
        done = i + 1;
        length = 1;
    }
    if (done < size)
        buffer_append(out, bytes + done, size - done);
}

void escape_xml(struct buffer *out, const char *safe_text)
{
    for (const char *next = safe_text; *next;) {
        size_t length = strcspn(next, "<>&\"'");
        buffer_append(out, next, length);
        next += length;
        if (*next)
            buffer_printf(out, "&#%d;", *next++);
    }
}
