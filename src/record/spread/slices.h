/*
 * The second half of a spread round's work, which goes on while later rounds begin. The decoded
 * events are cut, by time, into slices of about a chunk. An encoder merges one slice's runs, and
 * encodes and compresses them. The recorder's thread then hands the chunks to the writer in order.
 */
#pragma once

#include "record/session.h"
#include "record/spread/load.h"
#include "record/spread/queue.h"

/* All that one round has for one slice. */
struct portion {
    struct portion *next;
    uint64_t floor; /* the time of all that came before it: no event may have an earlier one */
    size_t events;
    size_t ring_bytes; /* about how many they came of */
    struct run_link *runs[];
};

struct slices;

/* A portion has `run_count` runs. NULL without memory. */
struct slices *slices_create(struct session *session, struct block_pool *pool, size_t run_count,
                             struct byte_cost *cost);

/* After slices_settle. */
void slices_destroy(struct slices *slices);

/* Starts threads if need be. Returns how many are in use, which may be fewer. */
unsigned slices_use_encoders(struct slices *slices, unsigned count);

/* How many events a slice should have, and how many more the open one should. */
#define SLICE_EVENTS 28000U
size_t slices_room(const struct slices *slices);

/* With a round's last portion go the blocks in which all its portions and events lie. */
void slices_add(struct slices *slices, struct portion *portion, struct block_list *blocks);

/* Sends the open slice on its way, with the promise that no later event is before `watermark`. */
void slices_close(struct slices *slices, uint64_t watermark);

/* Passes on the slices that are encoded, and waits for more while they hold over `bytes_most`. */
void slices_collect(struct slices *slices, size_t bytes_most);

/* Returns when the writer and the observer have had every event. */
void slices_settle(struct slices *slices);
