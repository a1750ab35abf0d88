/*
 * Opens requests, gives replies to them in order, and reports them.
 *
 * The pairing is "unsure" when requests that we never saw may still await their replies, which we
 * would give to the wrong requests. The sign of that is a reply too many. So on a connection that
 * pipelines, finished requests are held back until the replies have come out even.
 */
#include "record/protocols/conversation_state.h"

/* After this many requests one at a time, a connection no longer counts as one that pipelines. */
#define PIPELINE_MEMORY 64

static void report(struct conversation *conversation, struct open_request *request)
{
    struct open_requests *requests = &conversation->dialogue.requests;
    request->found.name = request->name[0] ? request->name : NULL;
    request->found.status = request->status[0] ? request->status : NULL;
    if (!request->is_silent)
        requests->listener->found(conversation->connection, &request->found);
    open_requests_recycle(requests, request);
}

void pairing_settle(struct conversation *conversation, bool were_paired_rightly)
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
        struct wire_direction *direction = &conversation->directions[i];
        if (direction->unit.owner == request)
            direction->unit.owner = NULL;
        if (direction->adrift_owner == request)
            direction->adrift_owner = NULL;
    }
    open_requests_unlink(&conversation->dialogue.requests, request);
}

void pairing_finish(struct conversation *conversation, struct open_request *request)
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

void pairing_give_up(struct conversation *conversation, struct open_request *request, uint64_t now)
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
        pairing_finish(conversation, request);
    } else {
        pairing_give_up(conversation, request, conversation->transfer->ended);
    }
}

void dialogue_miss(struct dialogue *dialogue, struct open_request *request)
{
    if (!request->is_silent)
        count_miss(conversation_of(dialogue));
    take_out(conversation_of(dialogue), request);
    open_requests_recycle(&dialogue->requests, request);
}

void pairing_become_unsure(struct conversation *conversation)
{
    conversation->is_unsure = !conversation->protocol->is_multiplexed;
    conversation->has_come_out_even = false;
}

/* A reply that is adrift is followed by a request, by silence or by a close. */
static void end_adrift_reply(struct conversation *conversation, bool may_have_ended)
{
    struct open_request *request = direction_of(conversation, FROM_SERVER)->adrift_owner;
    if (request && may_have_ended)
        pairing_finish(conversation, request);
    else if (request)
        dialogue_miss(&conversation->dialogue, request);
}

struct open_request *dialogue_open(struct dialogue *dialogue)
{
    struct conversation *conversation = conversation_of(dialogue);
    struct wire_direction *replies = direction_of(conversation, FROM_SERVER);
    if (UNLIKELY(replies->is_adrift)) {
        end_adrift_reply(conversation, conversation->ending == REPLY_MAY_HAVE_ENDED &&
                                           !conversation->has_overlapped);
        replies->is_adrift = false;
        replies->held.size = 0;
        if (conversation->has_overlapped)
            pairing_become_unsure(conversation);
    }
    if (conversation->has_come_out_even) {
        pairing_settle(conversation, true);
        conversation->is_unsure = conversation->has_come_out_even = false;
        conversation->may_hide_requests = false;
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
    pairing_settle(conversation, false);
    conversation->has_pipelined = true;
    conversation->lone_requests = 0;
    pairing_become_unsure(conversation);
    return NULL;
}

void pairing_miss_all(struct conversation *conversation)
{
    pairing_settle(conversation, conversation->has_come_out_even);
    while (conversation->dialogue.requests.oldest)
        dialogue_miss(&conversation->dialogue, conversation->dialogue.requests.oldest);
}
