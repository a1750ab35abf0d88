#include "record/sources/requests/transfers.h"

/* Extends a run of bytes by a piece. A run of one piece, as most are, is not copied. */
static void append(const uint8_t **bytes, size_t *size, const struct piece_header *piece,
                   uint8_t *room, size_t capacity)
{
    size_t more = piece->size - sizeof *piece;
    if (!*size) {
        *bytes = (const uint8_t *)(piece + 1);
        *size = more;
    } else if (*size + more <= capacity) {
        if (*bytes != room)
            *bytes = memcpy(room, *bytes, *size);
        memcpy(room + *size, piece + 1, more);
        *size += more;
    }
}

void socket_pieces_read(struct socket_pieces *pieces, const struct kernel_record *record,
                        uint32_t size, struct transfer_room *room)
{
    /* Member by member: to clear the whole, gcc uses an instruction that is slow to start. */
    pieces->description = NULL;
    pieces->arrivals = NULL;
    pieces->origin = NULL;
    pieces->moment = 0;
    pieces->transfer = (struct transfer){.size = size};
    struct transfer *transfer = &pieces->transfer;
    uint64_t position = record->pieces_start, tail_end = 0;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        if (piece->kind == PIECE_INET || piece->kind == PIECE_UNIX) {
            pieces->description = piece;
        } else if (piece->kind == PIECE_ARRIVALS) {
            pieces->arrivals = (const void *)piece;
        } else if (piece->kind == PIECE_MOMENT) {
            pieces->moment = ((const struct moment_piece *)piece)->ts;
        } else if (piece->kind == PIECE_ORIGIN) {
            pieces->origin = (const void *)piece;
        } else if (piece->kind == PIECE_HEAD && piece->detail == transfer->head_size) {
            append(&transfer->head, &transfer->head_size, piece, room->head, sizeof room->head);
        } else if (piece->kind == PIECE_TAIL) {
            if (piece->detail != tail_end)
                transfer->tail_size = 0;
            append(&transfer->tail, &transfer->tail_size, piece, room->tail, sizeof room->tail);
            tail_end = piece->detail + piece->size - sizeof *piece;
        }
    }
    if (tail_end != size)
        transfer->tail_size = 0;
}

struct transfer transfer_take_arrival(struct transfer *rest, uint32_t *position,
                                      const struct arrivals_piece *piece)
{
    const struct arrival *found = NULL;
    for (size_t i = 0; piece && i < ARRIVALS_KEPT; i++) {
        const struct arrival *arrival = &piece->arrivals[i];
        if (*position - arrival->start < arrival->end - arrival->start &&
            (!found || arrival->ts > found->ts))
            found = arrival;
    }
    struct transfer part = *rest;
    part.arrived = found ? MIN(found->ts, part.ended) : rest->arrived;
    uint32_t size = found ? found->end - *position : 0;
    if (!found || size >= rest->head_size) {
        rest->size = 0;
        return part;
    }
    part.size = part.head_size = size;
    part.tail_size = 0;
    rest->size -= size;
    rest->head += size;
    rest->head_size -= size;
    *position += size;
    return part;
}
