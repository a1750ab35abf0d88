/* Untrusted bytes in the byte order of the machine that wrote them. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

struct perf_words {
    struct cursor in;
    bool swapped;
};

static inline struct perf_words words_over(const void *data, size_t size, bool swapped)
{
    return (struct perf_words){{data, size}, swapped};
}

static inline void words_skip(struct perf_words *words, uint64_t size)
{
    cursor_take(&words->in, size);
}

/* The next `count` items of `size` bytes each. */
static inline struct perf_words words_take(struct perf_words *words, uint64_t count, size_t size)
{
    uint64_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = UINT64_MAX;
    return (struct perf_words){cursor_take(&words->in, total), words->swapped};
}

#define DEFINE_WORD(bits)                                                                          \
    static inline uint##bits##_t words_u##bits(struct perf_words *words)                           \
    {                                                                                              \
        uint##bits##_t word;                                                                       \
        if (UNLIKELY(words->in.left < sizeof word))                                                \
            return cursor_fail(&words->in);                                                        \
        memcpy(&word, words->in.next, sizeof word);                                                \
        words->in.next += sizeof word;                                                             \
        words->in.left -= sizeof word;                                                             \
        return words->swapped ? __builtin_bswap##bits(word) : word;                                \
    }

DEFINE_WORD(16)
DEFINE_WORD(32)
DEFINE_WORD(64)

/* The length of the text that starts here: up to a NUL byte, or all that is left. */
static inline size_t words_text_length(const struct perf_words *words)
{
    return strnlen((const char *)words->in.next, words->in.left);
}
