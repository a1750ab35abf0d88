/*
 * PostgreSQL's protocol, version 3. After the start-up, a message is a letter and a length.
 *
 * A Query is one request, which ReadyForQuery ends. In the extended protocol, each Execute is one,
 * together with the Parse, Bind and Describe before it. It ends with its CommandComplete, unless a
 * Sync follows it: then it lasts until ReadyForQuery, so that it includes the commit.
 */
#include <xxhash.h>

#include "record/protocols/protocol.h"
#include "record/protocols/statements.h"

enum {
    HEADER_SIZE = 5,
    MESSAGE_LIMIT = 1 << 30,
    STARTUP_LIMIT = 10000,
    CANCEL_CODE = 80877102,
    SSL_CODE = 80877103,
    GSS_CODE = 80877104,
    /* Statements and portals have names of their own, so their keys have different seeds. */
    STATEMENT = 'S',
    PORTAL = 'P',
};

/* Bits of a request's `kind`. Its `detail` is the key of the portal that it bound. */
enum {
    IS_GROWING = 1, /* its Execute has not come yet */
    ENDS_WHEN_READY = 2,
    IS_EXTENDED = 4,
    IS_COPYING_IN = 8,
    ASKS_TO_ENCRYPT = 16,
    HAS_PARSE = 32,
    IS_FLUSHED = 64, /* by a Flush, and has no Execute */
    /* The rest counts the answers that are due to its Parse, Bind, Describe and Close. */
    ANSWER_DUE = 128,
};

struct postgres_state {
    struct prepared_statements statements;
    bool skips_until_sync; /* the server does, after an error */
};

static bool is_startup(struct wire_view view)
{
    uint32_t size = big_endian(view.bytes, 4), code = big_endian(view.bytes + 4, 4);
    return size >= 8 && size <= STARTUP_LIMIT &&
           ((code >> 16 == 3 && (code & 0xffff) < 16) || (code >= CANCEL_CODE && code <= GSS_CODE));
}

/* Takes a string off the front of a message's body. */
static struct wire_text take_string(struct wire_view *body)
{
    const uint8_t *end = memchr(body->bytes, 0, body->size);
    struct wire_text text = {body->bytes, end ? (size_t)(end - body->bytes) : body->size, !end};
    *body = view_part(*body, text.size + 1, body->size);
    return text;
}

static bool is_printable(struct wire_text text)
{
    for (size_t i = 0; i < MIN(text.size, 64); i++)
        if (text.bytes[i] < '\t')
            return false;
    return true;
}

static enum recognition recognise(struct wire_view view)
{
    uint8_t type = view.bytes[0];
    if ((type && type != 'Q' && type != 'P' && type != 'B') || (view.size > 1 && view.bytes[1]))
        return NOT_RECOGNISED;
    if (view.size < 8)
        return NEEDS_MORE_BYTES;
    if (!type)
        return is_startup(view) ? RECOGNISED_REQUEST : NOT_RECOGNISED;
    uint32_t length = big_endian(view.bytes + 1, 4);
    if (length < 5)
        return NOT_RECOGNISED;
    struct wire_view body = view_part(view, HEADER_SIZE, length - 4);
    bool is_whole = !body.is_cut;
    struct wire_text first = take_string(&body), second = take_string(&body);
    bool fits = type == 'Q' ? (is_whole ? first.size == length - 5 : first.is_cut)
                            : !(is_whole && second.is_cut) && is_printable(second);
    return fits && is_printable(first) ? RECOGNISED_REQUEST : NOT_RECOGNISED;
}

static struct wire_unit read_startup(struct dialogue *dialogue, struct wire_view view)
{
    if (view.size < 8)
        return INCOMPLETE_UNIT;
    if (!is_startup(view))
        return INVALID_UNIT;
    uint32_t code = big_endian(view.bytes + 4, 4);
    struct open_request *request = dialogue_open(dialogue);
    request->is_silent = true;
    request->kind = code == SSL_CODE || code == GSS_CODE ? ASKS_TO_ENCRYPT : ENDS_WHEN_READY;
    return wire_unit(big_endian(view.bytes, 4), request, false);
}

static uint64_t key_of(struct wire_text name, uint8_t what)
{
    return XXH3_64bits_withSeed(name.bytes, name.size, what);
}

static void recall(struct postgres_state *state, struct open_request *request,
                   struct wire_text name, uint8_t what)
{
    if (name.is_cut || !statements_recall(&state->statements, key_of(name, what), request->name))
        request_set_name(request, "EXECUTE");
}

static void note_extended(struct dialogue *dialogue, struct open_request *request, uint8_t type,
                          struct wire_view body)
{
    struct postgres_state *state = dialogue->state;
    struct request_listener *listener = dialogue->requests.listener;
    struct wire_text name = take_string(&body);
    request->kind += type == 'E' ? 0 : ANSWER_DUE;
    if (type == 'P') {
        name_sql_statement(request->name, take_string(&body), SQL_POSTGRES);
        request->kind |= HAS_PARSE;
        request->detail = 0;
        if (!name.is_cut)
            statements_remember(&state->statements, listener, key_of(name, STATEMENT),
                                request->name);
    } else if (type == 'B') {
        recall(state, request, take_string(&body), STATEMENT);
        request->detail = key_of(name, PORTAL);
        statements_remember(&state->statements, listener, request->detail, request->name);
    } else if (type == 'E') {
        if (request->detail != key_of(name, PORTAL))
            recall(state, request, name, PORTAL);
        request->kind &= ~IS_GROWING;
    } else if (type == 'C' && name.size) {
        struct wire_text closed = {name.bytes + 1, name.size - 1};
        statements_forget(&state->statements, key_of(closed, name.bytes[0]));
    }
}

/* A Sync ends the request before it, or else is answered by itself. */
static struct open_request *note_sync(struct dialogue *dialogue)
{
    struct open_request *request = dialogue->requests.newest;
    if (request && (request->kind & IS_COPYING_IN) && (request->kind & IS_EXTENDED)) {
        request->kind |= ENDS_WHEN_READY; /* the server ignored the Sync before the data */
        return request;
    }
    if (!request || (request->kind & ENDS_WHEN_READY)) {
        request = dialogue_open(dialogue);
        request->is_silent = true;
    } else if ((request->kind & IS_GROWING) && (request->kind & HAS_PARSE)) {
        name_prepend(request->name, "PREPARE");
    } else if (request->kind & IS_GROWING) {
        request->is_silent = !request->detail;
    }
    request->kind = (request->kind & ~IS_GROWING) | ENDS_WHEN_READY;
    return request;
}

static struct wire_unit read_request(struct dialogue *dialogue, struct wire_view view)
{
    if (view.size < HEADER_SIZE)
        return INCOMPLETE_UNIT;
    uint8_t type = view.bytes[0];
    if (!type)
        return read_startup(dialogue, view);
    uint64_t size = 1 + (uint64_t)big_endian(view.bytes + 1, 4);
    if (size < HEADER_SIZE || size > MESSAGE_LIMIT || !strchr("QPBEDCSHFXdcfp", type))
        return INVALID_UNIT;
    if (strchr("QPBEC", type) && view_awaits(view, size))
        return INCOMPLETE_UNIT;
    struct wire_view body = view_part(view, HEADER_SIZE, size - HEADER_SIZE);
    struct open_request *request = dialogue->requests.newest;
    bool is_growing = request && (request->kind & IS_GROWING);
    if (type == 'Q' || type == 'F') {
        request = is_growing ? request : dialogue_open(dialogue);
        request->kind = ENDS_WHEN_READY;
        if (type == 'Q')
            name_sql_statement(request->name, take_string(&body), SQL_POSTGRES);
        else
            request_set_name(request, "FUNCTION CALL");
    } else if (type == 'S') {
        dialogue->is_confirmed = true;
        request = note_sync(dialogue);
    } else if (type == 'H' && is_growing) {
        /* The client now waits for the answers so far, and may be idle for long after them. */
        request->is_silent = !(request->kind & HAS_PARSE);
        request->kind = (request->kind & ~IS_GROWING) | IS_FLUSHED;
        name_prepend(request->name, "PREPARE");
    } else if (strchr("PBEDC", type)) {
        if (!is_growing) {
            request = dialogue_open(dialogue);
            request->kind = IS_GROWING | IS_EXTENDED;
        }
        note_extended(dialogue, request, type, body);
    }
    return wire_unit(size, type == 'X' ? NULL : request, false);
}

/* Notes the SQLSTATE, and says whether the server will now close the connection. */
static bool note_error(struct open_request *request, struct wire_view body)
{
    bool is_fatal = false;
    request_set_status(request, "ERROR", 5, true);
    for (struct wire_text field; (field = take_string(&body)).size;) {
        is_fatal |= is_word(field.bytes, field.size, "vfatal");
        size_t size = 1;
        while (size < field.size &&
               (is_ascii_digit(field.bytes[size]) || is_ascii_upper(field.bytes[size])))
            size++;
        if (field.bytes[0] == 'C' && field.size == 6 && size == 6)
            request_set_status(request, field.bytes + 1, 5, true);
    }
    return is_fatal;
}

/* ReadyForQuery answers a Sync. The requests before that were skipped, after an error. */
static struct open_request *note_ready(struct dialogue *dialogue)
{
    struct postgres_state *state = dialogue->state;
    struct open_request *request;
    while ((request = dialogue_answered(dialogue))) {
        if (state->skips_until_sync)
            request_set_status(request, "SKIPPED", 7, true);
        else if (!request->status[0])
            REQUEST_SET_OK(request);
        if (request->kind & ENDS_WHEN_READY)
            break;
        if (state->skips_until_sync)
            dialogue_close(dialogue, request, true);
        else
            dialogue_miss(dialogue, request);
    }
    state->skips_until_sync = false;
    return request;
}

static struct wire_unit read_reply(struct dialogue *dialogue, struct wire_view view)
{
    struct postgres_state *state = dialogue->state;
    struct open_request *request = dialogue->requests.oldest;
    if (request && (request->kind & ASKS_TO_ENCRYPT) && view.size && view.bytes[0] != 'E') {
        if (view.bytes[0] != 'N')
            dialogue->sequel = &unknown_protocol;
        return wire_unit(1, request, true);
    }
    if (view.size < HEADER_SIZE)
        return INCOMPLETE_UNIT;
    uint8_t type = view.bytes[0];
    uint64_t size = 1 + (uint64_t)big_endian(view.bytes + 1, 4);
    if (size < HEADER_SIZE || size > MESSAGE_LIMIT || !type ||
        !strchr("DTCZ123nEtsINASRKGHWVdcv", type) || (type == 'Z' && size != HEADER_SIZE + 1))
        return INVALID_UNIT;
    if (type == 'Z')
        return wire_unit(size, note_ready(dialogue), true);
    if (type == 'W')
        dialogue->sequel = &no_more_requests; /* replication */
    if (!request || type == 'A')
        return wire_unit(size, NULL, false);
    bool ends_here = !(request->kind & ENDS_WHEN_READY);
    if (type == 'E') {
        if (view_awaits(view, size))
            return INCOMPLETE_UNIT;
        state->skips_until_sync = ends_here;
        bool is_fatal = note_error(request, view_part(view, HEADER_SIZE, size - HEADER_SIZE));
        return wire_unit(size, request, ends_here || is_fatal);
    }
    if (type == 'G')
        request->kind |= IS_COPYING_IN;
    if (request->kind >= ANSWER_DUE && strchr("123Tn", type))
        request->kind -= ANSWER_DUE;
    bool is_flush_answered = (request->kind & IS_FLUSHED) && request->kind < ANSWER_DUE;
    if (is_flush_answered || type == 'C' || type == 'I' || type == 's') {
        REQUEST_SET_OK(request);
        return wire_unit(size, request, ends_here);
    }
    return wire_unit(size, request, false);
}

static struct open_request *go_adrift(struct dialogue *dialogue, enum wire_side side)
{
    struct postgres_state *state = dialogue->state;
    if (side == FROM_SERVER) {
        state->skips_until_sync = false;
        return dialogue->requests.oldest;
    }
    /* The hidden bytes may prepare or bind the unnamed ones anew. They almost surely hold a Sync.
     */
    struct wire_text unnamed = {(const uint8_t *)"", 0};
    statements_forget(&state->statements, key_of(unnamed, STATEMENT));
    statements_forget(&state->statements, key_of(unnamed, PORTAL));
    struct open_request *request = dialogue->requests.newest;
    if (request)
        request->kind = (request->kind & ~IS_GROWING) | ENDS_WHEN_READY;
    return request;
}

static enum reply_ending judge_ending(struct dialogue *dialogue, struct wire_view last)
{
    static const uint8_t ready[] = {'Z', 0, 0, 0, 5};
    struct open_request *request = dialogue->requests.oldest;
    if (last.size < sizeof ready + 3)
        return last.size ? REPLY_GOES_ON : REPLY_MAY_HAVE_ENDED;
    const uint8_t *end = last.bytes + last.size - sizeof ready - 1;
    if (memcmp(end, ready, sizeof ready) != 0)
        return REPLY_GOES_ON;
    /* CommandComplete ends with a string. An error ends with a string and an empty one. */
    if (!request->found.has_failed && !end[-1] && end[-2])
        REQUEST_SET_OK(request);
    else if (!request->found.has_failed && !end[-1] && last.size > sizeof ready + 3 &&
             is_ascii_letter(end[-3]))
        request_set_status(request, "ERROR", 5, true);
    return REPLY_HAS_ENDED;
}

static void deinit(struct dialogue *dialogue)
{
    struct postgres_state *state = dialogue->state;
    statements_deinit(&state->statements, dialogue->requests.listener);
}

const struct protocol postgres_protocol = {
    .id = PROTOCOL_POSTGRES,
    .state_size = sizeof(struct postgres_state),
    .recognise = recognise,
    .read = {read_request, read_reply},
    .go_adrift = go_adrift,
    .judge_ending = judge_ending,
    .deinit = deinit,
};
