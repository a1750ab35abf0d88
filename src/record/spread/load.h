/*
 * How many threads the load needs. Rings last some tens of milliseconds, and a single round on too
 * few threads can take longer than that. So the need is foretold, before a round, from the rate at
 * which bytes have come and from what a byte has cost lately. It rises at once and falls slowly.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Recent totals, in which older rounds count for less. */
struct byte_cost {
    double nanoseconds, bytes;
};

struct load {
    struct byte_cost alone; /* on one thread */
    struct byte_cost ordering, decoding,
        encoding;       /* on many; the first is the recorder's thread's */
    double rate;        /* bytes a nanosecond: the recent peak */
    uint64_t since;     /* the last measurement of the rate, or 0 */
    uint64_t published; /* as of then */
};

void load_init(struct load *load);

/* `published` is the sum of all bytes that the rings have ever had. */
void load_note_arrivals(struct load *load, uint64_t now, uint64_t published);
void load_note_cost(struct byte_cost *cost, uint64_t nanoseconds, uint64_t bytes);

/* Whether it is too much for one thread. A load near the limit keeps the answer that it had. */
bool load_is_heavy(struct load *load, bool was_heavy);

/* For the load's decoding or its encoding. At least 1. */
unsigned load_threads(const struct load *load, const struct byte_cost *cost);
