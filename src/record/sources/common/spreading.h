/*
 * For a source whose records are too many for one thread. Under heavy load, the handlers that are
 * named here run on several threads at once. A source that does not use this is never affected.
 *
 * They run only while the recorder's thread waits for them. So they may read whatever the source's
 * other functions change, if they can do with its state at the end of the round. Of the session,
 * they may use the functions that emit, warn and fail, and session_task, session_settings and
 * kernel_event. Their events still take their exact places in the trace.
 *
 * Name them in `create` or `poll`, once the handler is set.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct record_header;
struct session;

/* The most threads that run such handlers. For scratch memory, see kernel_record.thread. */
#define THREADS_MAX 64U

/* Whether the kind's handler needs to have seen no more than the earlier records of the same ring.
 */
void session_spread_by_ring(struct session *session, unsigned kind, bool is_allowed);

/*
 * State that crosses CPUs, such as a table of connections, can be kept in shards. One thread at a
 * time has a shard, and handles its records in time order. They must have no stacks. The count of
 * shards depends on the machine, and not on the load.
 */
#define SHARDS_MAX 32U
unsigned session_shard_count(const struct session *session);

/* Runs on any thread, and changes nothing. With NO_SHARD, the recorder's thread has the record. */
#define NO_SHARD SHARDS_MAX
typedef unsigned kernel_sorter(void *state, const struct record_header *header);
void session_spread_by_shard(struct session *session, unsigned kind, kernel_sorter *sort);

/*
 * How the recorder's thread reaches the shards in the course of a round. Each is told at this place
 * among its records, perhaps later and with a copy of the message.
 */
typedef void shard_listener(void *state, unsigned shard, const void *message);
void session_tell_shards(struct session *session, shard_listener *listener, void *state,
                         const void *message, size_t size);
