/*
 * Drains a session's streams on as many threads as the load needs. While that is light, the calling
 * thread does it all. Otherwise decoders take the rings (passes.c) and encoders take stretches of
 * time (slices.c). The trace has the same events in the same order either way.
 */
#pragma once

#include "record/spread/load.h"
#include "record/spread/queue.h"

struct session;

/* Zero never spreads. */
struct spread {
    unsigned threads_most; /* of each kind */
    unsigned threads_set;  /* whatever the load, or 0 */
    struct load load;
    struct block_pool pool;
    struct slices *slices; /* NULL while there is one thread */
};

/* Once the session has its writer. It may use as many threads as `cpus` and the memory allow. */
struct error *spread_init(struct session *session, unsigned cpus);

/* Delivers what is published, up to `horizon`. Returns how full the fullest queue was, in percent.
 */
unsigned spread_drain(struct session *session, uint64_t now, uint64_t horizon);

/* Sends all that was emitted on its way to the file. */
void spread_flush(struct session *session);

/*
 * Waits until the writer and the observer have had every event, and ends the other threads. Until
 * the next spread_drain, an event reaches both as it is emitted.
 */
void spread_settle(struct session *session);

/* The same, for good. */
void spread_end(struct session *session);

/* How many CPUs this process may run on. */
unsigned spread_usable_cpus(void);
