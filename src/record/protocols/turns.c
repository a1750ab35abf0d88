/*
 * Without a protocol, all that we have is who spoke when. The danger is to report idle time: seen
 * with the roles swapped, a reply is a request, and the next request, a minute later, is its reply.
 * Timing cannot settle the roles, since a slow server with a busy client looks exactly like a fast
 * server with an idle client. So:
 *
 * - The end that connected is the client. What the server says unasked is a greeting or a push.
 * - Where neither end connected, as in a socketpair, the first to speak is taken for the client.
 *   It might be a worker that says "ready", so we believe it only while most answers come sooner
 *   than the next question does.
 * - Where we also missed the start, there are no exchanges.
 *
 * A server may also lead, as with heartbeats: the client answers each at once, and the next comes
 * much later. Such a wait is not reported.
 *
 * If both ends speak at once, they are not taking turns, and nothing is reported until they do.
 */
#include "record/protocols/turns.h"

#include "base/macros.h"
#include "record/protocols/open_requests.h"

/* If the client pauses this long and then goes on, what it said before needed no answer. */
#define REQUEST_SILENCE (100 * MILLISECOND)
/* An answer this quick is no idle time, whichever end is the client. */
#define PROMPT_ANSWER (10 * MILLISECOND)
#define VOTE_LIMIT 8
#define DOUBTS_AFTER_OVERLAP 3

void turns_init(struct turns *turns, struct connection_facts facts)
{
    *turns = (struct turns){
        .facts = facts,
        .is_role_known = facts.origin != CONNECTION_ORIGIN_UNKNOWN,
        .is_client = facts.origin == CONNECTION_CONNECTED,
        .is_first = true,
    };
}

/* After a handshake, the server may send session tickets at once, and its reply much later. */
static bool may_hold_tickets(const struct turns *turns)
{
    return turns->is_first && turns->tls.has_handshake;
}

static bool is_role_trusted(struct turns *turns, uint64_t now)
{
    if (turns->facts.origin != CONNECTION_ORIGIN_UNKNOWN || turns->tls.has_handshake)
        return true;
    const struct found_request *exchange = &turns->exchange;
    uint64_t pause = now - MIN(now, exchange->end);
    int vote = turns->wait <= MAX(pause, PROMPT_ANSWER) ? 1 : -1;
    turns->votes = (int8_t)MAX(-VOTE_LIMIT, MIN(VOTE_LIMIT, turns->votes + vote));
    bool only_wakes = exchange->request_bytes == 1 && exchange->reply_bytes == 1;
    return turns->votes > 0 && !only_wakes;
}

static const struct found_request *close_exchange(struct turns *turns, uint64_t now)
{
    turns->is_server_led &= turns->wait > REPLY_SILENCE;
    bool is_clear = is_role_trusted(turns, now) && !turns->doubts && !turns->is_server_led;
    turns->is_open = turns->is_first = false;
    turns->doubts -= turns->doubts > 0;
    if (!is_clear)
        return NULL;
    turns->has_reported = true;
    turns->finished = turns->exchange;
    return &turns->finished;
}

static bool has_reply(const struct turns *turns)
{
    return turns->is_open && turns->exchange.is_answered;
}

bool turns_is_holding(const struct turns *turns)
{
    return has_reply(turns) && !may_hold_tickets(turns);
}

const struct found_request *turns_tick(struct turns *turns, uint64_t now)
{
    bool has_ended = turns_is_holding(turns) && now > turns->exchange.end + REPLY_SILENCE;
    return has_ended ? close_exchange(turns, now) : NULL;
}

static const struct found_request *add_to_request(struct turns *turns,
                                                  const struct transfer *transfer, uint64_t spoken)
{
    const struct found_request *ended = has_reply(turns) ? close_exchange(turns, spoken) : NULL;
    if (!turns->is_open || spoken > turns->last_request_ended + REQUEST_SILENCE) {
        enum request_protocol plain = turns->facts.is_unix ? PROTOCOL_UNIX : PROTOCOL_TCP;
        turns->exchange = (struct found_request){turns->tls.is_tls ? PROTOCOL_TLS : plain};
        found_request_begin(&turns->exchange, transfer);
        turns->is_open = true;
        turns->is_server_led &= spoken <= turns->last_reply_ended + PROMPT_ANSWER;
    }
    turns->exchange.request_bytes += transfer->size;
    turns->last_request_ended = transfer->ended;
    return ended;
}

static const struct found_request *add_to_reply(struct turns *turns,
                                                const struct transfer *transfer, uint64_t spoken)
{
    const struct found_request *ended = turns_tick(turns, spoken);
    turns->last_reply_ended = transfer->ended;
    if (!turns->is_open) {
        turns->is_server_led = !turns->is_first;
        return ended;
    }
    if (!turns->exchange.is_answered)
        turns->wait = spoken - MIN(spoken, turns->last_request_ended);
    turns->exchange.is_answered = true;
    turns->exchange.reply_bytes += transfer->size;
    found_request_extend(&turns->exchange, transfer);
    return NULL;
}

/* A whole, masked frame from a client. A WebSocket that we join late has no requests either. */
static bool is_websocket_frame(const struct transfer *transfer)
{
    if (transfer->head_size < 6)
        return false;
    const uint8_t *head = transfer->head;
    uint8_t kind = head[0] & ~0x40; /* without the bit for compression */
    bool is_message = kind == 0x81 || kind == 0x82 || kind == 0x89 || kind == 0x8a;
    uint64_t size = head[1] == 0xfe ? 8u + (head[2] << 8 | head[3]) : 6u + (head[1] & 0x7f);
    return is_message && (head[1] & 0x80) && size == transfer->size;
}

const struct found_request *turns_feed(struct turns *turns, const struct transfer *transfer)
{
    if (!turns->is_role_known) {
        if (!turns->facts.is_seen_from_start)
            return NULL;
        turns->is_role_known = true;
        turns->is_client = transfer->is_sent;
    }
    bool is_from_client = transfer->is_sent == turns->is_client;
    turns->is_websocket |= is_from_client && !turns->facts.is_seen_from_start && turns->is_first &&
                           !turns->is_open && is_websocket_frame(transfer);
    if (turns->is_websocket || !tls_records_feed(&turns->tls, transfer, is_from_client))
        return NULL;
    uint64_t spoken = transfer->is_sent ? transfer->began : transfer->arrived ?: transfer->ended;
    if (!transfer->is_sent && spoken < turns->last_sent_began && turns->is_open &&
        !may_hold_tickets(turns))
        turns->doubts = DOUBTS_AFTER_OVERLAP;
    turns->last_sent_began = transfer->is_sent ? transfer->began : 0;
    return is_from_client ? add_to_request(turns, transfer, spoken)
                          : add_to_reply(turns, transfer, spoken);
}

const struct found_request *turns_end(struct turns *turns, enum conversation_ending ending,
                                      uint64_t now)
{
    if (ending == CONVERSATION_PEER_CLOSED && !turns->is_client)
        return NULL;
    if (has_reply(turns))
        return close_exchange(turns, now);
    /* Last words before a close are a goodbye, and words that are never answered are a stream. */
    bool is_awaited = turns->is_open && turns->has_reported && !turns->doubts &&
                      !turns->is_server_led && ending == CONVERSATION_ABANDONED;
    turns->is_open = false;
    turns->exchange.end = MAX(now, turns->exchange.start);
    return is_awaited ? &turns->exchange : NULL;
}

bool turns_gap(struct turns *turns)
{
    bool was_open = turns->is_open && (turns->has_reported || has_reply(turns));
    turns->is_open = turns->is_first = turns->facts.is_seen_from_start = false;
    turns->tls = (struct tls_records){.is_tls = turns->tls.is_tls};
    return was_open;
}

void turns_forget_first(struct turns *turns)
{
    turns->is_open &= !turns->is_first;
}
