/* The conversions in a format of the kernel's printf. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CONVERSION_UNSET (-1)
#define CONVERSION_FROM_ARGUMENT (-2)
#define CONVERSION_WIDTH_MAX 1024

struct conversion {
    const char *start; /* its percent sign */
    const char *end;
    char flags[6];
    int width; /* or one of the two above, as is the precision */
    int precision;
    uint8_t size;      /* of an integer argument */
    char letter;       /* '%' for a literal one, and 0 where the format ends too soon */
    char extension[8]; /* what follows %p, such as "I4" */
};

/* The first conversion at or after `text`; false if there is none. */
bool conversion_find(const char *text, uint8_t long_size, struct conversion *conversion);

/* Whether it prints the name of the function at an address. */
bool conversion_is_symbol(const struct conversion *conversion);
