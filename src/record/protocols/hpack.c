/*
 * A header may refer to an earlier one, by how many have been added to a table since. A decoder
 * that missed the earlier one would fail at that point, and lose all the rest. So where the past is
 * unknown, we first fill the table with empty headers. A reference to one that we missed then gives
 * an empty header, and a reference to one that we saw is right, as it counts from the newest.
 */
#include "record/protocols/hpack.h"

#include <nghttp2/nghttp2.h>

/* The largest table that is followed. Browsers ask for this much. */
#define TABLE_LIMIT 65536
/* As many headers as the usual table of 4 KiB can hold. */
#define PLACEHOLDERS 128

static bool inflate(nghttp2_hd_inflater *inflater, const uint8_t *bytes, size_t size,
                    bool ends_block, header_handler *handler, void *context)
{
    for (;;) {
        nghttp2_nv header;
        int flags = 0;
        ssize_t used = nghttp2_hd_inflate_hd2(inflater, &header, &flags, bytes, size, ends_block);
        if (used < 0)
            return false;
        bytes += used;
        size -= (size_t)used;
        if ((flags & NGHTTP2_HD_INFLATE_EMIT) && handler)
            handler(context, (struct wire_text){header.name, header.namelen},
                    (struct wire_text){header.value, header.valuelen});
        if (flags & NGHTTP2_HD_INFLATE_FINAL)
            nghttp2_hd_inflate_end_headers(inflater);
        if ((flags & NGHTTP2_HD_INFLATE_FINAL) || (!(flags & NGHTTP2_HD_INFLATE_EMIT) && !size))
            return true;
    }
}

static bool start(struct header_decoder *decoder)
{
    if (nghttp2_hd_inflate_new(&decoder->inflater) != 0 ||
        nghttp2_hd_inflate_change_table_size(decoder->inflater, TABLE_LIMIT) != 0)
        return false;
    static const uint8_t empty_header[] = {0x40, 0, 0};
    for (size_t i = 1; decoder->has_unknown_past && i <= PLACEHOLDERS; i++)
        if (!inflate(decoder->inflater, empty_header, sizeof empty_header, i == PLACEHOLDERS, NULL,
                     NULL))
            return false;
    return true;
}

bool header_decoder_feed(struct header_decoder *decoder, const uint8_t *bytes, size_t size,
                         bool ends_block, header_handler *handler, void *context)
{
    if ((decoder->inflater || start(decoder)) &&
        inflate(decoder->inflater, bytes, size, ends_block, handler, context))
        return true;
    header_decoder_forget(decoder);
    return false;
}

void header_decoder_forget(struct header_decoder *decoder)
{
    if (decoder->inflater)
        nghttp2_hd_inflate_del(decoder->inflater);
    *decoder = (struct header_decoder){.has_unknown_past = true};
}
