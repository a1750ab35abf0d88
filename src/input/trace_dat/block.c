#include "input/trace_dat/block.h"

#include <zlib.h>

/* No block expands by more than this: zstd's run-length blocks are four bytes for 128 KiB. */
#define RATIO_MAX 32768U

void expander_deinit(struct block_expander *expander)
{
    ZSTD_freeDCtx(expander->zstd);
    buffer_deinit(&expander->packed);
}

bool expander_make_room(struct block_expander *expander, struct buffer *out, uint64_t size)
{
    size_t before = out->capacity;
    out->size = 0;
    if (size > BLOCK_SIZE_MAX || (size > before && expander->total + size > BLOCKS_TOTAL_MAX) ||
        !buffer_room(out, size))
        return false;
    expander->total += out->capacity - before;
    return true;
}

/* Both fill all of `out` from all of `packed`. */
static bool expand_zstd(struct block_expander *expander, struct buffer *out)
{
    if (!expander->zstd && !(expander->zstd = ZSTD_createDCtx()))
        return false;
    const struct buffer *packed = &expander->packed;
    return ZSTD_decompressDCtx(expander->zstd, out->data, out->size, packed->data, packed->size) ==
           out->size;
}

static bool expand_zlib(const struct buffer *packed, struct buffer *out)
{
    uLongf length = out->size;
    return uncompress(out->data, &length, packed->data, packed->size) == Z_OK &&
           length == out->size;
}

bool expander_read(struct block_expander *expander, enum compression compression,
                   struct ftrace_stream *stream, struct buffer *out)
{
    uint64_t packed_size = stream_number(stream, 4);
    uint64_t size = stream_number(stream, 4);
    struct ftrace_stream packed = stream_part(stream, packed_size);
    out->size = 0;
    if (packed.failed || size > packed_size * RATIO_MAX ||
        !expander_make_room(expander, &expander->packed, packed_size) ||
        !expander_make_room(expander, out, size) ||
        !stream_read(&packed, expander->packed.data, packed_size))
        return false;
    expander->packed.size = packed_size;
    out->size = size;
    if (size && !(compression == COMPRESSION_ZSTD ? expand_zstd(expander, out)
                                                  : expand_zlib(&expander->packed, out)))
        out->size = 0;
    return out->size == size;
}
