/* Reads a transfer out of its record's pieces. */
#pragma once

#include "record/protocols/conversation.h"
#include "record/sources/common/kernel.h"
#include "record/sources/common/socket_records.h"

/* All of it points into the record, or into the struct transfer_room. */
struct socket_pieces {
    const struct piece_header *description; /* or NULL */
    const struct arrivals_piece *arrivals;  /* or NULL */
    const struct origin_piece *origin;      /* or NULL */
    uint64_t moment;                        /* of a PIECE_MOMENT, or 0 */
    struct transfer transfer;               /* only its size and its bytes */
};

/* Where bytes that came in several pieces are put together. */
struct transfer_room {
    uint8_t head[PIPELINE_HEAD_MOST];
    uint8_t tail[TAIL_MOST];
};

void socket_pieces_read(struct socket_pieces *pieces, const struct kernel_record *record,
                        uint32_t size, struct transfer_room *room);

/*
 * One read may return bytes that arrived at different times, such as two clients' requests on one
 * HTTP/2 connection. This takes those that arrived together off the front of `rest`, whose first
 * byte is at `*position`. Without a piece, it takes all.
 */
struct transfer transfer_take_arrival(struct transfer *rest, uint32_t *position,
                                      const struct arrivals_piece *piece);
