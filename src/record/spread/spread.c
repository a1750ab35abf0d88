#include "record/spread/spread.h"

#include <malloc.h>
#include <sched.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/kernel.h"
#include "record/spread/round.h"

/* With fewer, the threads would only take turns with each other and with the targets. */
#define CPUS_LEAST 4
#define CPUS_OF_SHARD 4
/* For each pair of threads that memory_plan_thread_pairs allows. */
#define QUEUED_BYTES (12U << 20)
#define ROUND_RING_BYTES (2U << 20)
/* A smaller round on one thread is not worth timing. */
#define TIMED_BYTES_LEAST (64U << 10)

unsigned spread_usable_cpus(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (unsigned)CPU_COUNT(&set) : CPU_SETSIZE;
}

/* A light recording sums up its requests in time order with its waits, and promises little memory.
 */
static unsigned thread_pairs_allowed(const struct session *session)
{
    return session->kernel && !session_has_source(session, "light")
               ? memory_plan_thread_pairs(session->memory)
               : 0;
}

unsigned session_shard_count(const struct session *session)
{
    unsigned wanted = session->kernel ? session_cpu_count(session) / CPUS_OF_SHARD : 0;
    return MAX(MIN(MIN(wanted, SHARDS_MAX), thread_pairs_allowed(session)), 1U);
}

struct error *spread_init(struct session *session, unsigned cpus)
{
    struct spread *spread = &session->spread;
    const char *text = secure_getenv("WEFT_THREADS");
    uint64_t set = 0;
    struct error *error = text && *text ? parse_count(text, 1, THREADS_MAX, &set) : NULL;
    if (error)
        return error_wrap(error, "WEFT_THREADS");
    unsigned wanted = set ? (unsigned)set : cpus < CPUS_LEAST ? 0 : MIN(cpus / 2, THREADS_MAX);
    *spread = (struct spread){
        .threads_most = set == 1 ? 0 : MIN(wanted, thread_pairs_allowed(session)),
        .threads_set = (unsigned)set,
        .pool = {PTHREAD_MUTEX_INITIALIZER},
    };
    load_init(&spread->load);
    return NULL;
}

void spread_flush(struct session *session)
{
    if (!session->round)
        return writer_flush(session->writer, session->latest);
    round_flush(session->round);
    slices_close(session->spread.slices, session->latest);
}

void spread_settle(struct session *session)
{
    struct spread *spread = &session->spread;
    if (!spread->slices)
        return;
    if (session->round) {
        round_flush(session->round);
        round_destroy(session->round);
    }
    slices_settle(spread->slices);
    slices_destroy(TAKE(spread->slices));
    block_pool_trim(&spread->pool);
}

void spread_end(struct session *session)
{
    spread_settle(session);
    session->spread.threads_most = 0;
}

static unsigned count_threads(const struct spread *spread, const struct byte_cost *cost)
{
    return MIN(spread->threads_set ?: load_threads(&spread->load, cost), spread->threads_most);
}

/* Returns how many threads there are; 0 if they cannot be had. */
static unsigned use_threads(struct session *session)
{
    struct spread *spread = &session->spread;
    struct load *load = &spread->load;
    if (!spread->slices) {
        spread->slices =
            slices_create(session, &spread->pool, round_run_count(session), &load->encoding);
        if (!spread->slices || !round_create(session, &spread->pool, spread->slices, load))
            return 0;
        writer_flush(session->writer, session->latest);
    }
    unsigned decoders = round_use_decoders(session->round, count_threads(spread, &load->decoding));
    unsigned encoders = slices_use_encoders(spread->slices, count_threads(spread, &load->encoding));
    return decoders && encoders ? decoders + encoders : 0;
}

static unsigned drain_on_many(struct session *session, uint64_t horizon, size_t pairs)
{
    unsigned pressure = 0;
    for (bool is_done = false; !is_done;) {
        slices_collect(session->spread.slices, pairs * QUEUED_BYTES);
        is_done =
            round_run(session->round, horizon, pairs * ROUND_RING_BYTES, &pressure) == horizon;
    }
    return pressure;
}

struct ring_totals {
    uint64_t published, consumed, records;
};

static struct ring_totals add_up_rings(const struct kernel *kernel)
{
    struct ring_totals totals = {0};
    for (size_t i = 0; i < kernel->reader_count; i++) {
        totals.published += ring_published(&kernel->readers[i]);
        totals.consumed += kernel->readers[i].position;
        totals.records += kernel->readers[i].records;
    }
    return totals;
}

/* Only the rings' share of the time counts, since the sources' own streams do not spread. */
static unsigned drain_on_one(struct session *session, uint64_t horizon, struct ring_totals before)
{
    if (before.published - before.consumed < TIMED_BYTES_LEAST)
        return merge_round(&session->merge, horizon);
    uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID), events_before = session->events;
    unsigned pressure = merge_round(&session->merge, horizon);
    uint64_t time = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
    struct ring_totals after = add_up_rings(session->kernel);
    uint64_t records = after.records - before.records, events = session->events - events_before;
    load_note_cost(&session->spread.load.alone, events > records ? time * records / events : time,
                   after.consumed - before.consumed);
    return pressure;
}

static unsigned drain(struct session *session, uint64_t now, uint64_t horizon)
{
    struct spread *spread = &session->spread;
    if (!spread->threads_most)
        return merge_round(&session->merge, horizon);
    struct ring_totals totals = add_up_rings(session->kernel);
    load_note_arrivals(&spread->load, now, totals.published);
    if (spread->threads_set ? spread->threads_set > 1
                            : load_is_heavy(&spread->load, spread->slices)) {
        unsigned threads = use_threads(session);
        if (threads)
            return drain_on_many(session, horizon, threads / 2);
        session_warn(session, "cannot start more threads, so one must keep up with all events");
        spread_end(session);
    } else if (spread->slices) {
        spread_settle(session);
        malloc_trim(0);
    }
    return drain_on_one(session, horizon, totals);
}

unsigned spread_drain(struct session *session, uint64_t now, uint64_t horizon)
{
    unsigned pressure = drain(session, now, horizon);
    session->latest = MAX(session->latest, horizon);
    return pressure;
}
