/* A compressed block: its two sizes, and its data. */
#pragma once

#include <zstd.h>

#include "input/trace_dat/layout.h"

/* What one block may hold, and what the buffers of all tracks may together. */
#define BLOCK_SIZE_MAX (256U << 20)
#define BLOCKS_TOTAL_MAX (UINT64_C(1) << 30)

/* Zero is ready for use. */
struct block_expander {
    ZSTD_DCtx *zstd;
    struct buffer packed;
    uint64_t total; /* the capacity that it has added to its callers' buffers */
};

void expander_deinit(struct block_expander *expander);

/* Empties the buffer and makes room in it; false past the limits. */
bool expander_make_room(struct block_expander *expander, struct buffer *out, uint64_t size);

/*
 * Replaces `out` with the next block's contents. False for a damaged one, after which the stream
 * can go on unless it has failed.
 */
bool expander_read(struct block_expander *expander, enum compression compression,
                   struct ftrace_stream *stream, struct buffer *out);
