/*
 * A program's shared memory, and the reading of its rings. The program may change any byte at any
 * time, so each is read once, into private memory, and checked there.
 */
#pragma once

#include "base/error.h"
#include "model/app_wire.h"

#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

struct mapped_region {
    uint8_t *base;
    struct app_geometry geometry;
    int fd;
};

/* Takes `fd`. Refuses memory that could shrink, and a geometry that does not lie within it. */
struct error *region_open(struct mapped_region *region, int fd, const struct app_geometry *geometry,
                          uint64_t size_max);
void region_close(struct mapped_region *region);

/* True once the program has exited, called exec, or let go of the region. */
bool region_is_deserted(const struct mapped_region *region);

/* Returns the blocks' memory to the system, though the program may keep them mapped. */
void region_discard(const struct mapped_region *region);

static inline struct app_region *region_header(const struct mapped_region *region)
{
    return (struct app_region *)region->base;
}

struct chain_reader {
    uint64_t position;
    uint64_t head; /* as last noted */
    uint64_t block_end;
    uintptr_t origin; /* the address of position 0, were the current block to reach back so far */
    const struct mapped_region *region;
    struct app_ring *shared;
    uint32_t block;
    uint64_t lost; /* as last noted, with the time of the first */
    uint64_t lost_time;
};

void chain_reader_init(struct chain_reader *reader, const struct mapped_region *region,
                       uint32_t index);

/* Notes what has been published and lost. False if the ring is damaged. */
bool chain_reader_note(struct chain_reader *reader);

static inline uint64_t chain_reader_left(const struct chain_reader *reader)
{
    return reader->head - reader->position;
}

/* Consumes noted bytes, and gives back the blocks that it leaves. False if the ring is damaged. */
bool chain_reader_copy(struct chain_reader *reader, void *out, uint64_t size);

/* Consumes noted bytes that all lie in the current block, and returns them. Otherwise NULL. */
static inline const uint64_t *chain_reader_take(struct chain_reader *reader, uint64_t size)
{
    uint64_t position = reader->position;
    if (UNLIKELY(position + size > MIN(reader->head, reader->block_end)))
        return NULL;
    reader->position = position + size;
    return (const uint64_t *)(reader->origin + position);
}
