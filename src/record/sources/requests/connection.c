/*
 * Feeds a connection's transfers to its conversation, in their true order.
 *
 * Order. A transfer is reported when its call returns. Where one thread sends and another reads,
 * the reply can be read before the call that sent the request has returned. So what is received
 * while a send is under way is put aside, and fed after that send.
 *
 * Gaps. A conversation must know if it missed a transfer, or it would pair a reply with the wrong
 * request. TCP numbers its bytes, so there each record shows whether any went unseen, whatever the
 * reason: a full ring, io_uring, or an untraced process that shares the socket. On other sockets,
 * any loss of records counts as a gap.
 */
#include "record/sources/requests/connection.h"

#include "base/clock.h"

#define PUT_ASIDE_MOST (4 << 20) /* bytes, for all connections together */
/* A send that takes longer is blocked, and what is received meanwhile is no reply to it. */
#define SEND_PATIENCE (500 * MILLISECOND)

/* A socket has no addresses before it connects, and a Unix peer no inode before it is accepted. */
void connection_describe(struct connection *connection, const struct piece_header *piece)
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
    if (connection->facts.is_unix && connection->protocol == PROTOCOL_TCP)
        connection->protocol = PROTOCOL_UNIX;
    if (connection->facts.is_unix && !connection->facts.origin) {
        /* An accepted socket has its listener's name, and a client seldom has any. */
        const struct unix_piece *ends = (const void *)piece;
        if (!ends->lengths[0] != !ends->lengths[1])
            connection->facts.origin =
                ends->lengths[0] ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED;
    }
}

static size_t size_of_copy(const struct transfer *transfer)
{
    return sizeof(struct waiting_transfer) + transfer->head_size + transfer->tail_size;
}

struct waiting_transfer *waiting_transfer_create(struct connection_table *table,
                                                 const struct transfer *transfer)
{
    size_t size = size_of_copy(transfer);
    struct waiting_transfer *waiting =
        table->put_aside + size <= PUT_ASIDE_MOST ? malloc(size) : NULL;
    if (!waiting)
        return NULL;
    table->put_aside += size;
    waiting->transfer = *transfer;
    if (transfer->head_size)
        waiting->transfer.head = memcpy(waiting->bytes, transfer->head, transfer->head_size);
    if (transfer->tail_size)
        waiting->transfer.tail =
            memcpy(waiting->bytes + transfer->head_size, transfer->tail, transfer->tail_size);
    return waiting;
}

void waiting_transfer_destroy(struct connection_table *table, struct waiting_transfer *waiting)
{
    table->put_aside -= size_of_copy(&waiting->transfer);
    free(waiting);
}

static void keep_ticking(struct connection *connection)
{
    if (!connection->is_ticking)
        LIST_INSERT_HEAD(&connection->table->ticking, connection, ticking);
    connection->is_ticking = true;
}

void connection_feed(struct connection *connection, const struct transfer *transfer)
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
        connection_feed(connection, &waiting->transfer);
        waiting_transfer_destroy(connection->table, waiting);
    }
}

static bool awaits_send(const struct connection *connection)
{
    return connection->sender && connection->table->now <= connection->send_began + SEND_PATIENCE;
}

void connection_receive(struct connection *connection, const struct transfer *transfer)
{
    struct waiting_transfer *waiting =
        awaits_send(connection) ? waiting_transfer_create(connection->table, transfer) : NULL;
    if (waiting) {
        STAILQ_INSERT_TAIL(&connection->waiting, waiting, link);
        keep_ticking(connection);
        return;
    }
    feed_waiting(connection);
    connection_feed(connection, transfer);
}

void connection_end_send(struct connection *connection)
{
    connection->sender = 0;
    feed_waiting(connection);
}

void connection_mark_gap(struct connection *connection)
{
    connection->facts.is_seen_from_start = false;
    if (connection->conversation)
        conversation_gap(connection->conversation);
    if (STAILQ_EMPTY(&connection->waiting))
        return;
    /* The gap may lie on either side of these. */
    feed_waiting(connection);
    if (connection->conversation)
        conversation_gap(connection->conversation);
}

/*
 * Takes the position that a record shows, and tells whether it is further on than was expected. It
 * may be behind, if another thread's call ended while the record was being made. `slack` allows for
 * the end of the stream, which takes a number too.
 */
static bool has_run_ahead(uint32_t *expected, uint32_t shown, uint32_t slack)
{
    if (!position_is_before(*expected + slack, shown))
        return false;
    *expected = shown;
    return true;
}

static bool follows_gap(struct connection *connection, const struct socket_record *record)
{
    uint32_t flags = record->header.piece.detail, happening = flags & SOCKET_HAPPENING;
    bool may_have_lost = connection_may_have_lost_records(connection);
    if (!(flags & SOCKET_HAS_POSITIONS) || happening == SOCKET_CONNECTING)
        return may_have_lost || flags & SOCKET_SKIPPED_SOME;
    if (happening == SOCKET_SENT)
        connection->send_position += record->size;
    if (happening == SOCKET_RECEIVED)
        connection->read_position += record->size;
    if (flags & SOCKET_HAS_MORE)
        return false;
    if (!connection->has_positions) {
        connection->send_position = record->send_position;
        connection->read_position = record->read_position;
        /* Until a connection is made, its positions mean nothing. */
        connection->has_positions = record->size || happening == SOCKET_ACCEPTED;
        return may_have_lost || flags & SOCKET_SKIPPED_SOME;
    }
    /* A position also runs ahead while another thread's call is under way. */
    bool is_gap = may_have_lost && connection->encrypted.stream;
    bool has_sent = happening == SOCKET_SENT && record->size;
    if (happening == SOCKET_SENT || !connection->sender || may_have_lost)
        is_gap |= has_run_ahead(&connection->send_position, record->send_position, !has_sent);
    if (happening == SOCKET_RECEIVED || may_have_lost)
        is_gap |= has_run_ahead(&connection->read_position, record->read_position, 1);
    /* In a call's own direction its position is exact, which ours is not if we joined mid-call. */
    if (has_sent)
        connection->send_position = record->send_position;
    if (happening == SOCKET_RECEIVED)
        connection->read_position = record->read_position;
    return is_gap;
}

void connection_infer(struct connection *connection, const struct socket_record *record,
                      const struct origin_piece *origin)
{
    uint32_t flags = record->header.piece.detail, happening = flags & SOCKET_HAPPENING;
    if (origin && !connection->has_positions) {
        uint32_t moved = record->send_position - origin->send_position + record->read_position -
                         origin->read_position;
        connection->facts.is_seen_from_start |= moved == record->size;
        connection->has_positions = connection->facts.is_seen_from_start;
        connection->send_position = origin->send_position;
        connection->read_position = origin->read_position;
    }
    /* What splice reads passes no hook. A reset moves the other position. */
    if (happening == SOCKET_CLOSED && connection->has_positions) {
        connection->send_position = record->send_position;
        if (has_run_ahead(&connection->read_position, record->read_position, 1))
            connection_mark_gap(connection);
    }
    if (happening == SOCKET_RECEIVED && connection->has_positions && !connection->sender &&
        position_is_before(connection->send_position + 1, record->send_position)) {
        connection->sender = SOME_SENDER;
        connection->send_began = connection->table->now;
    }
}

void connection_check_for_gap(struct connection *connection, const struct socket_record *record)
{
    if (follows_gap(connection, record))
        connection_mark_gap(connection);
}

void connection_doubt(struct connection *connection)
{
    connection->closed_at = connection->table->now;
    keep_ticking(connection);
}

void connection_tick(struct connection *connection)
{
    if (awaits_send(connection))
        return;
    feed_waiting(connection);
    if (connection_may_have_lost_records(connection))
        connection_mark_gap(connection);
    if (connection->conversation && !connection->sender)
        conversation_tick(connection->conversation, connection->table->now);
    if (!connection->conversation || !conversation_is_holding(connection->conversation)) {
        LIST_REMOVE(connection, ticking);
        connection->is_ticking = false;
    }
}

void connection_start_afresh(struct connection *connection)
{
    bool was_over = connection->is_over;
    connection->is_over = true;
    feed_waiting(connection);
    connection->is_over = was_over;
    conversation_destroy(TAKE(connection->conversation));
}

void connection_end(struct connection *connection, enum conversation_ending ending)
{
    feed_waiting(connection);
    connection->has_unanswered = false;
    if (connection->conversation)
        conversation_end(connection->conversation,
                         connection->closed_at ? CONVERSATION_CLOSED : ending,
                         connection->closed_at ?: connection->table->now);
    conversation_destroy(TAKE(connection->conversation));
    /* Behind an open request, unread bytes may be the rest of it. */
    if (connection->unread_since && ending == CONVERSATION_ABANDONED && !connection->is_over &&
        !connection->has_unanswered && !connection->table->is_forgetting)
        emit_unread_request(connection);
    connection->is_over = true;
}
