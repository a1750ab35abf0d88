/*
 * Follows one connection: picks its protocol, and keeps it in step. units.c shows that protocol the
 * bytes, and pairing.c gives each reply to its request.
 *
 * The hard part is that we do not see everything. We may join in the middle, transfers may be lost,
 * and of a long transfer only the two ends are captured.
 *
 * A direction is "adrift" when we do not know where its next unit begins. The client's direction
 * recovers at a transfer that begins like a request. The server's recovers when the reply's last
 * bytes show its end, or at the next request. If several requests were open, nothing says which
 * reply ended where, so they are counted as missed.
 *
 * Until a protocol is confirmed, turns.c follows the connection too, as nameless exchanges.
 */
#include "record/protocols/conversation.h"

#include <stdlib.h>

#include "record/protocols/conversation_state.h"

/* After this many wrong guesses at its protocol, a connection stays nameless. */
#define WRONG_GUESS_LIMIT 4

static const struct protocol *const protocols[] = {
    &http_protocol, &postgres_protocol, &redis_protocol, &http2_protocol, &mysql_protocol,
};

const struct protocol no_more_requests, unknown_protocol;

void dialogue_await_request(struct dialogue *dialogue)
{
    set_adrift(direction_of(conversation_of(dialogue), FROM_CLIENT), true);
}

static void drop_state(struct conversation *conversation)
{
    if (conversation->protocol && conversation->protocol->deinit)
        conversation->protocol->deinit(&conversation->dialogue);
    free(conversation->dialogue.state);
    conversation->dialogue.state = NULL;
    conversation->protocol = NULL;
}

static void start_protocol(struct conversation *conversation, const struct protocol *protocol)
{
    drop_state(conversation);
    if (protocol->state_size && !(conversation->dialogue.state = calloc(1, protocol->state_size))) {
        conversation->dialogue.requests.listener->missed++;
        protocol = &no_more_requests;
    }
    conversation->protocol = protocol;
}

static void forget_protocol(struct conversation *conversation)
{
    pairing_miss_all(conversation);
    drop_state(conversation);
    conversation->dialogue.is_confirmed = false;
    conversation->has_pipelined = conversation->has_overlapped = false;
    conversation->may_hide_requests = false;
    for (size_t i = 0; i < 2; i++)
        set_adrift(&conversation->directions[i], true);
}

/* Neither direction can be followed any further from here. */
static void lose_track(struct conversation *conversation)
{
    const struct protocol *protocol = conversation->protocol;
    conversation->dialogue.sequel = NULL;
    if (!conversation->dialogue.is_confirmed) {
        conversation->wrong_guesses++;
        forget_protocol(conversation);
        return;
    }
    pairing_miss_all(conversation);
    pairing_become_unsure(conversation);
    conversation->may_hide_requests = false;
    for (enum wire_side side = FROM_CLIENT; side <= FROM_SERVER; side++) {
        protocol->go_adrift(&conversation->dialogue, side);
        set_adrift(direction_of(conversation, side), !protocol->is_multiplexed);
    }
}

void conversation_start_sequel(struct conversation *conversation)
{
    const struct protocol *sequel = conversation->dialogue.sequel;
    conversation->dialogue.sequel = NULL;
    if (sequel == &no_more_requests || sequel == &unknown_protocol)
        forget_protocol(conversation);
    if (sequel == &unknown_protocol) {
        conversation->facts.origin =
            conversation->is_client ? CONNECTION_CONNECTED : CONNECTION_ACCEPTED;
        conversation->facts.is_seen_from_start = true;
        turns_init(&conversation->turns, conversation->facts);
        return;
    }
    conversation->is_unsure = false;
    conversation->dialogue.is_confirmed = true;
    for (size_t i = 0; i < 2; i++)
        set_adrift(&conversation->directions[i], false);
    start_protocol(conversation, sequel);
}

static enum recognition pick_protocol(struct conversation *conversation, struct wire_view view)
{
    enum recognition best = NOT_RECOGNISED;
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        enum recognition recognition = protocols[i]->recognise(view);
        if (recognition < RECOGNISED_REQUEST) {
            best = MAX(best, recognition);
            continue;
        }
        /* A reply may hold anything, even what looks like a request. */
        bool is_client = conversation->transfer->is_sent == (recognition == RECOGNISED_REQUEST);
        if (recognition == RECOGNISED_EITHER_END) {
            /* On a new connection, the client's first words are still to come. */
            if (conversation->facts.origin == CONNECTION_ORIGIN_UNKNOWN ||
                conversation->facts.is_seen_from_start)
                continue;
            is_client = conversation->facts.origin == CONNECTION_CONNECTED;
            conversation->dialogue.is_confirmed = true;
        }
        if (conversation->facts.origin == (is_client ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED))
            continue;
        start_protocol(conversation, protocols[i]);
        conversation->is_client = is_client;
        if (protocols[i]->is_multiplexed || recognition == RECOGNISED_GREETING)
            set_adrift(&conversation->directions[!conversation->transfer->is_sent], false);
        conversation->is_unsure = conversation->has_come_out_even = false;
        if (!conversation->facts.is_seen_from_start) {
            pairing_become_unsure(conversation);
            turns_forget_first(&conversation->turns);
        }
        return conversation->protocol == protocols[i] ? recognition : NOT_RECOGNISED;
    }
    return best;
}

/* Whether a direction that is adrift can be followed again from the start of the view. */
static enum recognition find_footing(struct conversation *conversation, struct wire_view view)
{
    if (!view.begins_transfer || !view.size)
        return NOT_RECOGNISED;
    if (!conversation->protocol)
        return conversation->wrong_guesses < WRONG_GUESS_LIMIT ? pick_protocol(conversation, view)
                                                               : NOT_RECOGNISED;
    if (conversation->transfer->is_sent != conversation->is_client)
        return NOT_RECOGNISED;
    enum recognition recognition = conversation->protocol->recognise(view);
    return recognition == RECOGNISED_GREETING ? NOT_RECOGNISED : recognition;
}

/* Whether the hidden bytes may hold the end of one reply among several, or a reply too many. */
static bool may_hide_pairing(struct conversation *conversation, enum wire_side side)
{
    if (side == FROM_CLIENT)
        return direction_of(conversation, FROM_SERVER)->adrift_owner;
    return conversation->dialogue.requests.count > 1 ||
           (conversation->is_unsure &&
            (conversation->has_pipelined || conversation->may_hide_requests));
}

static void go_adrift(struct conversation *conversation, enum wire_side side)
{
    struct dialogue *dialogue = &conversation->dialogue;
    if (may_hide_pairing(conversation, side)) {
        dialogue->is_confirmed = true;
        conversation->has_come_out_even = false;
        if (!dialogue->requests.count)
            count_miss(conversation);
        lose_track(conversation);
        return;
    }
    struct wire_direction *direction = direction_of(conversation, side);
    direction->adrift_owner = conversation->protocol->go_adrift(dialogue, side);
    direction->is_adrift = true;
    if (side == FROM_CLIENT) {
        pairing_become_unsure(conversation);
        conversation->may_hide_requests = true;
    } else {
        conversation->last_size = 0;
    }
}

struct wire_unit conversation_read_unit(struct conversation *conversation,
                                        struct wire_direction *direction, struct wire_view view)
{
    if (UNLIKELY(direction->is_adrift)) {
        enum recognition recognition = find_footing(conversation, view);
        if (recognition == NEEDS_MORE_BYTES && !view.is_cut)
            return INCOMPLETE_UNIT;
        if (recognition < RECOGNISED_REQUEST) {
            /* With the replies adrift too, no surplus reply will tell of this request. */
            if (conversation->transfer->is_sent == conversation->is_client &&
                direction_of(conversation, FROM_SERVER)->is_adrift)
                count_miss(conversation);
            /* Bytes that were held in vain do not keep this transfer from being a start. */
            uint64_t held =
                view.transfer_left - MIN(view.transfer_left, conversation->transfer->size);
            return wire_unit(held ?: view.transfer_left, direction->adrift_owner, false);
        }
        direction->is_adrift = false;
        direction->adrift_owner = NULL;
    }
    enum wire_side side =
        conversation->transfer->is_sent == conversation->is_client ? FROM_CLIENT : FROM_SERVER;
    struct wire_unit unit = conversation->protocol->read[side](&conversation->dialogue, view);
    if (UNLIKELY(unit.kind == UNIT_INCOMPLETE && view.is_cut)) {
        go_adrift(conversation, side);
        unit = wire_unit(view.transfer_left, direction->adrift_owner, false);
    } else if (side == FROM_SERVER && unit.owner) {
        conversation->dialogue.is_confirmed = true;
    }
    if (UNLIKELY(unit.kind == UNIT_INVALID || conversation->must_lose_track)) {
        conversation->must_lose_track = conversation->has_come_out_even = false;
        if (!conversation->dialogue.requests.count)
            count_miss(conversation);
        lose_track(conversation);
        return wire_unit(view.transfer_left, NULL, false);
    }
    return unit;
}

static void keep_last_bytes(struct conversation *conversation, const struct transfer *transfer)
{
    const uint8_t *bytes = transfer->tail_size ? transfer->tail : transfer->head;
    bool is_whole = transfer->head_size == transfer->size;
    size_t size = is_whole ? transfer->head_size : transfer->tail_size;
    size_t added = MIN(size, TRANSFER_TAIL_LIMIT);
    size_t kept = is_whole ? MIN(conversation->last_size, TRANSFER_TAIL_LIMIT - added) : 0;
    uint8_t *last = conversation->last_bytes;
    memmove(last, last + conversation->last_size - kept, kept);
    if (added)
        memcpy(last + kept, bytes + size - added, added);
    conversation->last_size = kept + added;
}

static void judge_adrift_reply(struct conversation *conversation, struct wire_direction *replies)
{
    keep_last_bytes(conversation, conversation->transfer);
    struct wire_view last = {conversation->last_bytes, conversation->last_size};
    conversation->ending = conversation->protocol->judge_ending(&conversation->dialogue, last);
    if (conversation->ending == REPLY_HAS_ENDED) {
        pairing_finish(conversation, replies->adrift_owner);
        replies->is_adrift = false;
    }
}

static void read_transfer(struct conversation *conversation, const struct transfer *transfer)
{
    struct wire_direction *direction = &conversation->directions[transfer->is_sent];
    if (!conversation->protocol)
        conversation->directions[!transfer->is_sent].held.size = 0;
    conversation_read_units(conversation, transfer);
    if (direction->adrift_owner && transfer->is_sent != conversation->is_client)
        judge_adrift_reply(conversation, direction);
    if (conversation->held_back && !conversation->has_pipelined)
        pairing_settle(conversation, true);
}

static void report_exchange(struct conversation *conversation, const struct found_request *exchange)
{
    if (exchange)
        conversation->dialogue.requests.listener->found(conversation->connection, exchange);
}

void conversation_feed(struct conversation *conversation, const struct transfer *transfer)
{
    struct transfer trimmed = *transfer;
    trimmed.head_size = MIN(trimmed.head_size, trimmed.size);
    trimmed.tail_size = MIN(trimmed.tail_size, trimmed.size);
    if (trimmed.head_size == trimmed.size)
        trimmed.tail_size = 0;
    conversation->transfer = &trimmed;
    bool was_confirmed = conversation->dialogue.is_confirmed;
    bool had_protocol = conversation->protocol != NULL;
    read_transfer(conversation, &trimmed);
    conversation->transfer = conversation->unit_since = NULL;
    if (was_confirmed || conversation->dialogue.is_confirmed || !trimmed.size)
        return;
    const struct found_request *exchange = turns_feed(&conversation->turns, &trimmed);
    /* While a protocol is being tried, its first request would be reported twice. */
    if (!had_protocol || !conversation->protocol)
        report_exchange(conversation, exchange);
}

static bool is_between_units(const struct wire_direction *direction)
{
    return !direction->is_adrift && !direction->unit.size && !direction->held.size;
}

bool conversation_awaits_http_request(const struct conversation *conversation)
{
    return conversation->protocol == &http_protocol && !conversation->is_client &&
           conversation->dialogue.is_confirmed && !conversation->dialogue.requests.count &&
           !conversation->is_unsure && !conversation->held_back && !conversation->has_pipelined &&
           is_between_units(&conversation->directions[0]) &&
           is_between_units(&conversation->directions[1]) &&
           http_is_between_messages(&conversation->dialogue);
}

void conversation_gap(struct conversation *conversation)
{
    const struct protocol *protocol = conversation->protocol;
    if (protocol == &no_more_requests)
        return;
    conversation->facts.is_seen_from_start = false;
    if (conversation->dialogue.is_confirmed) {
        lose_track(conversation);
        /* What the protocol remembers, such as a statement's text, may have changed unseen. */
        start_protocol(conversation, protocol);
    } else {
        conversation->dialogue.requests.listener->missed += turns_gap(&conversation->turns);
        forget_protocol(conversation);
    }
}

static struct open_request *reply_that_may_have_ended(const struct conversation *conversation)
{
    return conversation->ending == REPLY_MAY_HAVE_ENDED
               ? conversation->directions[!conversation->is_client].adrift_owner
               : NULL;
}

bool conversation_is_holding(const struct conversation *conversation)
{
    if (!conversation->protocol)
        return turns_is_holding(&conversation->turns);
    return (conversation->held_back && conversation->has_come_out_even) ||
           reply_that_may_have_ended(conversation);
}

void conversation_tick(struct conversation *conversation, uint64_t now)
{
    if (!conversation->protocol) {
        report_exchange(conversation, turns_tick(&conversation->turns, now));
        return;
    }
    struct open_request *request = reply_that_may_have_ended(conversation);
    if (request && now > request->found.end + REPLY_SILENCE)
        pairing_finish(conversation, request);
    if (conversation->held_back && conversation->has_come_out_even &&
        now > conversation->last_held_back->found.end + REPLY_SILENCE)
        pairing_settle(conversation, true);
}

void conversation_end(struct conversation *conversation, enum conversation_ending ending,
                      uint64_t now)
{
    struct open_requests *requests = &conversation->dialogue.requests;
    if (!conversation->protocol) {
        report_exchange(conversation, turns_end(&conversation->turns, ending, now));
        return;
    }
    if (ending == CONVERSATION_PEER_CLOSED && !conversation->is_client)
        return;
    bool has_server_closed =
        ending == (conversation->is_client ? CONVERSATION_PEER_CLOSED : CONVERSATION_CLOSED);
    if (reply_that_may_have_ended(conversation) ||
        (has_server_closed && requests->oldest && requests->oldest->is_ended_by_close))
        pairing_finish(conversation, requests->oldest);
    pairing_settle(conversation, conversation->has_come_out_even);
    /* Many requests and never a reply: a replica's feed, for example. */
    if (!conversation->dialogue.is_confirmed && requests->count > 1)
        pairing_miss_all(conversation);
    while (requests->oldest)
        pairing_give_up(conversation, requests->oldest, now);
    if (conversation->protocol != &no_more_requests)
        lose_track(conversation);
}

struct conversation *conversation_create(struct request_listener *listener, void *connection,
                                         struct connection_facts facts)
{
    struct conversation *conversation = calloc(1, sizeof *conversation);
    if (!conversation)
        return NULL;
    conversation->dialogue.requests.listener = listener;
    conversation->connection = connection;
    conversation->facts = facts;
    conversation->directions[0].is_adrift = conversation->directions[1].is_adrift = true;
    turns_init(&conversation->turns, facts);
    return conversation;
}

void conversation_destroy(struct conversation *conversation)
{
    if (!conversation)
        return;
    conversation->dialogue.is_confirmed = conversation->has_come_out_even = false;
    forget_protocol(conversation);
    open_requests_deinit(&conversation->dialogue.requests);
    for (size_t i = 0; i < 2; i++)
        buffer_deinit(&conversation->directions[i].held);
    free(conversation);
}
