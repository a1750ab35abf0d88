/* The inside of a round, and its three passes. */
#pragma once

#include "record/rings.h"
#include "record/spread/former_names.h"
#include "record/spread/round.h"
#include "record/spread/worker.h"

#define PORTIONS_MAX 32

struct ring_work {
    struct ring_reader *reader;
    struct decoder *decoder; /* NULL if the ring has nothing for this round */
    uint64_t allowance;      /* bytes */
    uint64_t reach;          /* the horizon, unless the allowance ended the first pass before it */
    size_t records;
    struct run_link *ordered;
    struct run_link *by_shard[SHARDS_MAX];
};

/* Where one thread's events go. */
struct emitter {
    struct queue events;
    struct place place; /* of what is being handled */
    size_t run, portion;
    struct run_link **tail;
    size_t task_events;
    size_t counts[PORTIONS_MAX];
    uint64_t latest[PORTIONS_MAX];
};

struct decoder {
    struct worker worker;
    struct job job;
    struct round *round;
    unsigned number; /* from 1 */
    uint64_t weight; /* of its work in this round */
    size_t shard_records[SHARDS_MAX];
    struct queue lists;
    struct emitter emitter;
    struct name_memo name;
    struct stack_service stacks;
    const struct listed_record *listed; /* the record in hand, if it has a stack */
    struct run_head heap[];
};

struct round {
    struct session *session;
    struct block_pool *pool;
    struct slices *slices;
    struct load *load;
    const struct ring_consumer *consumer;
    size_t ring_count, shard_count;
    struct ring_work *rings;
    struct decoder *shard_decoders[SHARDS_MAX];
    struct decoder *decoders[THREADS_MAX];
    unsigned started, in_use, turn;
    double events_per_record;

    uint64_t floor; /* the session's time as the last round ended */
    uint64_t horizon;
    uint64_t cpu_time; /* the decoders' */
    size_t portion_count;
    struct portion *portions[PORTIONS_MAX];
    uint64_t portion_ends[PORTIONS_MAX]; /* the first time that is not in each */

    /* The recorder's thread's. */
    struct emitter emitter;
    struct queue lists;
    struct run_link *loose; /* the events from between two rounds */
    bool is_in_second_pass;
    struct run_link *notes, **notes_tail;
    struct former_names names;
    struct run_head heap[];
};

static inline void begin_run(const struct round *round, struct emitter *emitter, size_t run)
{
    emitter->run = run;
    emitter->portion = 0;
    emitter->tail = &round->portions[0]->runs[run];
}

/* The first and the third are a decoder's jobs. */
void pass_list(struct job *job);
void pass_decode(struct job *job);

/* Lowers the horizon if the sources' own streams hold more than `bytes_most` of events. */
void pass_order(struct round *round, size_t bytes_most);

/* The `from_record` of a decoder's stack service. */
const struct stack *decoder_finish_stack(void *context, const struct kernel_record *record);
