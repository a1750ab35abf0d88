#include "record/protocols/conversation.h"

#include <stdlib.h>

struct conversation {
    struct request_listener *listener;
    void *connection;
    struct connection_facts facts;
    bool is_open;
    struct found_request request;
};

struct conversation *conversation_create(struct request_listener *listener, void *connection,
                                         struct connection_facts facts)
{
    struct conversation *conversation = malloc(sizeof *conversation);
    if (!conversation)
        return NULL;
    *conversation = (struct conversation){listener, connection, facts};
    return conversation;
}

void conversation_destroy(struct conversation *conversation)
{
    free(conversation);
}

static void report(struct conversation *conversation)
{
    if (conversation->is_open)
        conversation->listener->found(conversation->connection, &conversation->request);
    conversation->is_open = false;
}

void conversation_feed(struct conversation *conversation, const struct transfer *transfer)
{
    if (conversation->facts.origin == CONNECTION_ORIGIN_UNKNOWN)
        return;
    bool is_client = conversation->facts.origin == CONNECTION_CONNECTED;
    struct found_request *request = &conversation->request;
    if (transfer->is_sent != is_client) {
        request->is_answered = true;
        request->end = transfer->ended;
        request->reply_bytes += transfer->size;
        request->last_tid = transfer->tid;
        return;
    }
    if (request->is_answered)
        report(conversation);
    if (!conversation->is_open)
        *request = (struct found_request){
            .protocol = conversation->facts.is_unix ? PROTOCOL_UNIX : PROTOCOL_TCP,
            .role = is_client ? REQUEST_MADE : REQUEST_SERVED,
            .start = is_client ? transfer->began : transfer->arrived ?: transfer->ended,
            .first_tid = transfer->tid,
        };
    conversation->is_open = true;
    request->request_bytes += transfer->size;
}

void conversation_gap(struct conversation *conversation)
{
    conversation->is_open = false;
}

bool conversation_is_holding(const struct conversation *conversation)
{
    return conversation->is_open && conversation->request.is_answered;
}

void conversation_tick(struct conversation *conversation, uint64_t now)
{
    if (conversation_is_holding(conversation) && now > conversation->request.end + 1000000000)
        report(conversation);
}

void conversation_end(struct conversation *conversation, enum conversation_ending ending,
                      uint64_t now)
{
    (void)ending;
    (void)now;
    if (conversation_is_holding(conversation))
        report(conversation);
}
