/*
 * Finds the requests in what one end of a connection sends and receives. See docs/protocols.md.
 *
 * A source keeps one conversation for each connection, and feeds it that connection's transfers in
 * the order in which they happened. All times are nanoseconds on one clock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/request.h"

/* How many of a transfer's first and last bytes a source should capture. More of the first help. */
#define TRANSFER_HEAD_LIMIT 4096
#define TRANSFER_TAIL_LIMIT 64

/* One call that moved at least one byte. A peek is not a transfer. */
struct transfer {
    bool is_sent;
    uint32_t tid;
    uint64_t began, ended; /* the call */
    uint64_t arrived;      /* when the first of the received bytes reached the socket, or 0 */
    uint64_t size;
    const uint8_t *head; /* the first bytes: perhaps none, as with sendfile */
    size_t head_size;
    const uint8_t *tail; /* the last bytes, if `head` is not all: perhaps none. They may overlap. */
    size_t tail_size;
};

/* The strings last only as long as the callback. */
struct found_request {
    enum request_protocol protocol;
    enum request_role role;
    bool is_answered;
    bool has_failed;
    const char *name;   /* NULL in a nameless exchange, or if the name was not captured */
    const char *status; /* or NULL */
    /*
     * `end` may be earlier than the transfer being fed, where the end of a reply shows only later.
     * An unanswered request ends at the time given to conversation_end().
     */
    uint64_t start, end;
    bool is_queued_known;
    uint64_t queued;
    uint64_t request_bytes, reply_bytes;
    uint32_t first_tid, last_tid;
};

/* Shared by all conversations of a source, which it must outlive. */
struct request_listener {
    /* `connection` is what was given to conversation_create(). */
    void (*found)(void *connection, const struct found_request *request);
    /* Goes up whenever one or more requests could not be followed. The source reports it. */
    uint64_t missed;
    size_t memory;   /* taken by open requests and prepared statements; zero at first */
    unsigned thrift; /* each one halves the limit on that */
};

enum connection_origin {
    CONNECTION_ORIGIN_UNKNOWN,
    CONNECTION_ACCEPTED,
    CONNECTION_CONNECTED,
};

struct connection_facts {
    bool is_unix;
    enum connection_origin origin;
    bool is_seen_from_start;
};

enum conversation_ending {
    CONVERSATION_CLOSED,      /* this end closed the connection, or its process ended */
    CONVERSATION_PEER_CLOSED, /* a read returned 0, or the connection was reset */
    CONVERSATION_ABANDONED,   /* the recording ends, or the source forgets the connection */
};

struct conversation;

/* NULL without memory. */
struct conversation *conversation_create(struct request_listener *listener, void *connection,
                                         struct connection_facts facts);
/* Reports nothing: call conversation_end() first. */
void conversation_destroy(struct conversation *conversation);

void conversation_feed(struct conversation *conversation, const struct transfer *transfer);

/*
 * Whether it is an HTTP/1 server's with nothing open and nothing in doubt. A whole request and its
 * whole reply would then change nothing in it, so a source that knows them need not feed them.
 */
bool conversation_awaits_http_request(const struct conversation *conversation);

/* Transfers may have been lost since the last one that was fed. */
void conversation_gap(struct conversation *conversation);

/*
 * Says that every transfer up to `now` has been fed. A nameless reply has no visible end, so it is
 * held until the next request or until this finds that it has been quiet for a while. Call it a few
 * times a second on those conversations for which conversation_is_holding() is true.
 */
void conversation_tick(struct conversation *conversation, uint64_t now);
bool conversation_is_holding(const struct conversation *conversation);

/*
 * Reports what is still open. After CONVERSATION_PEER_CLOSED a server may still send its reply, so
 * go on feeding, and call this again when this end closes.
 */
void conversation_end(struct conversation *conversation, enum conversation_ending ending,
                      uint64_t now);
