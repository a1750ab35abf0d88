/* What conversation.c, pairing.c and units.c share. */
#pragma once

#include "base/buffer.h"
#include "record/protocols/protocol.h"
#include "record/protocols/turns.h"

struct wire_direction {
    struct wire_unit unit; /* the one being passed; its size is what is left of it */
    bool is_adrift;
    struct open_request *adrift_owner;
    struct buffer held;         /* the start of a unit, from earlier transfers */
    struct transfer held_since; /* the first of those, without its bytes */
    bool held_begins_transfer;
};

struct conversation {
    struct dialogue dialogue;
    void *connection;
    struct connection_facts facts;
    const struct protocol *protocol; /* or NULL */
    bool is_client;
    uint8_t wrong_guesses;
    struct wire_direction directions[2]; /* by is_sent */

    const struct transfer *transfer; /* being fed */
    const struct transfer *unit_since;
    bool must_lose_track;

    enum reply_ending ending; /* of a reply that is adrift */
    uint8_t last_bytes[TRANSFER_TAIL_LIMIT];
    size_t last_size;

    bool is_unsure, has_come_out_even;
    bool may_hide_requests; /* some of the client's bytes since it became unsure were not seen */
    bool has_pipelined;     /* several requests have been open at once */
    bool has_overlapped;    /* and they were not sent together */
    uint8_t lone_requests;  /* since then */
    struct open_request *held_back, *last_held_back;

    struct turns turns;
};

static inline struct conversation *conversation_of(struct dialogue *dialogue)
{
    return CONTAINER_OF(dialogue, struct conversation, dialogue);
}

static inline struct wire_direction *direction_of(struct conversation *conversation,
                                                  enum wire_side side)
{
    return &conversation->directions[conversation->is_client == (side == FROM_CLIENT)];
}

static inline void count_miss(struct conversation *conversation)
{
    if (conversation->dialogue.is_confirmed)
        conversation->dialogue.requests.listener->missed++;
}

static inline void set_adrift(struct wire_direction *direction, bool is_adrift)
{
    direction->unit = INCOMPLETE_UNIT;
    direction->held.size = 0;
    direction->is_adrift = is_adrift;
    direction->adrift_owner = NULL;
}

void conversation_read_units(struct conversation *conversation, const struct transfer *transfer);
/* Asks the protocol, or finds one, or passes the bytes while the direction is adrift. */
struct wire_unit conversation_read_unit(struct conversation *conversation,
                                        struct wire_direction *direction, struct wire_view view);
void conversation_start_sequel(struct conversation *conversation);

/* Each of these two takes the request out of the open ones: as answered, or as unanswered. */
void pairing_finish(struct conversation *conversation, struct open_request *request);
void pairing_give_up(struct conversation *conversation, struct open_request *request, uint64_t now);
void pairing_miss_all(struct conversation *conversation);
void pairing_become_unsure(struct conversation *conversation);
/* Reports the requests that were held back, or else counts them as missed. */
void pairing_settle(struct conversation *conversation, bool were_paired_rightly);
