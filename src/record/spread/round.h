/* The first half of a spread round's work: from the rings' records to runs of events. */
#pragma once

#include "record/spread/slices.h"

struct round;

/* How many runs a round of this session has. */
size_t round_run_count(const struct session *session);

/* Until round_destroy, all that the session's sources emit goes to the slices. NULL without memory.
 */
struct round *round_create(struct session *session, struct block_pool *pool, struct slices *slices,
                           struct load *load);

/* After round_flush. */
void round_destroy(struct round *round);

/* Starts threads if need be. Returns how many are in use, which may be fewer. */
unsigned round_use_decoders(struct round *round, unsigned count);

/*
 * Delivers up to `horizon`, or less far if that would take over about `ring_bytes_most`, and
 * returns how far. Raises *pressure as a stream's refresh does.
 */
uint64_t round_run(struct round *round, uint64_t horizon, size_t ring_bytes_most,
                   unsigned *pressure);

/* Gives the slices what was emitted since the last round. */
void round_flush(struct round *round);

/* What the session's functions do during spread work, on any of its threads. */
void round_emit(struct round *round, const struct event *event);
void round_tell_shards(struct round *round, shard_listener *listener, void *state,
                       const void *message, size_t size);

/* Whether the calling thread is a decoder. The other two are only for those. */
bool round_is_decoding(void);
const struct task *round_task(int32_t pid, int32_t tid);
const struct stack_service *round_stack_service(void);
