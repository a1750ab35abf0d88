/* The connections, in a table for each shard, so that several threads can follow them. */
#pragma once

#include "record/sources/common/spreading.h"
#include "record/sources/requests/connections.h"
#include "record/sources/source.h"

/* Zero is safe to deinit. It must not move. */
struct connection_shards {
    struct session *session;
    unsigned count;
    struct connection_table *tables[SHARDS_MAX];
    /* A stream without events of its own, to be called at a time when all before is delivered. */
    struct stream ticks;
    uint64_t next_tick;
};

/* From here on, the session's records of sockets and of plain text come to it. */
struct error *connection_shards_init(struct connection_shards *shards, struct session *session);
void connection_shards_deinit(struct connection_shards *shards);

/* As the source's functions of these names. */
void connection_shards_process_changed(struct connection_shards *shards,
                                       const struct process_change *change);
void connection_shards_records_lost(struct connection_shards *shards, uint64_t until);
void connection_shards_finish(struct connection_shards *shards, uint64_t end);
