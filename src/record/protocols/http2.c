/*
 * HTTP/2 (RFC 9113), and gRPC, which runs on it. A request is a stream: it opens with the client's
 * HEADERS frame, and ends with the server's END_STREAM flag.
 *
 * Frames name their streams, so nothing is paired wrongly. But where a frame's header was not
 * captured, we must look for the next one, and any stream may have ended meanwhile. Those streams
 * are in doubt: if nothing more is seen of them, they are missed rather than unanswered.
 */
#include "record/protocols/hpack.h"
#include "record/protocols/protocol.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

enum {
    FRAME_HEADER_SIZE = 9,
    USUAL_FRAME_LIMIT = 16384,
    METHOD_SIZE = 16,
};

enum http2_frame_type {
    FRAME_DATA,
    FRAME_HEADERS,
    FRAME_PRIORITY,
    FRAME_RESET,
    FRAME_SETTINGS,
    FRAME_PUSH_PROMISE,
    FRAME_PING,
    FRAME_GO_AWAY,
    FRAME_WINDOW_UPDATE,
    FRAME_CONTINUATION,
};

enum {
    FLAG_END_STREAM = 0x01,
    FLAG_END_HEADERS = 0x04,
    FLAG_PADDED = 0x08,
    FLAG_PRIORITY = 0x20,
};

static const char *const grpc_statuses[] = {
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
};

struct http2_frame {
    uint32_t size; /* without the header */
    uint8_t type, flags;
    uint32_t stream;
};

/* A block of headers, which may take several frames, and each of those several transfers. */
struct header_block {
    uint32_t stream;
    uint32_t left, padding; /* of the current frame */
    bool is_last_frame, ends_stream, is_broken;
};

struct http2_direction {
    struct header_decoder decoder;
    struct header_block block;
    bool is_in_step;
    bool has_hidden_bytes; /* since the last block of headers */
};

/* A request's `kind` is its stream. Its `detail` is the length of its reply's body, or 0. */
struct http2_state {
    struct http2_direction directions[2];
    bool has_begun;
    uint32_t newest_stream;
    char method[METHOD_SIZE];
};

static struct http2_frame frame_at(const uint8_t *bytes)
{
    return (struct http2_frame){big_endian(bytes, 3), bytes[3], bytes[4], big_endian(bytes + 5, 4)};
}

/* Strict, since it has to tell a frame's header from any other bytes. */
static bool is_plausible(struct http2_frame frame)
{
    bool is_of_request = frame.stream % 2 == 1 && frame.stream <= INT32_MAX;
    switch (frame.type) {
    case FRAME_DATA:
        return is_of_request && frame.size <= USUAL_FRAME_LIMIT && !(frame.flags & ~0x09);
    case FRAME_HEADERS:
        return is_of_request && frame.size && frame.size <= USUAL_FRAME_LIMIT &&
               !(frame.flags & ~0x2d);
    case FRAME_PRIORITY:
    case FRAME_RESET:
        return is_of_request && frame.size == 4u + (frame.type == FRAME_PRIORITY) && !frame.flags;
    case FRAME_SETTINGS:
        return !frame.stream && frame.size % 6 == 0 && frame.size < 100 && frame.flags <= 1;
    case FRAME_PING:
        return !frame.stream && frame.size == 8 && frame.flags <= 1;
    case FRAME_GO_AWAY:
        return !frame.stream && frame.size >= 8 && frame.size < 1000 && !frame.flags;
    case FRAME_WINDOW_UPDATE:
        return (is_of_request || !frame.stream) && frame.size == 4 && !frame.flags;
    default:
        return false;
    }
}

/* Where in a frame's payload its headers begin. */
static uint32_t headers_offset(struct http2_frame frame)
{
    if (frame.type == FRAME_CONTINUATION)
        return 0;
    return (frame.flags & FLAG_PADDED ? 1 : 0) + (frame.type == FRAME_PUSH_PROMISE ? 4
                                                  : frame.flags & FLAG_PRIORITY    ? 5
                                                                                   : 0);
}

/* A request's headers begin with those that the fixed table has first: :authority to :scheme. */
static enum recognition recognise_headers(struct wire_view block, uint32_t size)
{
    for (size_t i = 0; i < MIN(block.size, 4); i++) {
        uint8_t byte = block.bytes[i];
        uint8_t index = byte & (byte & 0x80 ? 0x7f : byte & 0x40 ? 0x3f : 0x1f);
        if (!index && view_starts_with(view_part(block, i + 1, 6), "\5:path"))
            return RECOGNISED_REQUEST;
        if (byte < 0x80 + 62)
            return index >= 1 && index <= 7 ? RECOGNISED_REQUEST : NOT_RECOGNISED;
    }
    /* References to earlier headers could be a reply's as well. */
    return block.size < MIN(size, 4) ? NEEDS_MORE_BYTES : NOT_RECOGNISED;
}

static enum recognition recognise(struct wire_view view)
{
    if (view_may_start_with(view, PREFACE))
        return view_starts_with(view, PREFACE) ? RECOGNISED_REQUEST : NEEDS_MORE_BYTES;
    if (view.bytes[0])
        return NOT_RECOGNISED;
    size_t offset = 0;
    bool is_sure = false;
    while (offset + FRAME_HEADER_SIZE <= view.size) {
        struct http2_frame frame = frame_at(view.bytes + offset);
        if (!is_plausible(frame))
            return NOT_RECOGNISED;
        is_sure |= frame.type == FRAME_PING || frame.type == FRAME_WINDOW_UPDATE;
        offset += FRAME_HEADER_SIZE;
        if (frame.type == FRAME_HEADERS)
            return recognise_headers(view_part(view, offset + headers_offset(frame), frame.size),
                                     frame.size);
        offset += frame.size;
    }
    if (offset != view.size)
        return NEEDS_MORE_BYTES;
    return is_sure ? RECOGNISED_EITHER_END : NOT_RECOGNISED;
}

static struct open_request *find_stream(struct dialogue *dialogue, uint32_t stream)
{
    struct open_request *request = dialogue->requests.newest;
    if (request && request->kind == stream)
        return request;
    for (request = dialogue->requests.oldest; request && request->kind < stream;)
        request = request->next;
    return request && request->kind == stream ? request : NULL;
}

/* 0 if it is no number. */
static uint64_t number_in(struct wire_text text)
{
    uint64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!is_ascii_digit(text.bytes[i]) || i == 18)
            return 0;
        number = number * 10 + (text.bytes[i] - '0');
    }
    return number;
}

struct header_target {
    struct http2_state *state;
    struct open_request *request;
};

static void note_request_header(void *context, struct wire_text name, struct wire_text value)
{
    struct header_target *target = context;
    if (is_word(name.bytes, name.size, ":path")) {
        name_http_request(target->request->name, (struct wire_text){name.bytes, 0}, value);
    } else if (is_word(name.bytes, name.size, ":method")) {
        size_t size = 0;
        while (size < MIN(value.size, METHOD_SIZE - 1) && is_ascii_upper(value.bytes[size]))
            size++;
        memcpy(target->state->method, value.bytes, size);
        target->state->method[size] = '\0';
    }
}

static void note_reply_header(void *context, struct wire_text name, struct wire_text value)
{
    struct open_request *request = ((struct header_target *)context)->request;
    if (is_word(name.bytes, name.size, ":status")) {
        if (value.size == 3 && number_in(value) >= 200)
            request_set_status(request, value.bytes, 3, value.bytes[0] == '5');
    } else if (is_word(name.bytes, name.size, "content-length")) {
        request->detail = number_in(value);
    } else if (is_word(name.bytes, name.size, "grpc-status")) {
        uint64_t code = number_in(value);
        const char *status = grpc_statuses[code < COUNT_OF(grpc_statuses) ? code : 2];
        request_set_status(request, status, strlen(status), code != 0);
    }
}

/* Reads the rest of a frame of headers. Of the view, `offset` bytes have been read already. */
static struct wire_unit read_headers(struct dialogue *dialogue, enum wire_side side,
                                     struct wire_view view, size_t offset)
{
    struct http2_state *state = dialogue->state;
    struct http2_direction *direction = &state->directions[side];
    struct header_block *block = &direction->block;
    struct header_target target = {state, find_stream(dialogue, block->stream)};
    struct wire_view piece = view_part(view, offset, block->left);
    block->left -= (uint32_t)piece.size;
    header_handler *handler = side == FROM_CLIENT ? note_request_header : note_reply_header;
    if (!block->is_broken)
        block->is_broken = !header_decoder_feed(&direction->decoder, piece.bytes, piece.size,
                                                block->is_last_frame && !block->left,
                                                target.request ? handler : NULL, &target);
    uint64_t size = offset + piece.size;
    if (block->left && view.hidden) {
        header_decoder_forget(&direction->decoder);
        block->is_broken = true;
        size += block->left;
        block->left = 0;
    }
    if (side == FROM_CLIENT && target.request && target.request->name[0] && state->method[0] &&
        !block->left) {
        name_prepend(target.request->name, state->method);
        state->method[0] = '\0';
    }
    bool is_last = !block->left && block->is_last_frame && block->ends_stream;
    return wire_unit(size + (block->left ? 0 : block->padding), target.request, is_last);
}

/* Streams that may have ended unseen, and of which nothing has been seen since. */
static void miss_doubtful(struct dialogue *dialogue, uint32_t keep)
{
    for (struct open_request *request = dialogue->requests.oldest, *next;
         request && dialogue->requests.count > keep; request = next) {
        next = request->next;
        if (request->may_have_ended_unseen)
            dialogue_miss(dialogue, request);
    }
}

/* The client opened every stream up to this one. Any that we did not see lay in hidden bytes. */
static void note_streams_up_to(struct dialogue *dialogue, uint32_t stream)
{
    struct http2_state *state = dialogue->state;
    struct http2_direction *requests = &state->directions[FROM_CLIENT];
    if (!requests->has_hidden_bytes || stream <= state->newest_stream)
        return;
    header_decoder_forget(&requests->decoder);
    if (state->newest_stream)
        dialogue->requests.listener->missed +=
            MIN((stream - state->newest_stream) / 2, OPEN_REQUEST_LIMIT);
    state->newest_stream = stream;
}

static void open_stream(struct dialogue *dialogue, uint32_t stream)
{
    struct http2_state *state = dialogue->state;
    note_streams_up_to(dialogue, MAX(stream, 2) - 2);
    miss_doubtful(dialogue, OPEN_REQUEST_LIMIT / 8);
    state->newest_stream = dialogue_open(dialogue)->kind = stream;
    state->method[0] = '\0';
}

static struct wire_unit begin_headers(struct dialogue *dialogue, enum wire_side side,
                                      struct wire_view view, struct http2_frame frame)
{
    struct http2_state *state = dialogue->state;
    struct http2_direction *direction = &state->directions[side];
    struct header_block *block = &direction->block;
    uint32_t offset = headers_offset(frame);
    bool is_padded = frame.type != FRAME_CONTINUATION && (frame.flags & FLAG_PADDED);
    uint32_t padding = is_padded && frame.size ? view.bytes[FRAME_HEADER_SIZE] : 0;
    if (offset + padding > frame.size)
        return INVALID_UNIT;
    if (frame.type != FRAME_CONTINUATION) {
        if (side == FROM_CLIENT && frame.stream > state->newest_stream)
            open_stream(dialogue, frame.stream);
        else if (side == FROM_SERVER && frame.stream % 2)
            note_streams_up_to(dialogue, frame.stream);
        direction->has_hidden_bytes = false;
        *block = (struct header_block){
            .stream = frame.type == FRAME_HEADERS ? frame.stream : 0,
            .ends_stream = frame.flags & FLAG_END_STREAM,
        };
        /* Trailers, as in gRPC, overrule the 200 before them, even if we cannot decode them. */
        struct open_request *request = find_stream(dialogue, block->stream);
        if (request && side == FROM_SERVER && block->ends_stream &&
            direction->decoder.has_unknown_past && !request->found.has_failed)
            request->status[0] = '\0';
    }
    block->left = frame.size - offset - padding;
    block->padding = padding;
    block->is_last_frame = frame.flags & FLAG_END_HEADERS;
    return read_headers(dialogue, side, view, FRAME_HEADER_SIZE + offset);
}

/* Whether plausible frames run from here to the end of the view, or with `may_overrun`, past it. */
static bool are_frames(struct dialogue *dialogue, enum wire_side side, struct wire_view view,
                       bool may_overrun)
{
    size_t offset = 0;
    while (offset + FRAME_HEADER_SIZE <= view.size) {
        struct http2_frame frame = frame_at(view.bytes + offset);
        const struct http2_state *state = dialogue->state;
        bool may_be_new = side == FROM_CLIENT || state->directions[FROM_CLIENT].has_hidden_bytes;
        uint64_t slack = may_be_new ? 1 << 16 : 0;
        if (!is_plausible(frame) ||
            (state->newest_stream && frame.stream > state->newest_stream + slack))
            return false;
        offset += FRAME_HEADER_SIZE + frame.size;
    }
    return offset && (may_overrun || offset == view.size);
}

/* Passes bytes in which the frames cannot be told apart, up to where they can. */
static struct wire_unit pass_unframed(struct dialogue *dialogue, enum wire_side side,
                                      struct wire_view view)
{
    struct http2_direction *direction = &((struct http2_state *)dialogue->state)->directions[side];
    direction->is_in_step = false;
    direction->has_hidden_bytes = true;
    uint64_t size = view.size + view.hidden;
    if (!view.hidden && view.size <= TRANSFER_TAIL_LIMIT)
        for (size = 1; size < view.size; size++)
            if (are_frames(dialogue, side, view_part(view, size, view.size), false))
                break;
    struct open_request *only = dialogue->requests.count == 1 ? dialogue->requests.oldest : NULL;
    if (side == FROM_CLIENT)
        return wire_unit(size, only, false);
    /* With one stream whose reply has begun, the bytes are its body, and hide no headers. */
    if (only && !only->found.reply_bytes)
        only = NULL;
    if (!only)
        header_decoder_forget(&direction->decoder);
    for (struct open_request *request = dialogue->requests.oldest; request; request = request->next)
        request->may_have_ended_unseen = true;
    bool is_whole = only && only->detail && size == view.transfer_left && size >= only->detail;
    if (only && only->detail)
        only->detail -= MIN(size, only->detail - 1);
    return wire_unit(size, only, is_whole);
}

/* Takes over from HTTP/1.1, or joins a connection whose start we missed. */
static void begin(struct dialogue *dialogue, bool has_preface)
{
    struct http2_state *state = dialogue->state;
    state->has_begun = true;
    if (dialogue->requests.oldest) {
        while (dialogue->requests.count > 1)
            dialogue_miss(dialogue, dialogue->requests.newest);
        state->newest_stream = dialogue->requests.oldest->kind = 1;
        dialogue->requests.oldest->status[0] = '\0';
        dialogue->requests.oldest->is_unsure = false;
        state->directions[FROM_SERVER].is_in_step = true;
    } else if (!has_preface) {
        header_decoder_forget(&state->directions[FROM_CLIENT].decoder);
        header_decoder_forget(&state->directions[FROM_SERVER].decoder);
    }
}

static struct wire_unit read_frame(struct dialogue *dialogue, enum wire_side side,
                                   struct wire_view view)
{
    struct http2_state *state = dialogue->state;
    struct http2_direction *direction = &state->directions[side];
    if (direction->block.left)
        return read_headers(dialogue, side, view, 0);
    bool is_preface = side == FROM_CLIENT && view_starts_with(view, "PRI * HTT");
    if (view_awaits(view, FRAME_HEADER_SIZE) &&
        (direction->is_in_step || !state->has_begun || view.begins_transfer))
        return INCOMPLETE_UNIT;
    if (!state->has_begun)
        begin(dialogue, is_preface);
    if (is_preface) {
        dialogue->is_confirmed = direction->is_in_step = true;
        return wire_unit(strlen(PREFACE), NULL, false);
    }
    if (view.size < FRAME_HEADER_SIZE ||
        (!direction->is_in_step && !are_frames(dialogue, side, view, view.begins_transfer)))
        return pass_unframed(dialogue, side, view);
    direction->is_in_step = true;

    struct http2_frame frame = frame_at(view.bytes);
    if (frame.type == FRAME_HEADERS || frame.type == FRAME_CONTINUATION ||
        frame.type == FRAME_PUSH_PROMISE) {
        if (view.size >= FRAME_HEADER_SIZE + MIN(frame.size, 1))
            return begin_headers(dialogue, side, view, frame);
        return view.is_cut ? pass_unframed(dialogue, side, view) : INCOMPLETE_UNIT;
    }
    uint64_t size = FRAME_HEADER_SIZE + frame.size;
    struct open_request *request = frame.type == FRAME_DATA || frame.type == FRAME_RESET
                                       ? find_stream(dialogue, frame.stream)
                                       : NULL;
    if (!request)
        return wire_unit(size, NULL, false);
    if (frame.type == FRAME_DATA) {
        if (side == FROM_SERVER && request->detail)
            request->detail -= MIN(frame.size, request->detail - 1);
        request->may_have_ended_unseen &= side == FROM_CLIENT;
        return wire_unit(size, request, frame.flags & FLAG_END_STREAM);
    }
    if (request->may_have_ended_unseen) {
        dialogue_miss(dialogue, request);
    } else if (side == FROM_CLIENT) {
        dialogue_close(dialogue, request, false);
    } else {
        request_set_status(request, "RESET", 5, true);
        return wire_unit(size, request, true);
    }
    return wire_unit(size, NULL, false);
}

static struct wire_unit read_request(struct dialogue *dialogue, struct wire_view view)
{
    return read_frame(dialogue, FROM_CLIENT, view);
}

static struct wire_unit read_reply(struct dialogue *dialogue, struct wire_view view)
{
    return read_frame(dialogue, FROM_SERVER, view);
}

static struct open_request *go_adrift(struct dialogue *dialogue, enum wire_side side)
{
    struct http2_direction *direction = &((struct http2_state *)dialogue->state)->directions[side];
    header_decoder_forget(&direction->decoder);
    *direction = (struct http2_direction){direction->decoder};
    return NULL;
}

static void deinit(struct dialogue *dialogue)
{
    go_adrift(dialogue, FROM_CLIENT);
    go_adrift(dialogue, FROM_SERVER);
}

const struct protocol http2_protocol = {
    .id = PROTOCOL_HTTP2,
    .state_size = sizeof(struct http2_state),
    .is_multiplexed = true,
    .recognise = recognise,
    .read = {read_request, read_reply},
    .go_adrift = go_adrift,
    .deinit = deinit,
};
