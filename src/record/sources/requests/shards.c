#include "record/sources/requests/shards.h"

#include "base/clock.h"
#include "record/sources/common/rootless.h"
#include "record/sources/requests/exchange_records.h"

/* Ticks fall on its multiples, so that what they find does not depend on when rounds end. */
#define TICK_PERIOD (50 * MILLISECOND)

/* What bears on connections of any shard. */
struct news {
    enum {
        NEWS_TICK,
        NEWS_LOSS,
        NEWS_PROCESS_END,
        NEWS_THREAD_END,
        NEWS_LET_GO,
    } kind;
    uint64_t ts;
    int32_t id;
    uint32_t first, last; /* descriptors */
};

static void hear(void *state, unsigned shard, const void *message)
{
    const struct connection_shards *shards = state;
    const struct news *news = message;
    if (shard >= shards->count)
        return;
    struct connection_table *table = shards->tables[shard];
    switch (news->kind) {
    case NEWS_TICK:
        connections_tick(table, news->ts);
        break;
    case NEWS_LOSS:
        connections_lose_records(table, news->ts);
        break;
    case NEWS_PROCESS_END:
        connections_end_process(table, news->id, news->ts);
        break;
    case NEWS_THREAD_END:
        connections_end_thread(table, news->id);
        break;
    case NEWS_LET_GO:
        connections_let_go(table, news->id, news->first, news->last);
    }
}

static void tell(struct connection_shards *shards, struct news news)
{
    session_tell_shards(shards->session, hear, shards, &news, sizeof news);
}

static uint64_t refresh_ticks(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    struct connection_shards *shards = CONTAINER_OF(stream, struct connection_shards, ticks);
    if (!shards->next_tick)
        shards->next_tick = ALIGN_UP(session_latest(shards->session), TICK_PERIOD);
    return shards->next_tick;
}

static uint64_t deliver_tick(struct stream *stream, uint64_t until)
{
    (void)until;
    struct connection_shards *shards = CONTAINER_OF(stream, struct connection_shards, ticks);
    tell(shards, (struct news){NEWS_TICK, shards->next_tick});
    return shards->next_tick += TICK_PERIOD;
}

static unsigned sort_socket_record(void *state, const struct record_header *header)
{
    const struct connection_shards *shards = state;
    enum socket_happening happening = header->piece.detail & SOCKET_HAPPENING;
    if (happening == SOCKET_RANGE_CLOSED)
        return NO_SHARD;
    uint64_t key =
        happening > SOCKET_RANGE_CLOSED ? header->pid : ((const struct socket_record *)header)->key;
    return (unsigned)(((key * 0x9e3779b97f4a7c15ULL) >> 32) * shards->count >> 32);
}

static void on_socket_record(void *state, const struct kernel_record *record)
{
    struct connection_shards *shards = state;
    const struct socket_record *socket = (const void *)record->header;
    unsigned shard = sort_socket_record(shards, record->header);
    if (LIKELY(shard != NO_SHARD))
        connections_on_record(shards->tables[shard], record);
    else
        tell(shards, (struct news){NEWS_LET_GO, .id = (int32_t)socket->header.pid,
                                   (uint32_t)socket->fd, socket->size});
}

static unsigned sort_plain_text(void *state, const struct record_header *header)
{
    (void)state, (void)header;
    return 0;
}

struct error *connection_shards_init(struct connection_shards *shards, struct session *session)
{
    *shards = (struct connection_shards){
        .session = session,
        /* Plain text finds its connection by what its thread did last, on whichever socket. */
        .count = session_settings(session)->tls ? 1 : session_shard_count(session),
        .ticks = {refresh_ticks, deliver_tick},
    };
    for (unsigned i = 0; i < shards->count; i++)
        if (!(shards->tables[i] = connection_table_create(session, shards->count)))
            return error_no_memory();
    session_on_record(session, RECORD_SOCKET, on_socket_record, shards);
    session_spread_by_shard(session, RECORD_SOCKET, sort_socket_record);
    session_on_record(session, RECORD_PLAIN_TEXT, connections_on_plain_text, shards->tables[0]);
    session_spread_by_shard(session, RECORD_PLAIN_TEXT, sort_plain_text);
    /* Only a light recording has these, and it has one shard. */
    session_on_record(session, RECORD_EXCHANGE, connections_on_exchange, shards->tables[0]);
    return session_add_stream(session, &shards->ticks);
}

void connection_shards_deinit(struct connection_shards *shards)
{
    if (shards->session)
        session_remove_stream(shards->session, &shards->ticks);
    for (unsigned i = 0; i < shards->count && shards->tables[i]; i++)
        connection_table_destroy(shards->tables[i]);
}

void connection_shards_process_changed(struct connection_shards *shards,
                                       const struct process_change *change)
{
    if (change->kind == PROCESS_EXITED)
        tell(shards, (struct news){NEWS_PROCESS_END, change->ts, change->task->pid});
    else if (change->kind == PROCESS_EXECED)
        tell(shards, (struct news){NEWS_LET_GO, .id = change->task->pid, 0, UINT32_MAX});
    else if (change->kind == THREAD_EXITED && session_settings(shards->session)->tls)
        tell(shards, (struct news){NEWS_THREAD_END, .id = change->task->tid});
}

void connection_shards_records_lost(struct connection_shards *shards, uint64_t until)
{
    tell(shards, (struct news){NEWS_LOSS, until});
}

void connection_shards_finish(struct connection_shards *shards, uint64_t end)
{
    for (unsigned i = 0; i < shards->count; i++)
        connections_finish(shards->tables[i], end);
}
