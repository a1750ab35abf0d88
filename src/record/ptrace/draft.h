/* A record being made, laid out as in a ring. Nothing is allocated. */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/ring_wire.h"

#define DRAFT_SIZE (2U << 20)
#define DRAFT_PIECE_MAX 8192U

struct draft {
    size_t size;
    size_t budget; /* past this size, what is optional is left out */
    bool has_overflowed;
    alignas(8) uint8_t bytes[DRAFT_SIZE + DRAFT_PIECE_MAX];
};

/* Starts afresh with a zeroed head of `size` bytes, and returns it. */
void *draft_begin(struct draft *draft, unsigned kind, size_t size, int32_t pid, int32_t tid,
                  uint64_t ts);

/* Where the next piece goes. There are always DRAFT_PIECE_MAX bytes. */
static inline void *draft_room(struct draft *draft)
{
    return draft->bytes + draft->size;
}

/* Keeps `size` bytes of the room, with their header. */
void draft_keep(struct draft *draft, enum record_part part, unsigned kind, uint32_t detail,
                size_t size);

static inline void draft_mark(struct draft *draft, unsigned kind, uint32_t detail)
{
    draft_keep(draft, PART_PIECE, kind, detail, sizeof(struct piece_header));
}

static inline bool draft_is_over_budget(const struct draft *draft)
{
    return draft->size > draft->budget;
}
