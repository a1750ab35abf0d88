/* HTTP/2's compressed headers, in one direction of a connection that we may not have seen all of.
 */
#pragma once

#include "record/protocols/open_requests.h"

/* Zero is for a connection that is seen from its start. */
struct header_decoder {
    struct nghttp2_hd_inflater *inflater;
    bool has_unknown_past;
};

typedef void header_handler(void *context, struct wire_text name, struct wire_text value);

/* Decodes a piece of a block of headers. An unknown header has an empty name. False on failure. */
bool header_decoder_feed(struct header_decoder *decoder, const uint8_t *bytes, size_t size,
                         bool ends_block, header_handler *handler, void *context);

/* Says that headers may have gone unseen. It also releases all memory. */
void header_decoder_forget(struct header_decoder *decoder);
