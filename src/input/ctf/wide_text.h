/* Text in UTF-16 and UTF-32, which CTF 2 allows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many bytes come before the first unit that is zero, or else all the whole units. */
size_t wide_text_size(const uint8_t *data, size_t size, size_t unit_size);

/* To UTF-8, for which `out` has twice `size` bytes. What is no character becomes U+FFFD. */
size_t wide_text_convert(char *out, const uint8_t *data, size_t size, size_t unit_size,
                         bool is_big_endian);
