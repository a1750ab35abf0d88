/*
 * gzip is the one packing that does not go through libarchive, whose reader ignores the checksum.
 * Other tools' traces have none of their own, so a damaged copy would give wrong values unnoticed.
 */
#include <zlib.h>

#include "input/packed/layer.h"

enum {
    WITH_GZIP_HEADER = 16 + MAX_WBITS,
};

/* Reads on if all the input is used. Afterwards there is none only at the end. */
static struct error *refill(struct packed_layer *layer, z_stream *stream)
{
    if (stream->avail_in)
        return NULL;
    size_t count;
    TRY(input_file_read(layer->source, NULL, layer->in, PACKED_BLOCK_SIZE, &count));
    stream->next_in = layer->in;
    stream->avail_in = (uInt)count;
    return NULL;
}

/* After one stream there may be another, and zeroes with which tar has filled its last block. */
static struct error *find_next_stream(struct packed_layer *layer, z_stream *stream, int *result)
{
    for (;; stream->next_in++, stream->avail_in--) {
        TRY(refill(layer, stream));
        if (!stream->avail_in)
            return NULL;
        if (*stream->next_in) {
            *result = inflateReset(stream);
            return NULL;
        }
    }
}

struct error *unpack_gzip(struct packed_layer *layer)
{
    CLEANUP(inflateEnd) z_stream stream = {.next_out = layer->out, .avail_out = PACKED_BLOCK_SIZE};
    int result = inflateInit2(&stream, WITH_GZIP_HEADER);
    while (result == Z_OK) {
        TRY(refill(layer, &stream));
        result = inflate(&stream, Z_NO_FLUSH);
        if (result == Z_STREAM_END)
            TRY(find_next_stream(layer, &stream, &result));
        if (stream.avail_out && result == Z_OK)
            continue;
        TRY(scratch_append(layer, PACKED_BLOCK_SIZE - stream.avail_out));
        stream.next_out = layer->out;
        stream.avail_out = PACKED_BLOCK_SIZE;
    }
    if (result == Z_MEM_ERROR)
        return error_no_memory();
    if (result == Z_BUF_ERROR)
        damage_note(layer->damage, "its compressed data is cut short");
    else if (result != Z_STREAM_END)
        damage_note(layer->damage, "its compressed data is damaged (%s), so values may be wrong",
                    stream.msg ?: "gzip");
    return NULL;
}
