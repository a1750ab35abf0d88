/*
 * The protocol of MySQL and MariaDB. A packet has a length and a number, and a command's is 0.
 *
 * Nothing marks the end of a reply, so it has to be followed through its parts. Their form depends
 * on options that were agreed at the start, which we may not have seen. We go by the packets
 * instead: the old EOF packet has exactly 5 bytes, and the OK packet that replaced it has more.
 */
#include <stdio.h>

#include "base/cursor.h"
#include "record/protocols/protocol.h"
#include "record/protocols/statements.h"

enum {
    HEADER_SIZE = 4,
    PACKET_LIMIT = 0xffffff, /* a packet of this size goes on in the next */
    OLD_EOF_SIZE = 5,
    REPLY_PEEK = 24, /* enough of any reply packet to know what follows it */
    GREETING_VERSION = 10,
    SSL_REQUEST_SIZE = 32,
    CLIENT_COMPRESS = 0x20,
    CLIENT_SSL = 0x800,
    CLIENT_ZSTD = 1 << 26,
    STATUS_MORE_RESULTS = 0x08,
    STATUS_CURSOR_EXISTS = 0x40,
    PROGRESS_REPORT = 0xffff, /* MariaDB's, in the form of an error */
};

/* MariaDB's name for the statement that was prepared last, whose number has not come back yet. */
#define LAST_STATEMENT UINT32_MAX

enum mysql_marker {
    PACKET_OK = 0x00,
    PACKET_WANTS_FILE = 0xfb,
    PACKET_EOF = 0xfe,
    PACKET_ERROR = 0xff,
};

/* A request's `kind`. */
enum mysql_command {
    COMMAND_QUIT = 0x01,
    COMMAND_QUERY = 0x03,
    COMMAND_FIELD_LIST = 0x04,
    COMMAND_STATISTICS = 0x09,
    COMMAND_PING = 0x0e,
    COMMAND_LOG_IN = 0x11, /* as another user; and our name for the first log-in */
    COMMAND_BINLOG = 0x12,
    COMMAND_PREPARE = 0x16,
    COMMAND_EXECUTE = 0x17,
    COMMAND_LONG_DATA = 0x18,
    COMMAND_CLOSE = 0x19,
    COMMAND_FETCH = 0x1c,
    COMMAND_BINLOG_GTID = 0x1e,
    COMMAND_BULK_EXECUTE = 0xfa,
};

static const char *const command_names[] = {
    [0x02] = "USE",
    [0x04] = "FIELD LIST",
    [0x07] = "REFRESH",
    [0x08] = "SHUTDOWN",
    [0x09] = "STATISTICS",
    [0x0a] = "PROCESS INFO",
    [0x0c] = "KILL",
    [0x0d] = "DEBUG",
    [0x0e] = "PING",
    [0x11] = "CHANGE USER",
    [0x15] = "REGISTER REPLICA",
    [0x1a] = "RESET STATEMENT",
    [0x1b] = "SET OPTION",
    [0x1f] = "RESET CONNECTION",
};

enum mysql_reply_phase {
    AT_RESULT,
    IN_COLUMNS, /* and, after them, at the old EOF packet if there is one */
    IN_ROWS,
    IN_DEFINITIONS, /* of a prepared statement's parameters and columns */
};

struct mysql_state {
    struct prepared_statements statements;
    enum mysql_reply_phase phase;
    uint64_t definitions_left;
    bool has_old_eof, is_adrift_in_rows;
    bool is_continued[2];
    bool is_uploading, is_compressed, is_greeted;
};

struct mysql_packet {
    uint32_t size; /* without the header */
    uint8_t number;
    struct wire_view body;
};

static uint32_t little_endian(struct wire_view view, size_t offset, size_t size)
{
    struct cursor cursor = cursor_over(view.bytes, view.size);
    cursor_take(&cursor, offset);
    return (uint32_t)cursor_unsigned(&cursor, size);
}

static struct mysql_packet packet_at(struct wire_view view)
{
    uint32_t size = little_endian(view, 0, 3);
    return (struct mysql_packet){size, view.bytes[3], view_part(view, HEADER_SIZE, size)};
}

static uint64_t take_count(struct cursor *cursor)
{
    uint8_t first = cursor_byte(cursor);
    return first < 0xfc ? first : cursor_unsigned(cursor, first == 0xfe ? 8 : first - 0xfau);
}

/* MySQL 8 puts a count of attributes, and a 1, before the text. With attributes we see no text. */
static struct wire_text text_of_query(struct wire_view body)
{
    bool has_count = body.size > 2 && body.bytes[2] == 1;
    struct wire_view text = view_part(body, has_count ? 3 : 1, body.size);
    return (struct wire_text){text.bytes, has_count && body.bytes[1] ? 0 : text.size, body.is_cut};
}

static enum recognition recognise(struct wire_view view)
{
    if (view.size <= HEADER_SIZE)
        return view.size == HEADER_SIZE && view.bytes[3] ? NOT_RECOGNISED : NEEDS_MORE_BYTES;
    struct mysql_packet packet = packet_at(view);
    if (packet.number || !packet.size)
        return NOT_RECOGNISED;
    const uint8_t *body = packet.body.bytes;
    uint8_t command = body[0];
    if (command == COMMAND_PING)
        return packet.size == 1 ? RECOGNISED_REQUEST : NOT_RECOGNISED;
    if (command != GREETING_VERSION && command != COMMAND_QUERY && command != COMMAND_PREPARE &&
        command != COMMAND_EXECUTE && command != COMMAND_CLOSE)
        return NOT_RECOGNISED;
    if (packet.body.size < MIN(packet.size, 10))
        return NEEDS_MORE_BYTES;
    if (command == GREETING_VERSION)
        return packet.size > 40 && packet.size < 256 && is_ascii_digit(body[1]) &&
                       (body[2] == '.' || body[3] == '.')
                   ? RECOGNISED_GREETING
                   : NOT_RECOGNISED;
    bool fits = packet.size >= 5;
    if (command == COMMAND_EXECUTE) {
        fits = packet.size >= 10 && little_endian(packet.body, 6, 4) == 1; /* "iterations" */
    } else if (command == COMMAND_CLOSE) {
        fits = packet.size == 5;
    } else {
        struct wire_text text = text_of_query(packet.body);
        for (size_t i = 0; i < MIN(text.size, 7); i++)
            fits &= text.bytes[i] >= '\t' && text.bytes[i] < 0x7f;
    }
    return fits ? RECOGNISED_REQUEST : NOT_RECOGNISED;
}

static void name_request(struct dialogue *dialogue, struct open_request *request,
                         struct wire_view body)
{
    struct mysql_state *state = dialogue->state;
    uint32_t command = request->kind;
    if (command == COMMAND_QUERY || command == COMMAND_PREPARE) {
        name_sql_statement(request->name, text_of_query(body), SQL_MYSQL);
        if (command == COMMAND_PREPARE)
            statements_remember(&state->statements, dialogue->requests.listener, LAST_STATEMENT,
                                request->name);
    } else if (command < COUNT_OF(command_names) && command_names[command]) {
        request_set_name(request, command_names[command]);
    } else if (body.size < 5 ||
               !statements_recall(&state->statements, little_endian(body, 1, 4), request->name)) {
        request_set_name(request, command == COMMAND_FETCH ? "" : "EXECUTE");
    }
    if (command == COMMAND_PREPARE || command == COMMAND_FETCH)
        name_prepend(request->name, command == COMMAND_FETCH ? "FETCH" : "PREPARE");
}

static struct wire_unit read_command(struct dialogue *dialogue, struct mysql_packet packet)
{
    struct mysql_state *state = dialogue->state;
    uint64_t size = HEADER_SIZE + packet.size;
    uint8_t command = packet.body.bytes[0];
    switch (command) {
    case COMMAND_BINLOG:
    case COMMAND_BINLOG_GTID:
        dialogue->sequel = &no_more_requests;
        return wire_unit(size, NULL, false);
    case COMMAND_CLOSE:
        statements_forget(&state->statements, little_endian(packet.body, 1, 4));
        return wire_unit(size, NULL, false);
    case COMMAND_QUIT:
    case COMMAND_LONG_DATA:
        return wire_unit(size, NULL, false);
    case COMMAND_QUERY:
    case COMMAND_PREPARE:
    case COMMAND_EXECUTE:
    case COMMAND_BULK_EXECUTE:
    case COMMAND_FETCH:
        break;
    default:
        if (command >= COUNT_OF(command_names) || !command_names[command])
            return INVALID_UNIT;
    }
    struct open_request *request = dialogue_open(dialogue);
    request->kind = command;
    name_request(dialogue, request, packet.body);
    return wire_unit(size, request, false);
}

static struct wire_unit read_log_in(struct dialogue *dialogue, struct mysql_packet packet)
{
    struct mysql_state *state = dialogue->state;
    uint32_t options = little_endian(packet.body, 0, 4);
    state->is_greeted = false;
    state->is_compressed = options & (CLIENT_COMPRESS | CLIENT_ZSTD);
    struct open_request *request = dialogue_open(dialogue);
    request->kind = COMMAND_LOG_IN;
    request->is_silent = dialogue->is_confirmed = true;
    if ((options & CLIENT_SSL) && packet.size == SSL_REQUEST_SIZE)
        dialogue->sequel = &unknown_protocol;
    return wire_unit(HEADER_SIZE + packet.size, request, false);
}

static struct wire_unit read_request(struct dialogue *dialogue, struct wire_view view)
{
    struct mysql_state *state = dialogue->state;
    if (view.size < HEADER_SIZE)
        return INCOMPLETE_UNIT;
    struct mysql_packet packet = packet_at(view);
    bool is_command = !packet.number && !state->is_uploading && !state->is_continued[FROM_CLIENT];
    if ((is_command || state->is_greeted) &&
        (view_awaits(view, HEADER_SIZE + packet.size) || !packet.body.size))
        return packet.size ? INCOMPLETE_UNIT : INVALID_UNIT;
    state->is_continued[FROM_CLIENT] = packet.size == PACKET_LIMIT;
    state->is_uploading &= packet.size > 0;
    if (is_command)
        return read_command(dialogue, packet);
    if (state->is_greeted)
        return read_log_in(dialogue, packet);
    return wire_unit(HEADER_SIZE + packet.size, dialogue->requests.newest, false);
}

/* The status flags of an OK or EOF packet. */
static uint32_t status_of(struct mysql_packet packet)
{
    if (packet.size == OLD_EOF_SIZE)
        return little_endian(packet.body, 3, 2);
    struct cursor cursor = cursor_over(packet.body.bytes, packet.body.size);
    cursor_byte(&cursor);
    take_count(&cursor); /* rows changed */
    take_count(&cursor); /* the last id */
    return (uint32_t)cursor_unsigned(&cursor, 2);
}

static void note_error(struct open_request *request, struct mysql_packet packet)
{
    char code[8];
    int size = snprintf(code, sizeof code, "%u", (uint16_t)little_endian(packet.body, 1, 2));
    request_set_status(request, code, (size_t)size, true);
}

/* This and the next two return the kind of the packet's unit. */
static enum unit_kind end_result(struct mysql_state *state, struct mysql_packet packet)
{
    state->phase = AT_RESULT;
    return status_of(packet) & STATUS_MORE_RESULTS ? UNIT_PART : UNIT_LAST;
}

static enum unit_kind begin_result(struct dialogue *dialogue, struct open_request *request,
                                   struct mysql_packet packet)
{
    struct mysql_state *state = dialogue->state;
    uint8_t marker = packet.body.bytes[0];
    if (request->kind == COMMAND_LOG_IN) {
        if (marker == PACKET_OK && state->is_compressed)
            dialogue->sequel = &unknown_protocol;
        return marker == PACKET_OK ? UNIT_LAST : UNIT_PART;
    }
    if (request->kind == COMMAND_STATISTICS)
        return UNIT_LAST;
    if (request->kind == COMMAND_PREPARE) {
        if (marker != PACKET_OK || packet.body.size < 9)
            return UNIT_INVALID;
        const char *name = request->name + MIN(strlen(request->name), strlen("PREPARE "));
        statements_remember(&state->statements, dialogue->requests.listener,
                            little_endian(packet.body, 1, 4), name);
        uint32_t columns = little_endian(packet.body, 5, 2);
        state->definitions_left = columns + little_endian(packet.body, 7, 2);
        state->phase = state->definitions_left ? IN_DEFINITIONS : AT_RESULT;
        return state->definitions_left ? UNIT_PART : UNIT_LAST;
    }
    if (marker == PACKET_OK || marker == PACKET_EOF)
        return packet.size < OLD_EOF_SIZE ? UNIT_INVALID : end_result(state, packet);
    if (marker == PACKET_WANTS_FILE) {
        state->is_uploading = true;
        return UNIT_PART;
    }
    /* The count of columns. A 0 after it says that the client knows them, and none follow. */
    struct cursor cursor = cursor_over(packet.body.bytes, packet.body.size);
    state->definitions_left = take_count(&cursor);
    if (cursor.failed || cursor.left > 1)
        return UNIT_INVALID;
    if (cursor.left && !cursor_byte(&cursor))
        state->definitions_left = 0;
    state->phase = IN_COLUMNS;
    return UNIT_PART;
}

static enum unit_kind continue_result(struct mysql_state *state, struct mysql_packet packet)
{
    bool is_eof = packet.body.bytes[0] == PACKET_EOF && packet.size < PACKET_LIMIT;
    bool is_old_eof = is_eof && packet.size == OLD_EOF_SIZE;
    state->has_old_eof |= is_old_eof;
    if (state->phase == IN_DEFINITIONS) {
        state->definitions_left -= !is_eof && state->definitions_left;
        if (state->definitions_left || (state->has_old_eof && !is_eof))
            return UNIT_PART;
        state->phase = AT_RESULT;
        return UNIT_LAST;
    }
    if (state->phase == IN_COLUMNS && state->definitions_left) {
        state->definitions_left--;
        return UNIT_PART;
    }
    bool ends_columns = state->phase == IN_COLUMNS && is_old_eof;
    state->phase = IN_ROWS;
    if (!is_eof || (ends_columns && !(status_of(packet) & STATUS_CURSOR_EXISTS)))
        return UNIT_PART;
    return end_result(state, packet);
}

static struct wire_unit read_reply(struct dialogue *dialogue, struct wire_view view)
{
    struct mysql_state *state = dialogue->state;
    if (view.size < HEADER_SIZE)
        return INCOMPLETE_UNIT;
    struct mysql_packet packet = packet_at(view);
    struct open_request *request = dialogue->requests.oldest;
    uint64_t size = HEADER_SIZE + packet.size;
    if (packet.body.size < MIN(packet.size, REPLY_PEEK) &&
        (!view.is_cut || !packet.body.size || packet.body.bytes[0] >= PACKET_EOF ||
         state->phase == AT_RESULT))
        return INCOMPLETE_UNIT;
    bool is_continuation = state->is_continued[FROM_SERVER];
    state->is_continued[FROM_SERVER] = packet.size == PACKET_LIMIT;
    if (is_continuation)
        return wire_unit(size, request, false);
    if (!packet.size)
        return INVALID_UNIT;
    uint8_t marker = packet.body.bytes[0];
    if (!request && !packet.number && marker == GREETING_VERSION) {
        state->is_greeted = true;
        return wire_unit(size, NULL, false);
    }
    /* The reply to a prepare was taken as ended, before we knew that EOF packets are in use. */
    if (state->phase == AT_RESULT && marker == PACKET_EOF && packet.size == OLD_EOF_SIZE &&
        packet.number > 2 && !state->has_old_eof) {
        state->has_old_eof = true;
        return wire_unit(size, NULL, false);
    }
    if (!request) {
        /* A reply begins with number 1. Another error may be an idle connection's time limit. */
        if (marker != PACKET_ERROR || packet.number == 1)
            dialogue_answered(dialogue);
        return marker == PACKET_ERROR ? wire_unit(size, NULL, false) : INVALID_UNIT;
    }
    if (marker == PACKET_ERROR) {
        if (little_endian(packet.body, 1, 2) == PROGRESS_REPORT)
            return wire_unit(size, request, false);
        note_error(request, packet);
        state->phase = AT_RESULT;
        state->is_uploading = false;
        return wire_unit(size, request, true);
    }
    if (request->kind == COMMAND_FETCH || request->kind == COMMAND_FIELD_LIST)
        state->phase = IN_ROWS;
    enum unit_kind kind = state->phase == AT_RESULT ? begin_result(dialogue, request, packet)
                                                    : continue_result(state, packet);
    if (kind == UNIT_LAST)
        REQUEST_SET_OK(request);
    return (struct wire_unit){kind, size, kind == UNIT_INVALID ? NULL : request};
}

static struct open_request *go_adrift(struct dialogue *dialogue, enum wire_side side)
{
    struct mysql_state *state = dialogue->state;
    state->is_continued[side] = state->is_greeted = false;
    if (side == FROM_SERVER) {
        state->is_adrift_in_rows = state->phase == IN_ROWS;
        state->phase = AT_RESULT;
        return dialogue->requests.oldest;
    }
    state->is_uploading = false;
    return dialogue->requests.newest;
}

/* Looks for an EOF or error packet that ends exactly where the bytes do. */
static enum reply_ending judge_ending(struct dialogue *dialogue, struct wire_view last)
{
    const struct mysql_state *state = dialogue->state;
    struct open_request *request = dialogue->requests.oldest;
    for (size_t size = HEADER_SIZE + OLD_EOF_SIZE; size <= last.size; size++) {
        struct mysql_packet packet = packet_at(view_part(last, last.size - size, size));
        if (HEADER_SIZE + packet.size != size)
            continue;
        uint8_t marker = packet.body.bytes[0];
        if (marker == PACKET_ERROR && packet.body.bytes[3] == '#') {
            note_error(request, packet);
            return REPLY_HAS_ENDED;
        }
        if ((marker == PACKET_EOF ||
             (marker == PACKET_OK && packet.size == 7 && size == last.size)) &&
            !(status_of(packet) & STATUS_MORE_RESULTS)) {
            REQUEST_SET_OK(request);
            /* An old EOF packet ends the columns too, and a row may look like an OK packet. */
            bool is_sure =
                marker == PACKET_EOF && (packet.size != OLD_EOF_SIZE || state->is_adrift_in_rows);
            return is_sure ? REPLY_HAS_ENDED : REPLY_MAY_HAVE_ENDED;
        }
    }
    request->status[0] = '\0';
    return last.size ? REPLY_GOES_ON : REPLY_MAY_HAVE_ENDED;
}

static void deinit(struct dialogue *dialogue)
{
    struct mysql_state *state = dialogue->state;
    statements_deinit(&state->statements, dialogue->requests.listener);
}

const struct protocol mysql_protocol = {
    .id = PROTOCOL_MYSQL,
    .state_size = sizeof(struct mysql_state),
    .recognise = recognise,
    .read = {read_request, read_reply},
    .go_adrift = go_adrift,
    .judge_ending = judge_ending,
    .deinit = deinit,
};
