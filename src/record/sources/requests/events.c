/* The events of the requests source. */
#include "record/sources/requests/connection.h"

static struct event_file file_of(const struct connection *connection)
{
    return (struct event_file){connection->fd, connection->name_length, connection->name,
                               &connection->descriptor};
}

static struct value optional_text(const char *text)
{
    return text ? value_text(text) : value_missing(VALUE_ABSENT);
}

void emit_request(void *context, const struct found_request *request)
{
    struct connection *connection = context;
    struct connection_table *table = connection->table;
    bool is_nameless = request->protocol <= PROTOCOL_TLS;
    /* A socket pair often carries bytes one way only, to wake an event loop. */
    if (!request->is_answered && is_nameless && connection->facts.is_unix &&
        !connection->facts.origin)
        return;
    if (!request->is_answered && table->is_forgetting) {
        table->listener.missed++;
        return;
    }
    connection->protocol = (uint8_t)request->protocol;
    connection->has_unanswered = !request->is_answered;
    int32_t tid = request->last_tid ? (int32_t)request->last_tid : connection->tid;
    /* The end of a reply may show only once another process has taken the connection over. */
    int32_t pid = tid == connection->former_tid && tid != connection->tid ? connection->former_pid
                                                                          : connection->pid;
    if (table->light &&
        light_counts_request(table->light, request, pid, tid, &connection->descriptor))
        return;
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
        [REQUEST_FIRST_TID] =
            request->first_tid ? value_signed(request->first_tid) : value_missing(VALUE_ABSENT),
        [REQUEST_LATE] =
            ts > request->end ? value_unsigned(ts - request->end) : value_missing(VALUE_ABSENT),
    };
    struct event_file file = file_of(connection);
    struct event event = {
        .ts = ts,
        .type = request->is_answered ? &request_type : &unanswered_request_type,
        .values = values,
        .task = session_task(table->session, pid, tid),
        .files = &file,
        .file_count = 1,
        .cpu = ts == request->end ? table->cpu : CPU_UNKNOWN,
    };
    session_emit(table->session, &event);
}

void emit_unread_request(struct connection *connection)
{
    uint64_t now = connection->table->now;
    emit_request(connection, &(struct found_request){
                                 .protocol = connection->protocol,
                                 .role = REQUEST_SERVED,
                                 .start = connection->unread_since,
                                 .end = now,
                                 .is_queued_known = true,
                                 .queued = now - connection->unread_since,
                                 .request_bytes = connection->unread_size,
                             });
}

void emit_retransmission(const struct connection *connection)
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
