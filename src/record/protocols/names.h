/* Makes the names of requests, which must hold no data of a program's users. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With the final NUL. A longer name ends in "...". */
#define REQUEST_NAME_SIZE 256

/* Captured text. It is cut if there was more of it. */
struct wire_text {
    const uint8_t *bytes;
    size_t size;
    bool is_cut;
};

/* "GET /checkout/" and a star, from "GET" and "/checkout/42?card=1". The method may be empty. */
void name_http_request(char name[REQUEST_NAME_SIZE], struct wire_text method,
                       struct wire_text target);

enum sql_dialect {
    SQL_POSTGRES,
    SQL_MYSQL,
};

/* "SELECT a FROM t WHERE b IN (?)", from "SELECT a FROM t WHERE b IN (1, 'x') -- why". */
void name_sql_statement(char name[REQUEST_NAME_SIZE], struct wire_text statement,
                        enum sql_dialect dialect);

/* Puts a word and a space before a name. */
void name_prepend(char name[REQUEST_NAME_SIZE], const char *word);

/* Ends a name that has `size` bytes so far with "...", within its limit and between characters. */
void name_end_with_dots(char name[REQUEST_NAME_SIZE], size_t size);

/* Unlike those of ctype.h, these do not depend on the locale. */
static inline bool is_ascii_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_ascii_upper(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z';
}

static inline bool is_ascii_letter(uint8_t byte)
{
    return is_ascii_upper(byte & ~0x20);
}

static inline uint8_t ascii_lower(uint8_t byte)
{
    return is_ascii_upper(byte) ? byte | 0x20 : byte;
}

/* Whether the bytes are this word, in any case. The word is in lower case. */
static inline bool is_word(const uint8_t *bytes, size_t size, const char *word)
{
    for (size_t i = 0; i < size; i++)
        if (!word[i] || ascii_lower(bytes[i]) != (uint8_t)word[i])
            return false;
    return !word[size];
}
