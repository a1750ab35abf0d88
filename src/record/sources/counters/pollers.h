/*
 * The threads that take the readings, so that no file can stall the recorder. The readers that may
 * block have one each, and all others share one. A thread that is stuck is left behind, and the
 * last to go frees what they share.
 */
#pragma once

#include "record/sources/counters/catalog.h"

struct reading {
    uint64_t ts;
    const struct counter *counter;
    double value;
    int32_t cpu;  /* or -1 */
    int32_t pid;  /* or 0 */
    bool is_last; /* the recording is ending */
};

struct reading_list {
    struct reading *items;
    size_t count;
    size_t capacity;
};

struct pollers;

/*
 * Takes over the catalog, unless it returns NULL for want of memory. With `is_thrifty`, a reader
 * that is dear, or turns out to be, is read less often than `interval`.
 */
struct pollers *pollers_create(struct counter_catalog *catalog, uint64_t interval, bool is_thrifty);

/* Each waits for one more reading of every counter, but only briefly for one that may block. */
struct error *pollers_start(struct pollers *pollers);
void pollers_stop(struct pollers *pollers);

/* Has the last reading taken now, and does not wait for it. */
void pollers_ask_to_stop(struct pollers *pollers);

void pollers_destroy(struct pollers *pollers);

/* While they rest, all read only as often as the dear ones do. */
void pollers_rest(struct pollers *pollers, bool is_resting);

/* The readers hear of it before their next reading. */
void pollers_tell(struct pollers *pollers, enum process_news news, int32_t pid);

/*
 * Appends the new readings, in time order. While many are waiting no more are taken, which loses
 * nothing: the next difference covers the longer time.
 */
void pollers_take_readings(struct pollers *pollers, struct reading_list *readings);

/* The oldest warning, for the caller to free; or NULL. */
char *pollers_take_warning(struct pollers *pollers);
