/*
 * Follows one connection: picks its protocol, shows that protocol the bytes, and pairs each reply
 * with its request.
 *
 * The hard part is that we do not see everything. We may join in the middle, transfers may be lost,
 * and of a long transfer only the two ends are captured. That leads to two kinds of doubt.
 *
 * A direction is "adrift" when we do not know where its next unit begins. The client's direction
 * recovers at a transfer that begins like a request. The server's recovers when the reply's last
 * bytes show its end, or at the next request. If several requests were open, nothing says which
 * reply ended where, so they are counted as missed.
 *
 * The pairing is "unsure" when requests that we never saw may still await their replies, which we
 * would give to the wrong requests. The sign of that is a reply too many. So on a connection that
 * pipelines, finished requests are held back until the replies have come out even.
 *
 * Until a protocol is confirmed, turns.c follows the connection too, as nameless exchanges.
 */
#include "record/protocols/conversation.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "record/protocols/protocol.h"
#include "record/protocols/turns.h"

/* The most that is kept of a unit that is split across transfers. */
#define HELD_LIMIT 8192
/* After this many wrong guesses at its protocol, a connection stays nameless. */
#define WRONG_GUESS_LIMIT 4
/* After this many requests one at a time, a connection no longer counts as one that pipelines. */
#define PIPELINE_MEMORY 64

static const struct protocol *const protocols[] = {
    &http_protocol, &postgres_protocol, &redis_protocol, &http2_protocol, &mysql_protocol,
};

const struct protocol no_more_requests, unknown_protocol;

struct direction {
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
    struct direction directions[2]; /* by is_sent */

    const struct transfer *transfer; /* being fed */
    const struct transfer *unit_since;
    bool must_lose_track;

    enum reply_ending ending; /* of a reply that is adrift */
    uint8_t last_bytes[TRANSFER_TAIL_LIMIT];
    size_t last_size;

    bool is_unsure, has_come_out_even;
    bool has_pipelined;    /* several requests have been open at once */
    bool has_overlapped;   /* and they were not sent together */
    uint8_t lone_requests; /* since then */
    struct open_request *held_back, *last_held_back;

    struct turns turns;
};

static struct conversation *conversation_of(struct dialogue *dialogue)
{
    return CONTAINER_OF(dialogue, struct conversation, dialogue);
}

static struct direction *direction_of(struct conversation *conversation, enum wire_side side)
{
    return &conversation->directions[conversation->is_client == (side == FROM_CLIENT)];
}

static void count_miss(struct conversation *conversation)
{
    if (conversation->dialogue.is_confirmed)
        conversation->dialogue.requests.listener->missed++;
}

static void report(struct conversation *conversation, struct open_request *request)
{
    struct open_requests *requests = &conversation->dialogue.requests;
    request->found.name = request->name[0] ? request->name : NULL;
    request->found.status = request->status[0] ? request->status : NULL;
    if (!request->is_silent)
        requests->listener->found(conversation->connection, &request->found);
    open_requests_recycle(requests, request);
}

static void settle_held_back(struct conversation *conversation, bool were_paired_rightly)
{
    while (conversation->held_back) {
        struct open_request *request = conversation->held_back;
        conversation->held_back = request->next;
        if (were_paired_rightly) {
            report(conversation, request);
        } else {
            count_miss(conversation);
            open_requests_recycle(&conversation->dialogue.requests, request);
        }
    }
}

static void take_out(struct conversation *conversation, struct open_request *request)
{
    for (size_t i = 0; i < 2; i++) {
        struct direction *direction = &conversation->directions[i];
        if (direction->unit.owner == request)
            direction->unit.owner = NULL;
        if (direction->adrift_owner == request)
            direction->adrift_owner = NULL;
    }
    open_requests_unlink(&conversation->dialogue.requests, request);
}

static void finish(struct conversation *conversation, struct open_request *request)
{
    take_out(conversation, request);
    request->found.protocol = conversation->protocol->id;
    request->found.is_answered = conversation->dialogue.is_confirmed = true;
    conversation->has_come_out_even = !conversation->dialogue.requests.count;
    if (!request->is_unsure) {
        report(conversation, request);
        return;
    }
    *(conversation->held_back ? &conversation->last_held_back->next : &conversation->held_back) =
        request;
    conversation->last_held_back = request;
}

static void give_up_on(struct conversation *conversation, struct open_request *request,
                       uint64_t now)
{
    if (request->may_have_ended_unseen) {
        dialogue_miss(&conversation->dialogue, request);
        return;
    }
    take_out(conversation, request);
    request->found.protocol = conversation->protocol->id;
    request->found.end = MAX(now, request->found.start);
    report(conversation, request);
}

void dialogue_close(struct dialogue *dialogue, struct open_request *request, bool is_answered)
{
    struct conversation *conversation = conversation_of(dialogue);
    if (is_answered) {
        found_request_extend(&request->found, conversation->transfer);
        finish(conversation, request);
    } else {
        give_up_on(conversation, request, conversation->transfer->ended);
    }
}

void dialogue_miss(struct dialogue *dialogue, struct open_request *request)
{
    if (!request->is_silent)
        count_miss(conversation_of(dialogue));
    take_out(conversation_of(dialogue), request);
    open_requests_recycle(&dialogue->requests, request);
}

static void become_unsure(struct conversation *conversation)
{
    conversation->is_unsure = !conversation->protocol->is_multiplexed;
    conversation->has_come_out_even = false;
}

/* A reply that is adrift is followed by a request, by silence or by a close. */
static void end_adrift_reply(struct conversation *conversation, bool may_have_ended)
{
    struct open_request *request = direction_of(conversation, FROM_SERVER)->adrift_owner;
    if (request && may_have_ended)
        finish(conversation, request);
    else if (request)
        dialogue_miss(&conversation->dialogue, request);
}

struct open_request *dialogue_open(struct dialogue *dialogue)
{
    struct conversation *conversation = conversation_of(dialogue);
    struct direction *replies = direction_of(conversation, FROM_SERVER);
    if (UNLIKELY(replies->is_adrift)) {
        end_adrift_reply(conversation, conversation->ending == REPLY_MAY_HAVE_ENDED &&
                                           !conversation->has_overlapped);
        replies->is_adrift = false;
        replies->held.size = 0;
        if (conversation->has_overlapped)
            become_unsure(conversation);
    }
    if (conversation->has_come_out_even) {
        settle_held_back(conversation, true);
        conversation->is_unsure = conversation->has_come_out_even = false;
    }

    struct open_request *request = open_requests_add(&dialogue->requests);
    if (UNLIKELY(!request)) {
        static __thread struct open_request stand_in;
        conversation->must_lose_track = true;
        return &stand_in;
    }
    request->is_unsure = conversation->is_unsure;
    found_request_begin(&request->found, conversation->unit_since);
    if (request->previous) {
        conversation->has_pipelined = true;
        conversation->has_overlapped |= request->previous->found.start != request->found.start;
        conversation->lone_requests = 0;
    } else if (++conversation->lone_requests == PIPELINE_MEMORY) {
        conversation->has_pipelined = conversation->has_overlapped = false;
    }
    return request;
}

struct open_request *dialogue_answered(struct dialogue *dialogue)
{
    struct conversation *conversation = conversation_of(dialogue);
    struct open_request *oldest = dialogue->requests.oldest;
    uint64_t arrived = conversation->unit_since->arrived;
    /* A reply that was there before the request was sent answers an earlier one. */
    if (oldest && oldest->is_unsure && conversation->is_client && !oldest->found.reply_bytes &&
        arrived && arrived < oldest->found.start)
        conversation->must_lose_track = conversation->has_pipelined = true;
    if (LIKELY(oldest))
        return oldest;
    count_miss(conversation);
    settle_held_back(conversation, false);
    conversation->has_pipelined = true;
    conversation->lone_requests = 0;
    become_unsure(conversation);
    return NULL;
}

static void set_adrift(struct direction *direction, bool is_adrift)
{
    direction->unit = INCOMPLETE_UNIT;
    direction->held.size = 0;
    direction->is_adrift = is_adrift;
    direction->adrift_owner = NULL;
}

void dialogue_await_request(struct dialogue *dialogue)
{
    set_adrift(direction_of(conversation_of(dialogue), FROM_CLIENT), true);
}

static void miss_all(struct conversation *conversation)
{
    settle_held_back(conversation, conversation->has_come_out_even);
    while (conversation->dialogue.requests.oldest)
        dialogue_miss(&conversation->dialogue, conversation->dialogue.requests.oldest);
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
    miss_all(conversation);
    drop_state(conversation);
    conversation->dialogue.is_confirmed = false;
    conversation->has_pipelined = conversation->has_overlapped = false;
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
    miss_all(conversation);
    become_unsure(conversation);
    for (enum wire_side side = FROM_CLIENT; side <= FROM_SERVER; side++) {
        protocol->go_adrift(&conversation->dialogue, side);
        set_adrift(direction_of(conversation, side), !protocol->is_multiplexed);
    }
}

static void start_sequel(struct conversation *conversation)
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
        if (conversation->facts.origin == (is_client ? CONNECTION_ACCEPTED : CONNECTION_CONNECTED))
            continue;
        start_protocol(conversation, protocols[i]);
        conversation->is_client = is_client;
        if (protocols[i]->is_multiplexed || recognition == RECOGNISED_GREETING)
            set_adrift(&conversation->directions[!conversation->transfer->is_sent], false);
        conversation->is_unsure = conversation->has_come_out_even = false;
        if (!conversation->facts.is_seen_from_start) {
            become_unsure(conversation);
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

static void go_adrift(struct conversation *conversation, enum wire_side side)
{
    struct dialogue *dialogue = &conversation->dialogue;
    /* The hidden bytes may hold the end of one reply among several, or a reply too many. */
    if (side == FROM_SERVER && (dialogue->requests.count > 1 ||
                                (conversation->is_unsure && conversation->has_pipelined))) {
        dialogue->is_confirmed = true;
        conversation->has_come_out_even = false;
        if (!dialogue->requests.count)
            count_miss(conversation);
        lose_track(conversation);
        return;
    }
    struct direction *direction = direction_of(conversation, side);
    direction->adrift_owner = conversation->protocol->go_adrift(dialogue, side);
    direction->is_adrift = true;
    if (side == FROM_CLIENT)
        become_unsure(conversation);
    else
        conversation->last_size = 0;
}

static struct wire_unit read_unit(struct conversation *conversation, struct direction *direction,
                                  struct wire_view view)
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

/* The captured bytes of the transfer from `offset`, up to the first that was not captured. */
static struct wire_view view_at(const struct transfer *transfer, uint64_t offset)
{
    struct wire_view view = {(const uint8_t *)"", .begins_transfer = offset == 0,
                             .transfer_left = transfer->size - offset};
    uint64_t tail_offset = transfer->size - transfer->tail_size;
    if (offset >= tail_offset) {
        view.bytes = transfer->tail + (offset - tail_offset);
        view.size = view.transfer_left;
        return view;
    }
    if (offset < transfer->head_size) {
        view.bytes = transfer->head + offset;
        view.size = transfer->head_size - offset;
    }
    view.hidden = tail_offset - MIN(tail_offset, offset + view.size);
    view.is_cut = view.hidden > 0;
    return view;
}

/* Counts bytes of the current unit as passed. */
static void pass(struct conversation *conversation, struct direction *direction, uint64_t size)
{
    struct wire_unit *unit = &direction->unit;
    struct open_request *owner = unit->owner;
    unit->size -= size;
    if (owner && conversation->transfer->is_sent == conversation->is_client) {
        owner->found.request_bytes += size;
    } else if (owner) {
        owner->found.reply_bytes += size;
        found_request_extend(&owner->found, conversation->transfer);
        if (!unit->size && unit->kind == UNIT_LAST)
            finish(conversation, owner);
    }
    if (UNLIKELY(conversation->dialogue.sequel) && !unit->size)
        start_sequel(conversation);
}

/* Reads a unit that began in an earlier transfer. Returns how much of the view it had to hold. */
static size_t read_held_unit(struct conversation *conversation, struct direction *direction,
                             struct wire_view view)
{
    struct buffer *held = &direction->held;
    size_t old_size = held->size, added = MIN(view.size, HELD_LIMIT - old_size);
    buffer_append(held, view.bytes, added);
    added = held->size - old_size;
    struct wire_view joined = {
        held->data,
        held->size,
        .is_cut = view.is_cut || held->size == HELD_LIMIT || held->failed,
        .begins_transfer = direction->held_begins_transfer,
        .hidden = added == view.size ? view.hidden : 0,
        .transfer_left = old_size + view.transfer_left,
    };
    conversation->unit_since = &direction->held_since;
    direction->unit = read_unit(conversation, direction, joined);
    if (direction->unit.kind == UNIT_INCOMPLETE)
        return added;
    size_t used = MIN(direction->unit.size, old_size);
    held->size = old_size - used;
    memmove(held->data, held->data + used, held->size);
    direction->held_begins_transfer = false;
    pass(conversation, direction, used);
    return 0;
}

/* Reads a unit that begins in this transfer. Returns how much of the view it had to hold. */
static size_t read_new_unit(struct conversation *conversation, struct direction *direction,
                            struct wire_view view)
{
    view.is_cut |= view.size >= HELD_LIMIT && view.transfer_left > view.size;
    conversation->unit_since = conversation->transfer;
    direction->unit = read_unit(conversation, direction, view);
    if (LIKELY(direction->unit.kind != UNIT_INCOMPLETE))
        return 0;
    if (view.size < HELD_LIMIT)
        buffer_append(&direction->held, view.bytes, view.size);
    if (!direction->held.size) {
        view.is_cut = true;
        direction->unit = read_unit(conversation, direction, view);
        return 0;
    }
    direction->held_since = *conversation->transfer;
    direction->held_begins_transfer = view.begins_transfer;
    return view.size;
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

static void judge_adrift_reply(struct conversation *conversation, struct direction *replies)
{
    keep_last_bytes(conversation, conversation->transfer);
    struct wire_view last = {conversation->last_bytes, conversation->last_size};
    conversation->ending = conversation->protocol->judge_ending(&conversation->dialogue, last);
    if (conversation->ending == REPLY_HAS_ENDED) {
        finish(conversation, replies->adrift_owner);
        replies->is_adrift = false;
    }
}

static void read_transfer(struct conversation *conversation, const struct transfer *transfer)
{
    struct direction *direction = &conversation->directions[transfer->is_sent];
    if (!conversation->protocol)
        conversation->directions[!transfer->is_sent].held.size = 0;
    uint64_t offset = 0;
    while (offset < transfer->size && conversation->protocol != &no_more_requests) {
        if (direction->unit.size) {
            uint64_t size = MIN(direction->unit.size, transfer->size - offset);
            offset += size;
            pass(conversation, direction, size);
        } else if (direction->held.size) {
            offset += read_held_unit(conversation, direction, view_at(transfer, offset));
        } else {
            offset += read_new_unit(conversation, direction, view_at(transfer, offset));
        }
    }
    if (direction->adrift_owner && transfer->is_sent != conversation->is_client)
        judge_adrift_reply(conversation, direction);
    if (conversation->held_back && !conversation->has_pipelined)
        settle_held_back(conversation, true);
}

static void report_exchange(struct conversation *conversation, const struct found_request *exchange)
{
    if (exchange)
        conversation->dialogue.requests.listener->found(conversation->connection, exchange);
}

void conversation_feed(struct conversation *conversation, const struct transfer *given)
{
    struct transfer transfer = *given;
    transfer.head_size = MIN(transfer.head_size, transfer.size);
    transfer.tail_size = MIN(transfer.tail_size, transfer.size);
    if (transfer.head_size == transfer.size)
        transfer.tail_size = 0;
    conversation->transfer = &transfer;
    bool was_confirmed = conversation->dialogue.is_confirmed;
    read_transfer(conversation, &transfer);
    conversation->transfer = conversation->unit_since = NULL;
    if (!was_confirmed && !conversation->dialogue.is_confirmed && transfer.size)
        report_exchange(conversation, turns_feed(&conversation->turns, &transfer));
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
        finish(conversation, request);
    if (conversation->held_back && conversation->has_come_out_even &&
        now > conversation->last_held_back->found.end + REPLY_SILENCE)
        settle_held_back(conversation, true);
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
        finish(conversation, requests->oldest);
    settle_held_back(conversation, conversation->has_come_out_even);
    /* Many requests and never a reply: a replica's feed, for example. */
    if (!conversation->dialogue.is_confirmed && requests->count > 1)
        miss_all(conversation);
    while (requests->oldest)
        give_up_on(conversation, requests->oldest, now);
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
