/* Durations, sizes and counts as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "1.5s", "50ms", "20us", "7ns", "2m", "1h". A bare number is seconds. Errors are ERROR_USAGE. */
struct error *parse_duration(const char *text, uint64_t *nanoseconds);

/* "4096", "64K", "1.5M", "1GiB"; every unit is a power of 1024. */
struct error *parse_size(const char *text, uint64_t *bytes);

/* A whole decimal number within the bounds. */
struct error *parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count);

/* Returned by value, so that `format_size(n).text` can stand in an argument list. */
struct short_text {
    char text[40];
};

struct short_text format_duration(uint64_t nanoseconds); /* "1.25 ms" */
struct short_text format_size(uint64_t bytes);           /* "3.4 MiB" */
struct short_text format_count(uint64_t count);          /* "1,234,567" */
