/*
 * Takes the records of exchanges.bpf.h. Where a conversation is between two requests, a whole
 * exchange can only be one more, and it is reported as that. In any other case this makes up
 * transfers that HTTP's parser cannot tell from the real ones, and they go the usual way.
 */
#include <stdio.h>

#include "record/protocols/names.h"
#include "record/sources/requests/connection.h"
#include "record/sources/requests/connections.h"
#include "record/sources/requests/exchange_records.h"

static struct socket_record record_of(const struct exchange_record *told,
                                      enum socket_happening happening)
{
    const struct http_exchange *exchange = &told->exchange;
    bool is_sent = happening == SOCKET_SENT;
    struct socket_record record = {
        .header = told->header,
        .key = exchange->key,
        .inode = exchange->inode,
        .fd = exchange->fd,
        .size = is_sent ? exchange->sent : exchange->request_size,
        .send_position = exchange->send_position + (is_sent ? exchange->sent : 0),
        .read_position = exchange->read_position,
    };
    record.header.tid = is_sent ? exchange->sender : exchange->reader;
    record.header.piece.detail =
        happening | SOCKET_HAS_POSITIONS | SOCKET_IS_PASSIVE | SOCKET_SENDS_UNANNOUNCED;
    return record;
}

/* The headers that matter come last, and blanks fill the line before them. */
static void feed(struct connection_table *table, const struct socket_record *record,
                 struct transfer transfer, struct value first, struct value last)
{
    char head[EXCHANGE_TEXT_MOST];
    memset(head, ' ', transfer.head_size);
    memcpy(head, first.data, first.length);
    memcpy(head + transfer.head_size - last.length, last.data, last.length);
    transfer.head = (const uint8_t *)head;
    transfer.size = record->size;
    transfer.tid = record->header.tid;
    transfer.began = transfer.ended;
    connections_take_transfer(table, record, &transfer);
}

static void feed_made_up(struct connection_table *table, const struct exchange_record *told)
{
    const struct http_exchange *exchange = &told->exchange;
    struct socket_record record = record_of(told, SOCKET_RECEIVED);
    feed(table, &record,
         (struct transfer){.ended = exchange->read_at,
                           .arrived = MIN(exchange->arrived, exchange->read_at),
                           .head_size = exchange->request_size},
         value_bytes(exchange->line, exchange->line_size), value_text("\r\n\r\n"));
    if (!exchange->sent)
        return;
    char status[32], length[48];
    snprintf(status, sizeof status, "HTTP/1.1 %u", exchange->status);
    snprintf(length, sizeof length, "\r\nContent-Length:%u\r\n\r\n", exchange->body_size);
    record = record_of(told, SOCKET_SENT);
    feed(table, &record,
         (struct transfer){.ended = exchange->sent_at, .head_size = exchange->head_size},
         value_text(status), value_text(length));
}

/* NULL unless the line is "GET /TARGET HTTP/1.x". A busy server gets many in a row that are alike.
 */
static const char *name_of(struct known_line *known, const struct http_exchange *exchange)
{
    static const char version[] = " HTTP/1.";
    const uint8_t *line = exchange->line, *target = line + strlen("GET ");
    size_t size = exchange->line_size, after_target = strlen(version) + strlen("x\r\n");
    if (size == known->size && !memcmp(line, known->line, size))
        return known->name;
    if (size <= strlen("GET ") + after_target || *target != '/' ||
        memchr(target, ' ', size - strlen("GET ")) != line + size - after_target ||
        memcmp(line + size - after_target, version, strlen(version)) != 0 || line[size - 2] != '\r')
        return NULL;
    name_http_request(known->name, (struct wire_text){line, strlen("GET")},
                      (struct wire_text){target, size - strlen("GET ") - after_target});
    memcpy(known->line, line, known->size = size);
    return known->name;
}

static bool is_in_step(const struct connection *connection, const struct http_exchange *exchange)
{
    return connection->inode == exchange->inode && connection->has_positions &&
           connection->read_position + exchange->request_size == exchange->read_position &&
           connection->send_position == exchange->send_position && !connection->sender &&
           !connection->is_over && !connection->table->reads_plain_text &&
           STAILQ_EMPTY(&connection->waiting) && connection->conversation &&
           conversation_awaits_http_request(connection->conversation);
}

void connections_on_exchange(void *state, const struct kernel_record *kernel_record)
{
    struct connection_table *table = state;
    const struct exchange_record *told = (const void *)kernel_record->header;
    const struct http_exchange *exchange = &told->exchange;
    table->now = MAX(table->now, told->header.ts);
    table->cpu = kernel_record->cpu;
    struct connection *connection = map_get(&table->by_key, exchange->key);
    bool is_whole = exchange->sent && exchange->sent == exchange->head_size + exchange->body_size;
    const char *name = is_whole && connection && is_in_step(connection, exchange)
                           ? name_of(&table->known_line, exchange)
                           : NULL;
    if (UNLIKELY(!name))
        return feed_made_up(table, told);
    connection->read_position = exchange->read_position;
    connection->send_position += exchange->sent;
    connection->used_at = table->now;
    connection_note_use(connection, &told->header, exchange->fd);
    unsigned code = exchange->status;
    char status[] = {(char)('0' + code / 100), (char)('0' + code / 10 % 10),
                     (char)('0' + code % 10), '\0'};
    uint64_t start = MIN(exchange->arrived, exchange->read_at);
    emit_request(connection, &(struct found_request){
                                 .protocol = PROTOCOL_HTTP,
                                 .role = REQUEST_SERVED,
                                 .is_answered = true,
                                 .has_failed = code / 100 == 5,
                                 .name = name,
                                 .status = status,
                                 .start = start,
                                 .end = exchange->sent_at,
                                 .is_queued_known = true,
                                 .queued = exchange->read_at - start,
                                 .request_bytes = exchange->request_size,
                                 .reply_bytes = exchange->sent,
                                 .first_tid = exchange->reader,
                                 .last_tid = exchange->sender,
                             });
}
