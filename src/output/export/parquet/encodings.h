/*
 * Parquet's encodings of a page's numbers. Widths are rounded up to whole bytes: that is quick to
 * write, and zstd finds repeats only among whole bytes.
 */
#pragma once

#include "base/buffer.h"

/* PLAIN booleans: the lowest bit of each. */
void encode_bits(struct buffer *out, const uint64_t *numbers, size_t count);

/* Definition levels, with their length before them: a bit for each row that has a value. */
void encode_presence(struct buffer *out, const uint8_t *bits, size_t rows, size_t present);

/* RLE_DICTIONARY: indexes that are less than `limit`. */
void encode_indexes(struct buffer *out, const uint64_t *indexes, size_t count, size_t limit);

/* DELTA_BINARY_PACKED */
void encode_deltas(struct buffer *out, const uint64_t *numbers, size_t count);
