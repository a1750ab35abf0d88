/* Numbers the distinct texts of a column. */
#pragma once

#include "model/value.h"
#include "store/interner.h"

enum {
    RECENT_BITS = 8,
};

struct text_ends {
    uint64_t first, last, length;
};

struct recent_text {
    struct text_ends ends;
    uint32_t number, offset; /* in the dictionary; a number of 0 is none */
};

/* Zero is empty. */
struct dictionary {
    struct interner texts;
    struct recent_text recent[1 << RECENT_BITS];
};

/* The first and the last bytes of a text. With its length, they tell all of one up to 16 long. */
static inline struct text_ends ends_of(const struct value *text)
{
    struct text_ends ends = {.length = text->length};
    size_t length = text->length;
    if (length >= sizeof ends.first) {
        memcpy(&ends.first, text->data, sizeof ends.first);
        memcpy(&ends.last, text->data + length - sizeof ends.last, sizeof ends.last);
    } else {
        for (size_t i = 0; i < length; i++)
            ends.first = ends.first << 8 | (uint8_t)text->data[i];
    }
    return ends;
}

static inline bool has_same_middle(const uint8_t *known, const struct value *text)
{
    uint64_t difference = 0;
    for (size_t i = sizeof difference; i + sizeof difference < text->length;
         i += sizeof difference) {
        uint64_t left, right;
        memcpy(&left, known + i, sizeof left);
        memcpy(&right, text->data + i, sizeof right);
        difference |= left ^ right;
    }
    return !difference;
}

/*
 * Its number in the dictionary, from 1; or 0 without memory. Most columns have a few short texts,
 * and a small cache finds those in a fraction of the time that hashing all their bytes takes.
 */
static inline uint32_t dictionary_find(struct dictionary *dictionary, const struct value *text)
{
    struct text_ends ends = ends_of(text);
    uint64_t hash = (ends.first + ends.length + (ends.last ^ ends.last >> 29)) * 0x9e3779b97f4a7c15;
    struct recent_text *recent = &dictionary->recent[hash >> (64 - RECENT_BITS)];
    struct interner *texts = &dictionary->texts;
    if (LIKELY(recent->number && recent->ends.first == ends.first &&
               recent->ends.last == ends.last && recent->ends.length == ends.length &&
               has_same_middle(texts->keys.data + recent->offset, text)))
        return recent->number;
    uint32_t number = intern(texts, text->data, text->length);
    if (number && text->length)
        *recent =
            (struct recent_text){ends, number, number > 1 ? texts->ends.items[number - 2] : 0};
    return number;
}

static inline void dictionary_clear(struct dictionary *dictionary)
{
    if (interner_count(&dictionary->texts))
        memset(dictionary->recent, 0, sizeof dictionary->recent);
    interner_clear(&dictionary->texts);
}
