/*
 * The table of connections, and what each record does to one. Past CONNECTIONS_MOST, the connection
 * that has been quiet for longest is forgotten, and a request that is open on it counts as missed.
 *
 * So does one on a connection whose descriptor went in a way that does not show whether the socket
 * closed, such as by exec, unless the connection is heard of again.
 */
#include "record/sources/requests/connections.h"

#include "base/clock.h"
#include "record/sources/requests/connection.h"

#define CONNECTIONS_MOST 32768U
/* Without root, a connection counts as closed if it goes unused so long after a close. */
#define HANDOVER_PATIENCE SECOND

static void remove_connection(struct connection *connection, enum conversation_ending ending)
{
    struct connection_table *table = connection->table;
    if (connection_may_have_lost_records(connection))
        connection_mark_gap(connection);
    table->is_forgetting = connection->may_close_unseen;
    connection_end(connection, table->is_forgetting ? CONVERSATION_ABANDONED : ending);
    table->is_forgetting = false;
    plain_text_forget_connection(connection);
    map_remove(&table->by_key, connection->key);
    TAILQ_REMOVE(&table->by_use, connection, by_use);
    if (connection->pid)
        LIST_REMOVE(connection, of_process);
    if (connection->is_ticking)
        LIST_REMOVE(connection, ticking);
    free(connection);
}

/* For a connection whose end was not seen, so that an open request's length is not known. */
static void forget(struct connection *connection)
{
    connection->may_close_unseen = true;
    remove_connection(connection, CONVERSATION_ABANDONED);
}

static struct connection *add_connection(struct connection_table *table,
                                         const struct socket_record *record)
{
    if (table->by_key.count >= CONNECTIONS_MOST >> table->listener.thrift)
        forget(TAILQ_FIRST(&table->by_use));
    struct connection *connection = malloc(sizeof *connection);
    if (!connection || !map_put(&table->by_key, record->key, connection)) {
        free(connection);
        table->listener.missed++;
        return NULL;
    }
    memset(connection, 0, offsetof(struct connection, name));
    connection->table = table;
    connection->key = record->key;
    connection->inode = record->inode;
    connection->used_at = table->now;
    table->has_had_connection = true;
    uint32_t flags = record->header.piece.detail;
    connection->facts.origin = flags & SOCKET_IS_PASSIVE  ? CONNECTION_ACCEPTED
                               : flags & SOCKET_IS_ACTIVE ? CONNECTION_CONNECTED
                                                          : CONNECTION_ORIGIN_UNKNOWN;
    STAILQ_INIT(&connection->waiting);
    TAILQ_INSERT_TAIL(&table->by_use, connection, by_use);
    return connection;
}

void connection_note_use(struct connection *connection, const struct record_header *header,
                         int32_t fd)
{
    struct connection_table *table = connection->table;
    int32_t pid = (int32_t)header->pid;
    if (pid != connection->pid) {
        connection->former_pid = connection->pid;
        connection->former_tid = connection->tid;
        struct connection_list *list =
            map_get_or_allocate(&table->by_process, (uint64_t)pid, sizeof *list);
        if (list) {
            if (connection->pid)
                LIST_REMOVE(connection, of_process);
            LIST_INSERT_HEAD(list, connection, of_process);
            connection->pid = pid;
        }
    }
    connection->tid = (int32_t)header->tid;
    connection->fd = fd;
    connection->closed_at = 0;
    connection->may_close_unseen = false;
    TAILQ_REMOVE(&table->by_use, connection, by_use);
    TAILQ_INSERT_TAIL(&table->by_use, connection, by_use);
}

static bool is_replaced(struct connection *connection, const struct transfer *transfer)
{
    return UNLIKELY(connection->table->reads_plain_text) &&
           plain_text_replaces(connection, transfer);
}

static void on_sent(struct connection *connection, const struct socket_record *record,
                    struct transfer *transfer)
{
    bool is_awaited = connection->sender == record->header.tid || connection->sender == SOME_SENDER;
    transfer->is_sent = true;
    if (is_awaited)
        transfer->began = MIN(transfer->began, connection->send_began);
    if (transfer->size && !is_replaced(connection, transfer))
        connection_feed(connection, transfer);
    if (is_awaited && !(record->header.piece.detail & SOCKET_HAS_MORE))
        connection_end_send(connection);
}

static void on_received(struct connection *connection, struct socket_pieces *pieces)
{
    connection->unread_since = 0;
    uint32_t position = pieces->arrivals ? pieces->arrivals->piece.detail : 0;
    while (pieces->transfer.size) {
        struct transfer part =
            transfer_take_arrival(&pieces->transfer, &position, pieces->arrivals);
        if (!is_replaced(connection, &part))
            connection_receive(connection, &part);
    }
}

/* Bytes that arrived before the recording began have no time, and the end of a stream has none. */
static void on_unread(struct connection *connection, const struct socket_record *record,
                      struct socket_pieces *pieces)
{
    connection->may_close_unseen = false;
    if (!connection->pid)
        connection_note_use(connection, &record->header, record->fd);
    if (!pieces->arrivals || connection->facts.origin != CONNECTION_ACCEPTED)
        return;
    uint32_t position = pieces->arrivals->piece.detail;
    connection->unread_size = record->size;
    connection->unread_since =
        transfer_take_arrival(&pieces->transfer, &position, pieces->arrivals).arrived;
}

static void tell_of_bypass(struct connection_table *table, const struct record_header *header,
                           const char *reason)
{
    if (!map_get(&table->bypassers, header->pid) && map_put(&table->bypassers, header->pid, table))
        session_emit_uncounted(
            table->session, table->now,
            session_task(table->session, (int32_t)header->pid, (int32_t)header->tid),
            LOSS_OF_REQUESTS, reason);
}

static void on_use(struct connection *connection, const struct socket_record *record,
                   enum socket_happening happening, struct socket_pieces *pieces)
{
    if (record->header.piece.detail & SOCKET_SENDS_UNANNOUNCED)
        connection_infer(connection, record, pieces->origin);
    connection_check_for_gap(connection, record);
    /* A thread is in one call at a time, so the end of its send was lost. */
    if (connection->sender == record->header.tid && happening != SOCKET_SENT)
        connection_end_send(connection);
    /* A process that closes a connection may never have had anything to do with its requests. */
    if (happening < SOCKET_CLOSED)
        connection_note_use(connection, &record->header, record->fd);
    connection->used_at = connection->table->now;
    switch (happening) {
    case SOCKET_ACCEPTED:
    case SOCKET_CONNECTING:
        connection->facts.origin =
            happening == SOCKET_ACCEPTED ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED;
        connection->facts.is_seen_from_start = true;
        break;
    case SOCKET_SENDING:
        connection->sender = record->header.tid;
        connection->send_began = connection->table->now;
        break;
    case SOCKET_SENT:
        on_sent(connection, record, &pieces->transfer);
        break;
    case SOCKET_RECEIVED:
        on_received(connection, pieces);
        break;
    case SOCKET_PEER_CLOSED:
        pieces->transfer.size = 0;
        connection_receive(connection, &pieces->transfer);
        break;
    case SOCKET_SHUT_DOWN:
        /* A client that has said all still waits for its reply. */
        if (connection->facts.origin == CONNECTION_ACCEPTED)
            connection_end(connection, CONVERSATION_CLOSED);
        break;
    case SOCKET_DESCRIPTOR_CLOSED:
        if (connection->pid == (int32_t)record->header.pid && connection->fd == record->fd)
            connection_doubt(connection);
        break;
    default:
        connection->may_close_unseen = false;
        remove_connection(connection, CONVERSATION_CLOSED);
    }
}

static struct connection *find_connection(struct connection_table *table,
                                          const struct socket_record *record,
                                          enum socket_happening happening)
{
    struct connection *connection = map_get(&table->by_key, record->key);
    if (connection && connection->inode != record->inode) {
        /* It has been accepted since the program looked at it. */
        if (happening == SOCKET_UNREAD)
            return NULL;
        forget(TAKE(connection));
    }
    if (!connection && happening <= SOCKET_UNREAD)
        connection = add_connection(table, record);
    return connection;
}

void connections_take_transfer(struct connection_table *table, const struct socket_record *record,
                               const struct transfer *transfer)
{
    enum socket_happening happening = record->header.piece.detail & SOCKET_HAPPENING;
    struct connection *connection = find_connection(table, record, happening);
    if (connection)
        on_use(connection, record, happening, &(struct socket_pieces){.transfer = *transfer});
}

void connections_on_record(void *state, const struct kernel_record *kernel_record)
{
    struct connection_table *table = state;
    const struct socket_record *record = (const void *)kernel_record->header;
    enum socket_happening happening = record->header.piece.detail & SOCKET_HAPPENING;
    table->now = MAX(table->now, record->header.ts);
    table->cpu = kernel_record->cpu;
    if (happening > SOCKET_RANGE_CLOSED) {
        tell_of_bypass(table, &record->header,
                       happening == SOCKET_BYPASSED ? "requests that go through io_uring"
                                                    : "requests of a 32-bit program");
        return;
    }
    struct connection *connection = find_connection(table, record, happening);
    if (!connection)
        return;

    struct socket_pieces pieces;
    socket_pieces_read(&pieces, kernel_record, record->size, &table->room);
    pieces.transfer.tid = record->header.tid;
    pieces.transfer.began = pieces.transfer.ended = table->now;
    if (!connection->is_described && pieces.description)
        connection_describe(connection, pieces.description);
    if (pieces.moment)
        *(happening == SOCKET_SENT ? &pieces.transfer.began : &pieces.transfer.arrived) =
            MIN(pieces.moment, table->now);
    if (happening == SOCKET_RETRANSMITTED)
        emit_retransmission(connection);
    else if (happening == SOCKET_LET_GO)
        connection->may_close_unseen |=
            connection->pid == (int32_t)record->header.pid && connection->fd == record->fd;
    else if (happening == SOCKET_STILL_OPEN)
        connection->may_close_unseen = false;
    else if (happening == SOCKET_UNREAD)
        on_unread(connection, record, &pieces);
    else
        on_use(connection, record, happening, &pieces);
}

static void set_time(struct connection_table *table, uint64_t now)
{
    table->now = MAX(table->now, now);
    table->cpu = CPU_UNKNOWN;
}

void connections_end_process(struct connection_table *table, int32_t pid, uint64_t ts)
{
    struct connection_list *list = map_remove(&table->by_process, (uint64_t)pid);
    set_time(table, ts);
    map_remove(&table->bypassers, (uint64_t)pid);
    for (struct connection *next, *connection = list ? LIST_FIRST(list) : NULL; connection;
         connection = next) {
        next = LIST_NEXT(connection, of_process);
        remove_connection(connection, CONVERSATION_CLOSED);
    }
    free(list);
}

void connections_let_go(struct connection_table *table, int32_t pid, uint32_t first, uint32_t last)
{
    struct connection_list *list = map_get(&table->by_process, (uint64_t)pid);
    for (struct connection *connection = list ? LIST_FIRST(list) : NULL; connection;
         connection = LIST_NEXT(connection, of_process))
        if (!connection->closed_at && (uint32_t)connection->fd >= first &&
            (uint32_t)connection->fd <= last)
            connection->may_close_unseen = true;
}

void connections_end_thread(struct connection_table *table, int32_t tid)
{
    plain_text_forget_thread(table, tid);
}

void connections_lose_records(struct connection_table *table, uint64_t until)
{
    table->lost_until = MAX(table->lost_until, until);
    table->has_untold_loss = true;
}

static void report_missed(struct connection_table *table)
{
    if (table->listener.missed)
        session_emit_lost(table->session, table->now, CPU_UNKNOWN, NULL, LOSS_OF_REQUESTS,
                          table->listener.missed, "requests that could not be followed");
    table->listener.missed = 0;
    if (table->has_untold_loss && table->has_had_connection) {
        session_emit_uncounted(table->session, table->now, NULL, LOSS_OF_REQUESTS,
                               "requests among the records that were lost");
        table->has_untold_loss = false;
    }
}

void connections_tick(struct connection_table *table, uint64_t now)
{
    set_time(table, now);
    for (struct connection *next, *connection = LIST_FIRST(&table->ticking); connection;
         connection = next) {
        next = LIST_NEXT(connection, ticking);
        if (!connection->closed_at)
            connection_tick(connection);
        else if (table->now > connection->closed_at + HANDOVER_PATIENCE)
            remove_connection(connection, CONVERSATION_CLOSED);
    }
    report_missed(table);
}

void connections_finish(struct connection_table *table, uint64_t end)
{
    set_time(table, end);
    for (struct connection *next, *connection = TAILQ_FIRST(&table->by_use); connection;
         connection = next) {
        next = TAILQ_NEXT(connection, by_use);
        remove_connection(connection, CONVERSATION_ABANDONED);
    }
    report_missed(table);
}

struct connection_table *connection_table_create(struct session *session, unsigned count)
{
    struct connection_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    table->session = session;
    table->reads_plain_text = session_settings(session)->tls;
    table->listener.found = emit_request;
    /* Each has at least twice its share of the limits, since connections do not divide evenly. */
    while (4U << table->listener.thrift <= count)
        table->listener.thrift++;
    TAILQ_INIT(&table->by_use);
    return table;
}

void connections_start(struct connection_table *table)
{
    table->light = session_light(table->session);
}

void connection_table_destroy(struct connection_table *table)
{
    MAP_FOR_EACH (entry, &table->by_key)
        connection_start_afresh(entry->value);
    plain_text_deinit(table);
    map_deinit(&table->bypassers);
    map_deinit_and_free(&table->by_key);
    map_deinit_and_free(&table->by_process);
    free(table);
}
