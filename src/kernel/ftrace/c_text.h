/* The little of C's text that formats hold: the names of integer types, and string literals. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct integer_type {
    uint8_t size; /* 0 for a name that is not known */
    bool is_signed;
};

/* Takes the likes of "const unsigned long", "__u16" and "void *". */
struct integer_type c_integer_type(const char *name, size_t length, uint8_t long_size);

static inline bool c_is_name_character(char character)
{
    return (unsigned)((character | ' ') - 'a') < 26 || (unsigned)(character - '0') < 10 ||
           character == '_';
}

/* Copies `length` bytes with their escapes undone, and returns the end. `to` may be `from`. */
char *c_unescape(char *to, const char *from, size_t length);
