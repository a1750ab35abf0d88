/* Nameless exchanges: one end speaks, and the other answers. */
#pragma once

#include "base/clock.h"
#include "record/protocols/conversation.h"
#include "record/protocols/tls.h"

/* A reply whose end cannot be seen has ended once nothing has been added to it for this long. */
#define REPLY_SILENCE (500 * MILLISECOND)

struct turns {
    struct connection_facts facts;
    bool is_role_known, is_client;
    bool is_open, is_first;
    int8_t votes;   /* for the guess that the first to speak is the client */
    uint8_t doubts; /* how many clean turns must pass before one is reported */
    bool has_reported;
    bool is_websocket;
    bool is_server_led; /* the server spoke unasked, and the client has only answered since */
    uint64_t last_sent_began, last_request_ended, last_reply_ended;
    uint64_t wait; /* from the end of the request to the start of the reply */
    struct found_request exchange, finished;
    struct tls_records tls;
};

void turns_init(struct turns *turns, struct connection_facts facts);

/* Each of these three returns the exchange that it ends, or NULL. It lasts until the next call. */
const struct found_request *turns_feed(struct turns *turns, const struct transfer *transfer);
const struct found_request *turns_tick(struct turns *turns, uint64_t now);
const struct found_request *turns_end(struct turns *turns, enum conversation_ending ending,
                                      uint64_t now);

bool turns_is_holding(const struct turns *turns);

/* Returns whether an exchange was lost. */
bool turns_gap(struct turns *turns);

/* Drops the first exchange, if it is still open: it was the rest of a request that we came into. */
void turns_forget_first(struct turns *turns);
