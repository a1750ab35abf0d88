#include "record/sources/app/streamline/protocol.h"

#define GREETING "ANNOTATE "
#define HANDSHAKE_SIZE 20U
#define HEADER_SIZE 5U
#define PARTIAL_KEPT (64U << 10)

/* After the red, green and blue of a colour that the program chose. */
#define COLOUR_MARK 0x1b

enum {
    COUNTER_DELTA = 1,
    COUNTER_INCIDENT = 4
};

/* Gives `wanted` bytes in one piece, or NULL while some are still to come. */
static const uint8_t *gather(struct buffer *partial, struct cursor *input, size_t wanted)
{
    if (!partial->size && input->left >= wanted)
        return input->next;
    if (partial->size < wanted) {
        struct cursor more = cursor_take(input, MIN(input->left, wanted - partial->size));
        buffer_append(partial, more.next, more.left);
    }
    return partial->size >= wanted ? partial->data : NULL;
}

static void consume(struct buffer *partial, struct cursor *input, size_t size)
{
    if (!partial->size)
        cursor_take(input, size);
    partial->size = 0;
    if (partial->capacity > PARTIAL_KEPT) {
        buffer_deinit(partial);
        *partial = (struct buffer){0};
    }
}

static bool read_handshake(struct message_framer *framer, const uint8_t *bytes)
{
    const uint8_t *version = bytes + strlen(GREETING);
    if (memcmp(bytes, GREETING, strlen(GREETING)) != 0 || *version < '3' || *version > '5' ||
        version[1] != '\n')
        return false;
    framer->version = *version - '0';
    memcpy(&framer->tid, version + 2, sizeof(framer->tid));
    memcpy(&framer->pid, version + 2 + sizeof(framer->tid), sizeof(framer->pid));
    return true;
}

static uint32_t size_in(const uint8_t *header)
{
    uint32_t size;
    memcpy(&size, header + 1, sizeof(size));
    return size;
}

uint32_t framer_promised(const struct message_framer *framer)
{
    return framer->version && framer->partial.size >= HEADER_SIZE ? size_in(framer->partial.data)
                                                                  : 0;
}

bool framer_feed(struct message_framer *framer, const uint8_t *data, size_t size,
                 const struct message_taker *taker)
{
    struct buffer *partial = &framer->partial;
    struct cursor input = cursor_over(data, size);
    while (input.left && !partial->failed) {
        if (framer->to_skip) {
            framer->to_skip -= cursor_take(&input, MIN(input.left, (size_t)framer->to_skip)).left;
            continue;
        }
        bool is_admitted = partial->size >= HEADER_SIZE;
        const uint8_t *bytes =
            gather(partial, &input, framer->version ? HEADER_SIZE : HANDSHAKE_SIZE);
        if (!bytes)
            break;
        if (!framer->version) {
            if (!read_handshake(framer, bytes))
                return false;
            consume(partial, &input, HANDSHAKE_SIZE);
            continue;
        }
        uint32_t body_size = size_in(bytes);
        if (!is_admitted && !taker->admit(taker->context, body_size)) {
            framer->to_skip = body_size;
            consume(partial, &input, HEADER_SIZE);
        } else if ((bytes = gather(partial, &input, HEADER_SIZE + (size_t)body_size))) {
            taker->take(taker->context, bytes[0], bytes + HEADER_SIZE, body_size);
            consume(partial, &input, HEADER_SIZE + (size_t)body_size);
        }
    }
    return !partial->failed;
}

static uint32_t take_id(struct cursor *cursor)
{
    return (uint32_t)cursor_sleb(cursor);
}

uint32_t message_take_colour(struct cursor *cursor)
{
    uint32_t bytes = __builtin_bswap32((uint32_t)cursor_unsigned(cursor, sizeof(bytes)));
    return (uint8_t)bytes == COLOUR_MARK ? bytes >> 8 : NO_COLOUR;
}

static void take_time(struct cursor *cursor, struct annotation_message *message)
{
    message->has_time = true;
    message->time = cursor_sleb(cursor);
}

static void take_dependencies(struct cursor *cursor, struct annotation_message *message)
{
    message->primary = take_id(cursor);
    message->count = take_id(cursor);
    message->items = *cursor;
    for (uint32_t i = 0; i < message->count && !cursor->failed; i++)
        take_id(cursor);
}

/* What is passed over says how Streamline is to draw the counter. */
static void take_counter(struct cursor *cursor, struct annotation_message *message)
{
    message->id = take_id(cursor);
    message->counter.is_per_core = take_id(cursor);
    uint32_t class = take_id(cursor);
    message->counter.is_delta = class == COUNTER_DELTA || class == COUNTER_INCIDENT;
    take_id(cursor);
    message->counter.scale = take_id(cursor);
    for (int i = 0; i < 5; i++)
        take_id(cursor);
    message->count = take_id(cursor);
    take_id(cursor);
    message->colour = message_take_colour(cursor);
    message->items = *cursor;
    for (uint32_t i = 0; i < message->count && !cursor->failed; i++) {
        cursor_string(cursor);
        message_take_colour(cursor);
    }
    message->counter.title = cursor_string(cursor);
    message->counter.name = cursor_string(cursor);
    message->counter.unit = cursor_string(cursor);
}

static void take_job(struct cursor *cursor, struct annotation_message *message)
{
    uint8_t kind = message->kind;
    bool begins = kind == MESSAGE_JOB || kind == MESSAGE_JOB_START;
    message->within = take_id(cursor);
    message->id = take_id(cursor);
    if (begins)
        message->track = take_id(cursor);
    take_time(cursor, message);
    if (kind == MESSAGE_JOB && (message->value = (int64_t)cursor_sleb(cursor)) < 0)
        cursor_fail(cursor);
    if (begins)
        message->colour = message_take_colour(cursor);
    if (kind == MESSAGE_JOB || kind == MESSAGE_JOB_DEPENDENCIES)
        take_dependencies(cursor, message);
}

bool message_parse(uint8_t version, uint8_t kind, const uint8_t *body, size_t size,
                   struct annotation_message *message)
{
    struct cursor cursor = cursor_over(body, size);
    *message = (struct annotation_message){kind, .colour = NO_COLOUR, .primary = NO_ID};
    if (kind <= MESSAGE_ACTIVITY && kind != MESSAGE_COUNTER)
        take_time(&cursor, message);
    switch (kind) {
    case MESSAGE_TEXT ... MESSAGE_GROUP_NAME:
        message->id = take_id(&cursor);
        if (kind == MESSAGE_COLOURED_TEXT)
            message->colour = message_take_colour(&cursor);
        if (kind == MESSAGE_CHANNEL_NAME)
            message->within = take_id(&cursor);
        break;
    case MESSAGE_IMAGE:
        message->text = value_text(cursor_string(&cursor));
        message->items = cursor;
        return !cursor.failed;
    case MESSAGE_MARKER:
        break;
    case MESSAGE_COLOURED_MARKER:
        message->colour = message_take_colour(&cursor);
        break;
    case MESSAGE_COUNTER:
        take_counter(&cursor, message);
        break;
    case MESSAGE_COUNTER_VALUE:
    case MESSAGE_ACTIVITY:
        message->within = take_id(&cursor);
        message->id = take_id(&cursor);
        message->value = kind == MESSAGE_ACTIVITY || version < 5 ? take_id(&cursor)
                                                                 : (int64_t)cursor_sleb(&cursor);
        if (kind == MESSAGE_ACTIVITY)
            message->thread = take_id(&cursor);
        break;
    case MESSAGE_TRACK:
        message->within = take_id(&cursor);
        message->id = take_id(&cursor);
        message->track = take_id(&cursor);
        break;
    case MESSAGE_VIEW_NAME:
        message->within = take_id(&cursor);
        break;
    case MESSAGE_JOB:
    case MESSAGE_JOB_START ... MESSAGE_JOB_STOP:
        take_job(&cursor, message);
        break;
    default:
        return false;
    }
    message->text = value_bytes(cursor.next, cursor.left);
    return !cursor.failed;
}
