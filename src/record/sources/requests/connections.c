/*
 * Keeps a conversation for each connection, and feeds it the transfers in their true order.
 *
 * Order. A transfer is reported when its call returns. Where one thread sends and another reads,
 * the reply can be read before the call that sent the request has returned. So what is received
 * while a send is under way is put aside, and fed after that send.
 *
 * Gaps. A conversation must know if it missed a transfer, or it would pair a reply with the wrong
 * request. TCP numbers its bytes, so there each record shows whether any went unseen, whatever the
 * reason: a full ring, io_uring, or an untraced process that shares the socket. On other sockets,
 * any loss of records counts as a gap.
 *
 * Memory. Past CONNECTIONS_MOST, the connection that has been quiet for longest is forgotten.
 */
#include "record/sources/requests/connections.h"

#include <sys/queue.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/map.h"
#include "record/sources/common/file_names.h"
#include "record/sources/requests/transfers.h"

#define CONNECTIONS_MOST 32768
#define PUT_ASIDE_MOST (4 << 20) /* bytes, for all connections together */
/* A send that takes longer is blocked, and what is received meanwhile is no reply to it. */
#define SEND_PATIENCE (500 * MILLISECOND)
#define SOCKET_NAME_SIZE (2 * UNIX_NAME_MAX + 8)

/* A received transfer that waits for a send to return. Its head and tail follow it. */
struct waiting_transfer {
    STAILQ_ENTRY(waiting_transfer) link;
    struct transfer transfer; /* of size 0 where the peer closed */
    uint8_t bytes[];
};

struct connection {
    struct connection_table *table;
    uint64_t key;
    uint64_t inode;
    struct conversation *conversation; /* NULL before the first transfer */
    struct connection_facts facts;
    bool is_over; /* nothing more on it is a request */
    bool is_described;
    bool has_positions;
    bool is_ticking;
    uint32_t send_position, read_position; /* if every transfer has been seen */
    uint64_t used_at;
    int32_t pid, tid, fd; /* of the latest use */
    uint32_t sender;      /* the thread that is in a call that sends, or 0 */
    uint64_t send_began;
    STAILQ_HEAD(, waiting_transfer) waiting;
    TAILQ_ENTRY(connection) by_use;
    LIST_ENTRY(connection) ticking;
    LIST_ENTRY(connection) of_process;
    struct descriptor descriptor;
    uint32_t name_length;
    uint32_t peer_offset; /* in the name */
    char name[SOCKET_NAME_SIZE];
};

LIST_HEAD(connection_list, connection);

struct connection_table {
    struct session *session;
    struct request_listener listener;
    struct map by_key;
    struct map by_process; /* the pid of their latest use, to a struct connection_list */
    TAILQ_HEAD(, connection) by_use;
    struct connection_list ticking;
    uint64_t now;
    int32_t cpu;
    uint64_t lost_until; /* the end of the latest loss of records */
    size_t put_aside;
    bool is_forgetting;
    struct transfer_room room;
    struct file_names names;
};

static struct event_file file_of(const struct connection *connection)
{
    return (struct event_file){connection->fd, connection->name_length, connection->name,
                               &connection->descriptor};
}

static struct value optional_text(const char *text)
{
    return text ? value_text(text) : value_missing(VALUE_ABSENT);
}

static void emit_request(void *context, const struct found_request *request)
{
    const struct connection *connection = context;
    struct connection_table *table = connection->table;
    bool is_nameless = request->protocol <= PROTOCOL_TLS;
    /* A socket pair often carries bytes one way only, to wake an event loop. */
    if (!request->is_answered && is_nameless && !connection->facts.origin)
        return;
    if (!request->is_answered && table->is_forgetting) {
        table->listener.missed++;
        return;
    }
    uint64_t ts = MAX(table->now, request->end);
    struct value values[REQUEST_FIELD_COUNT] = {
        [REQUEST_PROTOCOL] = value_signed(request->protocol),
        [REQUEST_ROLE] = value_signed(request->role),
        [REQUEST_NAME] = optional_text(request->name),
        [REQUEST_STATUS] = optional_text(request->status),
        [REQUEST_DURATION] = value_unsigned(request->end - MIN(request->start, request->end)),
        [REQUEST_QUEUED] = request->is_queued_known ? value_unsigned(request->queued)
                                                    : value_missing(VALUE_UNKNOWN),
        [REQUEST_PEER] = connection->peer_offset
                             ? value_bytes(connection->name + connection->peer_offset,
                                           connection->name_length - connection->peer_offset)
                             : value_missing(VALUE_UNKNOWN),
        [REQUEST_BYTES] = value_unsigned(request->request_bytes),
        [REQUEST_REPLY_BYTES] = value_unsigned(request->reply_bytes),
        [REQUEST_FAILED] = value_unsigned(request->has_failed),
        [REQUEST_FD] = value_signed(connection->fd),
        [REQUEST_FIRST_TID] = value_signed(request->first_tid),
        [REQUEST_LATE] =
            ts > request->end ? value_unsigned(ts - request->end) : value_missing(VALUE_ABSENT),
    };
    int32_t tid = request->last_tid ? (int32_t)request->last_tid : connection->tid;
    struct event_file file = file_of(connection);
    struct event event = {
        .ts = ts,
        .type = request->is_answered ? &request_type : &unanswered_request_type,
        .values = values,
        .task = session_task(table->session, connection->pid, tid),
        .files = &file,
        .file_count = 1,
        .cpu = ts == request->end ? table->cpu : CPU_UNKNOWN,
    };
    session_emit(table->session, &event);
}

static void emit_retransmission(const struct connection *connection)
{
    struct connection_table *table = connection->table;
    struct event_file file = file_of(connection);
    struct event event = {
        .ts = table->now,
        .type = &retransmission_type,
        .task = session_task(table->session, connection->pid, connection->tid),
        .files = &file,
        .file_count = 1,
        .cpu = CPU_UNKNOWN,
    };
    session_emit(table->session, &event);
}

/* A socket has no addresses before it connects, and a Unix peer no inode before it is accepted. */
static void describe(struct connection *connection, const struct piece_header *piece)
{
    struct file_names *names = &connection->table->names;
    file_names_begin(names);
    file_names_add(names, piece);
    if (!names->count)
        return;
    const struct event_file *file = &names->files[0];
    connection->descriptor = *file->descriptor;
    connection->name_length = MIN(file->length, (uint32_t)sizeof connection->name);
    memcpy(connection->name, file->name, connection->name_length);
    const char *arrow = memmem(connection->name, connection->name_length, "->", 2);
    connection->peer_offset = arrow ? (uint32_t)(arrow + 2 - connection->name) : 0;
    connection->is_described = file->descriptor->remote.port || file->descriptor->peer_identity;
    connection->facts.is_unix = piece->kind == PIECE_UNIX;
    if (connection->facts.is_unix && !connection->facts.origin) {
        /* An accepted socket has its listener's name, and a client seldom has any. */
        const struct unix_piece *ends = (const void *)piece;
        if (!ends->lengths[0] != !ends->lengths[1])
            connection->facts.origin =
                ends->lengths[0] ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED;
    }
}

static void keep_ticking(struct connection *connection)
{
    if (!connection->is_ticking)
        LIST_INSERT_HEAD(&connection->table->ticking, connection, ticking);
    connection->is_ticking = true;
}

/* A transfer of size 0 says that the peer has closed. */
static void feed(struct connection *connection, const struct transfer *transfer)
{
    struct connection_table *table = connection->table;
    if (connection->is_over || (!connection->conversation && !transfer->size))
        return;
    if (!connection->conversation)
        connection->conversation =
            conversation_create(&table->listener, connection, connection->facts);
    if (!connection->conversation) {
        table->listener.missed++;
        connection->facts.is_seen_from_start = false;
        return;
    }
    if (transfer->size)
        conversation_feed(connection->conversation, transfer);
    else
        conversation_end(connection->conversation, CONVERSATION_PEER_CLOSED, transfer->ended);
    if (!connection->is_ticking && conversation_is_holding(connection->conversation))
        keep_ticking(connection);
}

static void feed_waiting(struct connection *connection)
{
    for (struct waiting_transfer *waiting; (waiting = STAILQ_FIRST(&connection->waiting));) {
        STAILQ_REMOVE_HEAD(&connection->waiting, link);
        feed(connection, &waiting->transfer);
        connection->table->put_aside -=
            sizeof *waiting + waiting->transfer.head_size + waiting->transfer.tail_size;
        free(waiting);
    }
}

static bool put_aside(struct connection *connection, const struct transfer *transfer)
{
    struct connection_table *table = connection->table;
    size_t size = sizeof(struct waiting_transfer) + transfer->head_size + transfer->tail_size;
    if (table->put_aside + size > PUT_ASIDE_MOST ||
        table->now > connection->send_began + SEND_PATIENCE)
        return false;
    struct waiting_transfer *waiting = malloc(size);
    if (!waiting)
        return false;
    waiting->transfer = *transfer;
    if (transfer->head_size)
        waiting->transfer.head = memcpy(waiting->bytes, transfer->head, transfer->head_size);
    if (transfer->tail_size)
        waiting->transfer.tail =
            memcpy(waiting->bytes + transfer->head_size, transfer->tail, transfer->tail_size);
    STAILQ_INSERT_TAIL(&connection->waiting, waiting, link);
    table->put_aside += size;
    keep_ticking(connection);
    return true;
}

static void receive(struct connection *connection, const struct transfer *transfer)
{
    if (connection->sender && put_aside(connection, transfer))
        return;
    feed_waiting(connection);
    feed(connection, transfer);
}

static void mark_gap(struct connection *connection)
{
    /* What waited for a send cannot be placed without it. */
    if (connection->conversation)
        conversation_gap(connection->conversation);
    connection->facts.is_seen_from_start = false;
    if (STAILQ_EMPTY(&connection->waiting))
        return;
    feed_waiting(connection);
    if (connection->conversation)
        conversation_gap(connection->conversation);
}

/* Without a record to show its positions, any loss since its last use may have hit a connection. */
static bool may_have_lost_records(const struct connection *connection)
{
    return connection->used_at <= connection->table->lost_until;
}

static void end_conversation(struct connection *connection, enum conversation_ending ending)
{
    feed_waiting(connection);
    if (connection->conversation) {
        conversation_end(connection->conversation, ending, connection->table->now);
        conversation_destroy(TAKE(connection->conversation));
    }
    connection->is_over = true;
}

static void remove_connection(struct connection *connection, enum conversation_ending ending)
{
    struct connection_table *table = connection->table;
    if (may_have_lost_records(connection))
        mark_gap(connection);
    end_conversation(connection, ending);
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
    struct connection_table *table = connection->table;
    table->is_forgetting = true;
    remove_connection(connection, CONVERSATION_ABANDONED);
    table->is_forgetting = false;
}

static struct connection *add_connection(struct connection_table *table,
                                         const struct socket_record *record)
{
    if (table->by_key.count >= CONNECTIONS_MOST)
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
    uint32_t flags = record->header.piece.detail;
    connection->facts.origin = flags & SOCKET_IS_PASSIVE  ? CONNECTION_ACCEPTED
                               : flags & SOCKET_IS_ACTIVE ? CONNECTION_CONNECTED
                                                          : CONNECTION_ORIGIN_UNKNOWN;
    STAILQ_INIT(&connection->waiting);
    TAILQ_INSERT_TAIL(&table->by_use, connection, by_use);
    return connection;
}

static void note_use(struct connection *connection, const struct socket_record *record)
{
    struct connection_table *table = connection->table;
    int32_t pid = (int32_t)record->header.pid;
    if (pid != connection->pid) {
        /* A reply that the last process left without a visible end is that process's. */
        if (connection->conversation && conversation_is_holding(connection->conversation) &&
            (record->header.piece.detail & SOCKET_HAPPENING) == SOCKET_CLOSED)
            return;
        struct connection_list *list =
            map_get_or_allocate(&table->by_process, (uint64_t)pid, sizeof *list);
        if (list) {
            if (connection->pid)
                LIST_REMOVE(connection, of_process);
            LIST_INSERT_HEAD(list, connection, of_process);
            connection->pid = pid;
        }
    }
    connection->tid = (int32_t)record->header.tid;
    connection->fd = record->fd;
    connection->used_at = table->now;
    TAILQ_REMOVE(&table->by_use, connection, by_use);
    TAILQ_INSERT_TAIL(&table->by_use, connection, by_use);
}

/* A position may be ahead by one, since the end of a stream takes a number too. */
static bool is_expected(uint32_t position, uint32_t expected, bool may_have_ended)
{
    return position - expected <= may_have_ended;
}

/* Whether anything was sent or received before this record that no record told of. */
static bool follows_gap(struct connection *connection, const struct socket_record *record,
                        enum socket_happening happening)
{
    uint32_t flags = record->header.piece.detail;
    if (flags & SOCKET_SKIPPED_SOME) {
        connection->has_positions = false;
        return true;
    }
    if (!(flags & SOCKET_HAS_POSITIONS) || happening == SOCKET_CONNECTING) {
        connection->has_positions = false;
        return may_have_lost_records(connection);
    }
    if (happening == SOCKET_SENT)
        connection->send_position += record->size;
    if (happening == SOCKET_RECEIVED)
        connection->read_position += record->size;
    if (flags & SOCKET_HAS_MORE)
        return false;
    /* The other direction's position runs ahead while another thread's call is under way. */
    bool checks_sent = happening == SOCKET_SENT || may_have_lost_records(connection);
    bool checks_read = happening == SOCKET_RECEIVED || may_have_lost_records(connection);
    bool is_gap =
        !connection->has_positions && connection->conversation && may_have_lost_records(connection);
    if (checks_sent || !connection->has_positions) {
        is_gap |= connection->has_positions &&
                  !is_expected(record->send_position, connection->send_position,
                               happening != SOCKET_SENT || !record->size);
        connection->send_position = record->send_position;
    }
    if (checks_read || !connection->has_positions) {
        is_gap |= connection->has_positions &&
                  !is_expected(record->read_position, connection->read_position, true);
        connection->read_position = record->read_position;
    }
    /* Until a connection is made, its positions mean nothing. */
    connection->has_positions |= record->size || happening == SOCKET_ACCEPTED;
    return is_gap;
}

static void on_sent(struct connection *connection, const struct socket_record *record,
                    struct transfer *transfer)
{
    bool is_awaited = connection->sender == record->header.tid;
    transfer->is_sent = true;
    if (is_awaited)
        transfer->began = connection->send_began;
    if (transfer->size)
        feed(connection, transfer);
    if (is_awaited && !(record->header.piece.detail & SOCKET_HAS_MORE)) {
        connection->sender = 0;
        feed_waiting(connection);
    }
}

static void on_received(struct connection *connection, struct socket_pieces *pieces)
{
    struct transfer *rest = &pieces->transfer;
    if (!pieces->arrivals && rest->size)
        receive(connection, rest);
    if (!pieces->arrivals)
        return;
    for (uint32_t position = pieces->arrivals->piece.detail; rest->size;) {
        struct transfer part = transfer_take_arrival(rest, &position, pieces->arrivals->arrivals);
        receive(connection, &part);
    }
}

void connections_on_record(void *state, const struct kernel_record *kernel_record)
{
    struct connection_table *table = state;
    const struct socket_record *record = (const void *)kernel_record->header;
    enum socket_happening happening = record->header.piece.detail & SOCKET_HAPPENING;
    table->now = MAX(table->now, record->header.ts);
    table->cpu = kernel_record->cpu;
    struct connection *connection = map_get(&table->by_key, record->key);
    if (connection && connection->inode != record->inode)
        forget(TAKE(connection));
    if (!connection && happening <= SOCKET_RECEIVED)
        connection = add_connection(table, record);
    if (!connection)
        return;

    struct socket_pieces pieces;
    socket_pieces_read(&pieces, kernel_record, record->size, &table->room);
    pieces.transfer.tid = record->header.tid;
    pieces.transfer.began = pieces.transfer.ended = table->now;
    if (!connection->is_described && pieces.description)
        describe(connection, pieces.description);
    if (happening == SOCKET_RETRANSMITTED) {
        emit_retransmission(connection);
        return;
    }
    if (follows_gap(connection, record, happening))
        mark_gap(connection);
    /* A thread is in one call at a time, so the end of its send was lost. */
    if (connection->sender == record->header.tid && happening != SOCKET_SENT)
        connection->sender = 0;
    note_use(connection, record);
    switch (happening) {
    case SOCKET_ACCEPTED:
    case SOCKET_CONNECTING:
        connection->facts.origin =
            happening == SOCKET_ACCEPTED ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED;
        connection->facts.is_seen_from_start = true;
        break;
    case SOCKET_SENDING:
        connection->sender = record->header.tid;
        connection->send_began = table->now;
        break;
    case SOCKET_SENT:
        on_sent(connection, record, &pieces.transfer);
        break;
    case SOCKET_RECEIVED:
        on_received(connection, &pieces);
        break;
    case SOCKET_PEER_CLOSED:
        receive(connection, &pieces.transfer);
        break;
    case SOCKET_SHUT_DOWN:
        /* A client that has said all still waits for its reply. */
        if (connection->facts.origin == CONNECTION_ACCEPTED)
            end_conversation(connection, CONVERSATION_CLOSED);
        break;
    default:
        remove_connection(connection, CONVERSATION_CLOSED);
    }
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
    for (struct connection *next, *connection = list ? LIST_FIRST(list) : NULL; connection;
         connection = next) {
        next = LIST_NEXT(connection, of_process);
        remove_connection(connection, CONVERSATION_CLOSED);
    }
    free(list);
}

void connections_lose_records(struct connection_table *table, uint64_t from, uint64_t until)
{
    (void)from;
    table->lost_until = MAX(table->lost_until, until);
}

static void report_missed(struct connection_table *table)
{
    if (table->listener.missed)
        session_emit_lost_between(table->session, table->now, table->now, LOSS_OF_REQUESTS,
                                  table->listener.missed, "requests that could not be followed");
    table->listener.missed = 0;
}

bool connections_need_tick(const struct connection_table *table)
{
    return table->listener.missed || !LIST_EMPTY(&table->ticking);
}

void connections_tick(struct connection_table *table, uint64_t now)
{
    set_time(table, now);
    for (struct connection *next, *connection = LIST_FIRST(&table->ticking); connection;
         connection = next) {
        next = LIST_NEXT(connection, ticking);
        if (connection->sender && table->now <= connection->send_began + SEND_PATIENCE)
            continue;
        feed_waiting(connection);
        if (may_have_lost_records(connection))
            mark_gap(connection);
        if (connection->conversation && !connection->sender)
            conversation_tick(connection->conversation, table->now);
        if (!connection->conversation || !conversation_is_holding(connection->conversation)) {
            LIST_REMOVE(connection, ticking);
            connection->is_ticking = false;
        }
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

struct connection_table *connection_table_create(struct session *session)
{
    struct connection_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    table->session = session;
    table->listener.found = emit_request;
    TAILQ_INIT(&table->by_use);
    return table;
}

void connection_table_destroy(struct connection_table *table)
{
    MAP_FOR_EACH (entry, &table->by_key) {
        struct connection *connection = entry->value;
        connection->is_over = true;
        feed_waiting(connection);
        if (connection->conversation)
            conversation_destroy(connection->conversation);
    }
    map_deinit_and_free(&table->by_key);
    map_deinit_and_free(&table->by_process);
    free(table);
}
