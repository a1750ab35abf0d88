/*
 * The latest chunks of a recording, in bounded memory. Each chunk has its own types, names and
 * symbols, so whatever is left of them is a whole trace. It belongs to the writer's thread.
 */
#pragma once

#include "record/flight/parts.h"

struct history {
    struct chunk_keeper keeper;
    uint64_t capacity;
    uint64_t size;
    struct kept_chunk *oldest;
    struct kept_chunk *newest;
    uint64_t dropped_until; /* the time up to which events were overwritten, or 0 */
    /* Any thread may set it. Events from this time on stay, even beyond the capacity. */
    _Atomic uint64_t hold;
    bool is_frozen;                  /* nothing is dropped */
    struct kept_chunk *last_lasting; /* or NULL; the later ones are for one snapshot only */
};

void history_init(struct history *history, uint64_t capacity);
void history_deinit(struct history *history);

/* The chunks that come between these two calls are dropped by the second. It must be frozen. */
void history_begin_passing(struct history *history);
void history_drop_passing(struct history *history);

/* Writes it all as one trace, or leaves no file. */
struct error *history_save(const struct history *history, const struct parts *parts,
                           const char *path, uint64_t end, const char *reason);

/* Drops the older half, but never the last chunk. False if there was nothing to drop. */
bool history_halve(struct history *history);
