/* HTTP/1.0 and 1.1, as in RFC 9112. Both directions are messages of the same form. */
#include "record/protocols/protocol.h"

#define METHOD_LIMIT 20
#define STATUS_OFFSET (sizeof "HTTP/1.1 " - 1)

enum http_phase {
    AT_FIRST_LINE,
    IN_HEADERS,
    AT_CHUNK,
    IN_TRAILERS,
    UNTIL_CLOSE,
};

/* Bits of a request's `kind`. */
enum {
    IS_HEAD = 1,
    IS_CONNECT = 2,
    AWAITS_CONTINUE = 4,
};

struct http_message {
    enum http_phase phase;
    bool is_chunked, has_length, upgrades_to_http2;
    unsigned status;
    uint64_t length;
};

struct http_state {
    struct http_message messages[2];
    bool is_adrift_in_chunks;
};

static enum recognition recognise(struct wire_view view)
{
    size_t size = 0;
    while (size < view.size && size <= METHOD_LIMIT &&
           (is_ascii_upper(view.bytes[size]) || (size && view.bytes[size] == '-')))
        size++;
    struct wire_view rest = view_part(view, size, 8);
    if (size > METHOD_LIMIT || (rest.size && size < 3) || view_starts_with(view, "PRI "))
        return NOT_RECOGNISED;
    static const char *const targets[] = {" /", " * HTTP/", " http://", " https:/"};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (view_may_start_with(rest, targets[i]))
            return view_starts_with(rest, targets[i]) ? RECOGNISED_REQUEST : NEEDS_MORE_BYTES;
    return view_starts_with(view, "CONNECT ") ? RECOGNISED_REQUEST : NOT_RECOGNISED;
}

/* Gives the first line without its end, and returns its size with it; or 0 if it has no end. */
static inline size_t take_line(struct wire_view view, struct wire_view *line)
{
    const uint8_t *end = memchr(view.bytes, '\n', view.size);
    size_t size = end ? (size_t)(end - view.bytes) : view.size;
    *line = (struct wire_view){view.bytes, size - (size && view.bytes[size - 1] == '\r')};
    return end ? size + 1 : 0;
}

/* Inline, so that most lines are told apart by one byte: where the colon is. */
static inline bool has_name(struct wire_view line, const char *name)
{
    size_t size = strlen(name);
    return line.size > size && line.bytes[size] == ':' && is_word(line.bytes, size, name);
}

static struct wire_view header_value(struct wire_view line)
{
    size_t size = (size_t)((const uint8_t *)memchr(line.bytes, ':', line.size) - line.bytes);
    do
        size++;
    while (size < line.size && line.bytes[size] <= ' ');
    struct wire_view value = view_part(line, size, line.size);
    while (value.size && value.bytes[value.size - 1] <= ' ')
        value.size--;
    return value;
}

/* Returns how many digits there are. A number too large to be true has none. */
static size_t read_number(struct wire_view text, unsigned base, uint64_t *number)
{
    size_t size = 0;
    for (*number = 0; size < text.size; size++) {
        uint8_t byte = ascii_lower(text.bytes[size]);
        unsigned digit = is_ascii_digit(byte) ? byte & 0xfu : byte >= 'a' ? byte - 'a' + 10u : base;
        if (digit >= base)
            break;
        if ((*number = *number * base + digit) >> 56)
            return 0;
    }
    return size;
}

static void note_header(struct http_message *message, struct open_request *request,
                        struct wire_view line)
{
    if (has_name(line, "content-length")) {
        message->has_length = read_number(header_value(line), 10, &message->length);
    } else if (has_name(line, "transfer-encoding")) {
        struct wire_view value = header_value(line);
        size_t size = strlen("chunked");
        message->is_chunked =
            value.size >= size && is_word(value.bytes + value.size - size, size, "chunked");
    } else if (has_name(line, "upgrade")) {
        struct wire_view value = header_value(line);
        message->upgrades_to_http2 = is_word(value.bytes, value.size, "h2c");
    } else if (has_name(line, "expect") && request && !message->status) {
        request->kind |= AWAITS_CONTINUE;
    }
}

/* The headers of a reply have ended. Says whether what follows them is a body. */
static bool reply_has_body(struct dialogue *dialogue, const struct http_message *reply,
                           struct open_request *request)
{
    uint32_t kind = request ? request->kind : 0;
    if (request)
        request->kind &= ~AWAITS_CONTINUE;
    if (reply->status == 101)
        dialogue->sequel = reply->upgrades_to_http2 ? &http2_protocol : &no_more_requests;
    else if ((kind & IS_CONNECT) && reply->status / 100 == 2)
        dialogue->sequel = &unknown_protocol;
    if ((kind & AWAITS_CONTINUE) && reply->status >= 200 && !request->next) {
        /* The client was refused before its body, and may or may not send it. */
        struct http_state *state = dialogue->state;
        state->messages[FROM_CLIENT].phase = AT_FIRST_LINE;
        dialogue_await_request(dialogue);
    }
    return !dialogue->sequel && !(kind & IS_HEAD) && reply->status >= 200 && reply->status != 204 &&
           reply->status != 304;
}

static struct wire_unit end_headers(struct dialogue *dialogue, struct http_message *message,
                                    struct open_request *owner, uint64_t size)
{
    bool is_reply = message->status != 0;
    message->phase = AT_FIRST_LINE;
    if (is_reply && !reply_has_body(dialogue, message, owner))
        return wire_unit(size, owner,
                         message->status >= 200 || dialogue->sequel == &no_more_requests);
    if (message->is_chunked) {
        message->phase = AT_CHUNK;
    } else if (message->has_length) {
        size += message->length;
    } else if (is_reply) {
        message->phase = UNTIL_CLOSE;
        if (owner)
            owner->is_ended_by_close = true;
    }
    return wire_unit(size, owner, message->phase == AT_FIRST_LINE);
}

/* Reads on after a message's first line. Of the view, `size` bytes have been read already. */
static struct wire_unit read_rest(struct dialogue *dialogue, struct http_message *message,
                                  struct open_request *owner, struct wire_view view, size_t size)
{
    if (message->phase == UNTIL_CLOSE)
        return wire_unit(view.transfer_left, owner, false);
    struct wire_view line;
    for (size_t more; (more = take_line(view_part(view, size, view.size), &line));) {
        size += more;
        if (message->phase == AT_CHUNK) {
            uint64_t length;
            if (!line.size)
                continue; /* the end of the chunk before */
            if (!read_number(line, 16, &length))
                return INVALID_UNIT;
            if (length)
                return wire_unit(size + length + strlen("\r\n"), owner, false);
            message->phase = IN_TRAILERS;
        } else if (line.size) {
            if (message->phase == IN_HEADERS)
                note_header(message, owner, line);
        } else if (message->phase == IN_HEADERS) {
            return end_headers(dialogue, message, owner, size);
        } else {
            message->phase = AT_FIRST_LINE;
            return wire_unit(size, owner, true);
        }
    }
    return size ? wire_unit(size, owner, false) : INCOMPLETE_UNIT;
}

static struct wire_unit read_request(struct dialogue *dialogue, struct wire_view view)
{
    struct http_state *state = dialogue->state;
    struct http_message *message = &state->messages[FROM_CLIENT];
    if (message->phase != AT_FIRST_LINE)
        return read_rest(dialogue, message, dialogue->requests.newest, view, 0);
    struct wire_view line;
    size_t size = take_line(view, &line);
    if (size && !line.size)
        return wire_unit(size, NULL, false);
    enum recognition recognition = recognise(line);
    if (recognition == NOT_RECOGNISED || (size && recognition != RECOGNISED_REQUEST))
        return INVALID_UNIT;
    if (!size && (!view.is_cut || recognition != RECOGNISED_REQUEST))
        return INCOMPLETE_UNIT;

    const uint8_t *target = (const uint8_t *)memchr(line.bytes, ' ', line.size) + 1;
    size_t method_size = (size_t)(target - line.bytes) - 1, rest = line.size - method_size - 1;
    const uint8_t *space = memchr(target, ' ', rest);
    if (size && !(space && view_ends_with(view_part(line, 0, line.size - 1), " HTTP/1.")))
        return INVALID_UNIT;
    dialogue->is_confirmed |= size > 0;
    struct open_request *request = dialogue_open(dialogue);
    name_http_request(request->name, (struct wire_text){line.bytes, method_size},
                      (struct wire_text){target, space ? (size_t)(space - target) : rest, !space});
    request->kind = view_starts_with(line, "HEAD ")      ? IS_HEAD
                    : view_starts_with(line, "CONNECT ") ? IS_CONNECT
                                                         : 0;
    *message = (struct http_message){IN_HEADERS};
    return size ? read_rest(dialogue, message, request, view, size) : INCOMPLETE_UNIT;
}

static struct wire_unit read_reply(struct dialogue *dialogue, struct wire_view view)
{
    struct http_state *state = dialogue->state;
    struct http_message *message = &state->messages[FROM_SERVER];
    if (message->phase != AT_FIRST_LINE)
        return read_rest(dialogue, message, dialogue->requests.oldest, view, 0);
    if (!view_may_start_with(view, "HTTP/1."))
        return INVALID_UNIT;
    struct wire_view line;
    size_t size = take_line(view, &line);
    if (!size)
        return INCOMPLETE_UNIT;
    uint64_t status;
    if (read_number(view_part(line, STATUS_OFFSET, 4), 10, &status) != 3 || status < 100)
        return INVALID_UNIT;
    *message = (struct http_message){IN_HEADERS, .status = (unsigned)status};
    /* A server may say 408 to a connection that has been idle. */
    struct open_request *request =
        status == 408 ? dialogue->requests.oldest : dialogue_answered(dialogue);
    if (request && (status >= 200 || status == 101))
        request_set_status(request, line.bytes + STATUS_OFFSET, 3, status / 100 == 5);
    return read_rest(dialogue, message, request, view, size);
}

static struct open_request *go_adrift(struct dialogue *dialogue, enum wire_side side)
{
    struct http_state *state = dialogue->state;
    struct http_message *message = &state->messages[side];
    bool is_in_message = message->phase != AT_FIRST_LINE;
    message->phase = AT_FIRST_LINE;
    if (side == FROM_CLIENT)
        return is_in_message ? dialogue->requests.newest : NULL;
    struct open_request *request = dialogue->requests.oldest;
    state->is_adrift_in_chunks =
        is_in_message && message->is_chunked && request && !(request->kind & IS_HEAD);
    return request;
}

static enum reply_ending judge_ending(struct dialogue *dialogue, struct wire_view last)
{
    const struct http_state *state = dialogue->state;
    if (view_ends_with(last, "\r\n0\r\n\r\n"))
        return REPLY_HAS_ENDED;
    /* Trailers end with an empty line too, but so may a chunk. */
    bool may_have_ended =
        !state->is_adrift_in_chunks || !last.size ||
        (view_ends_with(last, "\r\n\r\n") && memmem(last.bytes, last.size, "\r\n0\r\n", 5));
    return may_have_ended ? REPLY_MAY_HAVE_ENDED : REPLY_GOES_ON;
}

bool http_is_between_messages(const struct dialogue *dialogue)
{
    const struct http_state *state = dialogue->state;
    return state->messages[FROM_CLIENT].phase == AT_FIRST_LINE &&
           state->messages[FROM_SERVER].phase == AT_FIRST_LINE;
}

const struct protocol http_protocol = {
    .id = PROTOCOL_HTTP,
    .state_size = sizeof(struct http_state),
    .recognise = recognise,
    .read = {read_request, read_reply},
    .go_adrift = go_adrift,
    .judge_ending = judge_ending,
};
