/*
 * Puts the plain text that --tls captures in place of a connection's encrypted bytes.
 *
 * The probes name a TLS stream by the address of OpenSSL's object, and say nothing of a socket.
 * Reading that from the object would depend on OpenSSL's version, and an event loop such as node's
 * never gives OpenSSL the socket at all. So a stream is joined to a connection by what its thread
 * does around the call:
 *
 *   - Text that is read came from the connection that the thread received from last.
 *   - Text that is written goes to the connection that the thread sent to during the call. If there
 *     is none, the text waits for the thread's next send.
 *
 * The connection must look encrypted and have no stream yet. The two stay joined until either ends.
 */
#include "record/sources/requests/connection.h"
#include "record/sources/requests/connections.h"

/* The encrypted side turns once between two texts, and a handshake or an alert may add to that. */
#define BLIND_TURNS_MOST 4
#define USER_ADDRESS_BITS 48

struct socket_use_time {
    uint64_t key, inode, ts;
};

struct tls_thread {
    struct socket_use_time received, sent;
    uint64_t waiting_stream;
    STAILQ_HEAD(, waiting_transfer) waiting; /* what was written to that stream */
};

/* Two live streams with one key would need the same address and the same low half of a pid. */
static uint64_t stream_key(const struct plain_text_record *record)
{
    return record->stream ^ (uint64_t)record->header.pid << USER_ADDRESS_BITS;
}

static struct tls_thread *find_thread(struct connection_table *table, uint32_t tid)
{
    struct tls_thread *thread = map_get_or_allocate(&table->tls_threads, tid, sizeof *thread);
    if (thread && STAILQ_EMPTY(&thread->waiting))
        STAILQ_INIT(&thread->waiting);
    return thread;
}

/* Feeds what waits to the connection. With NULL, that is counted as missed. */
static void settle_waiting(struct connection_table *table, struct tls_thread *thread,
                           struct connection *connection)
{
    table->listener.missed += !connection && !STAILQ_EMPTY(&thread->waiting);
    for (struct waiting_transfer *waiting; (waiting = STAILQ_FIRST(&thread->waiting));) {
        STAILQ_REMOVE_HEAD(&thread->waiting, link);
        if (connection)
            connection_feed(connection, &waiting->transfer);
        waiting_transfer_destroy(table, waiting);
    }
}

static bool join(struct connection *connection, uint64_t stream)
{
    struct connection_table *table = connection->table;
    if (connection->encrypted.stream || !connection->encrypted.looks_encrypted ||
        map_get(&table->by_stream, stream) || !map_put(&table->by_stream, stream, connection))
        return false;
    connection->encrypted.stream = stream;
    connection_start_afresh(connection);
    return true;
}

static struct connection *join_last_used(struct connection_table *table,
                                         const struct socket_use_time *use, uint64_t stream)
{
    struct connection *connection = map_get(&table->by_key, use->key);
    return connection && connection->inode == use->inode && join(connection, stream) ? connection
                                                                                     : NULL;
}

/* A record of TLS begins with its type, from 20 to 23, and the major version 3. */
static bool begins_tls_record(const struct transfer *transfer)
{
    return transfer->head_size >= 2 && transfer->head[0] >= 20 && transfer->head[0] <= 23 &&
           transfer->head[1] == 3;
}

bool plain_text_replaces(struct connection *connection, const struct transfer *transfer)
{
    struct encrypted_side *side = &connection->encrypted;
    side->looks_encrypted |= begins_tls_record(transfer);
    struct tls_thread *thread =
        side->looks_encrypted ? find_thread(connection->table, transfer->tid) : NULL;
    if (!thread)
        return side->stream;
    *(transfer->is_sent ? &thread->sent : &thread->received) =
        (struct socket_use_time){connection->key, connection->inode, transfer->ended};
    if (transfer->is_sent) {
        side->is_fresh = false;
        if (!STAILQ_EMPTY(&thread->waiting) && join(connection, thread->waiting_stream))
            settle_waiting(connection->table, thread, connection);
    } else {
        /* Bytes that came after a pause are not those that end the handshake. */
        if (!side->is_fresh || transfer->arrived > side->read_at)
            side->arrived = transfer->arrived;
        side->is_fresh = true;
        side->read_at = transfer->ended;
    }
    /* The probes are out, as while a debugger is attached. */
    if (side->stream && side->was_sending != transfer->is_sent &&
        ++side->blind_turns >= BLIND_TURNS_MOST) {
        connection_mark_gap(connection);
        side->blind_turns = 0;
    }
    side->was_sending = transfer->is_sent;
    return side->stream;
}

/* NULL if the connection is not known, or not yet. */
static struct connection *join_stream(struct connection_table *table, uint64_t stream,
                                      const struct transfer *transfer)
{
    struct tls_thread *thread = find_thread(table, transfer->tid);
    struct connection *connection = NULL;
    if (thread && (!transfer->is_sent || thread->sent.ts > transfer->began))
        connection =
            join_last_used(table, transfer->is_sent ? &thread->sent : &thread->received, stream);
    if (connection || !thread || !transfer->is_sent) {
        table->listener.missed += !connection;
        return connection;
    }
    if (thread->waiting_stream != stream)
        settle_waiting(table, thread, NULL);
    thread->waiting_stream = stream;
    struct waiting_transfer *waiting = waiting_transfer_create(table, transfer);
    if (waiting)
        STAILQ_INSERT_TAIL(&thread->waiting, waiting, link);
    else
        settle_waiting(table, thread, NULL);
    return NULL;
}

void connections_on_plain_text(void *state, const struct kernel_record *kernel_record)
{
    struct connection_table *table = state;
    const struct plain_text_record *record = (const void *)kernel_record->header;
    table->now = MAX(table->now, record->header.ts);
    table->cpu = kernel_record->cpu;
    uint64_t stream = stream_key(record);
    struct connection *connection = map_get(&table->by_stream, stream);
    uint32_t use = record->header.piece.detail;
    if (use & PLAIN_TEXT_ENDS) {
        /* The connection stays muted, since only an alert can follow. */
        map_remove(&table->by_stream, stream);
        return;
    }
    if (!record->size) {
        if (connection)
            connection_mark_gap(connection);
        return;
    }
    struct socket_pieces pieces;
    socket_pieces_read(&pieces, kernel_record, record->size, &table->room);
    struct transfer *transfer = &pieces.transfer;
    transfer->is_sent = use & PLAIN_TEXT_SENDS;
    transfer->tid = record->header.tid;
    transfer->began = transfer->is_sent ? record->began : table->now;
    transfer->ended = table->now;
    if (!connection && !(connection = join_stream(table, stream, transfer)))
        return;
    if (connection_may_have_lost_records(connection))
        connection_mark_gap(connection);
    struct encrypted_side *side = &connection->encrypted;
    side->blind_turns = 0;
    if (!transfer->is_sent) {
        transfer->arrived = side->arrived;
        side->is_fresh = false;
    }
    connection_feed(connection, transfer);
}

void plain_text_forget_connection(struct connection *connection)
{
    struct map *by_stream = &connection->table->by_stream;
    if (map_get(by_stream, connection->encrypted.stream) == connection)
        map_remove(by_stream, connection->encrypted.stream);
}

void plain_text_forget_thread(struct connection_table *table, int32_t tid)
{
    struct tls_thread *thread = map_remove(&table->tls_threads, (uint64_t)tid);
    if (thread)
        settle_waiting(table, thread, NULL);
    free(thread);
}

void plain_text_deinit(struct connection_table *table)
{
    MAP_FOR_EACH (entry, &table->tls_threads)
        settle_waiting(table, entry->value, NULL);
    map_deinit_and_free(&table->tls_threads);
    map_deinit(&table->by_stream);
}
