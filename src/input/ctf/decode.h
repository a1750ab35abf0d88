/*
 * Reads values from a packet, of which only a part may be in memory.
 *
 * An event does not state its size, so there is no knowing how much to load before decoding it. The
 * decoder therefore just tries, and if it runs out of bytes, its caller loads more and starts the
 * event again. Fields need not begin on a byte, so all positions are in bits.
 */
#pragma once

#include "input/ctf/layout.h"

enum {
    DECODE_PADDING = 16,         /* bytes that may be read, and are ignored, beyond `limit` */
    DECODE_VALUES_MAX = 1 << 21, /* in one event */
};

enum decode_fault {
    DECODE_FINE,
    DECODE_RAN_OUT,   /* more of the packet is needed */
    DECODE_MALFORMED, /* no more of it would help */
    DECODE_NO_MEMORY,
};

/* Positions are in bits from the start of the packet. */
struct ctf_bits {
    const uint8_t *data; /* holds the byte at `base`, which is a multiple of 8 */
    uint64_t base, position;
    uint64_t limit; /* of what is in memory */
    uint64_t end;   /* of the packet's content */
    uint64_t *slots;
    uint64_t id, clock; /* as an event's header leaves them */
    struct arena *arena;
    size_t values_left;
    enum decode_fault fault;
};

/* Fills one value for each member of a struct. Strings point into the data. */
bool ctf_decode_members(struct ctf_bits *bits, const struct ctf_node *node, struct value *values);

/* Reads a struct only for its slots and roles. */
bool ctf_decode_header(struct ctf_bits *bits, const struct ctf_node *node);

/* A reading with fewer bits than the clock has wrapped around if it is less than the one before. */
static inline uint64_t clock_advance(uint64_t clock, uint64_t reading, unsigned size)
{
    if (size == 64)
        return reading;
    uint64_t mask = (UINT64_C(1) << size) - 1;
    return clock + ((reading - clock) & mask);
}
