/*
 * Redis's protocol, RESP 2 and 3. A command is an array of strings, or a line of words. Each has
 * one reply, in order, but the server also sends values that answer nothing: pushes, published
 * messages, and the lines of MONITOR.
 */
#include "record/protocols/protocol.h"
#include "record/protocols/redis_commands.h"

#define NUMBER_LINE_LIMIT 24

/* Unlike strcmp, it needs no call. The name's whole array must have been set. */
#define IS_NAMED(name, text) (memcmp(name, text, sizeof(text)) == 0)

/* A request's `kind`. */
enum redis_command_kind {
    ORDINARY_COMMAND,
    SUBSCRIPTION, /* or its end. `detail` is how many confirmations are due. */
    ALLOWED_IN_SUBSCRIPTION,
};

struct redis_state {
    /* Nested values need no stack: an array adds its items to the count. */
    uint64_t values_left[2];
    bool command_has_owner, reply_has_owner, reply_is_last;
    bool is_subscribed; /* in RESP2, where a message looks like any array */
    bool are_replies_off, skips_next_reply;
};

/* A command's first words: enough for CLIENT REPLY OFF. */
struct redis_command {
    struct wire_text words[3];
    uint64_t word_count;
    uint64_t size, values_left; /* what has been read of it, and what has not */
};

/* Reads a line such as "$12\r\n" at `*offset`, and steps over it. -1, for null, gives 0. */
static inline enum unit_kind read_count(struct wire_view view, uint64_t *offset, uint64_t *count,
                                        bool *is_null)
{
    struct wire_view line = view_part(view, *offset + 1, NUMBER_LINE_LIMIT);
    size_t size = 0;
    *count = 0;
    *is_null = line.size && line.bytes[0] == '-';
    for (size = *is_null; size < line.size && is_ascii_digit(line.bytes[size]); size++)
        *count = *count * 10 + (line.bytes[size] - '0');
    if (size > 12 || !view_may_start_with(view_part(line, size, 2), "\r\n"))
        return UNIT_INVALID;
    if (size + 2 > line.size)
        return UNIT_INCOMPLETE;
    *count = *is_null ? 0 : *count;
    *offset += 1 + size + 2;
    return size ? UNIT_PART : UNIT_INVALID;
}

/* Steps over a string at `*offset`. Gives it if it is short enough to be a word, or else nothing.
 */
static enum unit_kind read_word(struct wire_view view, uint64_t *offset, struct wire_text *word)
{
    if (*offset < view.size && view.bytes[*offset] != '$')
        return UNIT_INVALID;
    uint64_t size;
    bool is_null;
    enum unit_kind kind = read_count(view, offset, &size, &is_null);
    if (kind != UNIT_PART)
        return kind;
    if (size<REDIS_WORD_LIMIT && * offset + size> view.size)
        return UNIT_INCOMPLETE;
    *word = (struct wire_text){view.bytes + *offset, size < REDIS_WORD_LIMIT ? size : 0};
    *offset += is_null ? 0 : size + 2;
    return UNIT_PART;
}

static enum unit_kind read_inline_command(struct wire_view view, struct redis_command *command)
{
    /* The name in an array looks like such a command, but its arguments do not. */
    if (view.bytes[0] == '$')
        return UNIT_INVALID;
    const uint8_t *end = memchr(view.bytes, '\n', view.size);
    if (!end)
        return UNIT_INCOMPLETE;
    command->size = (size_t)(end - view.bytes) + 1;
    for (const uint8_t *next = view.bytes; next < end; next++) {
        const uint8_t *word = next;
        while (*next > ' ')
            next++;
        if (next > word && command->word_count++ < COUNT_OF(command->words))
            command->words[command->word_count - 1] =
                (struct wire_text){word, (size_t)(next - word)};
    }
    return UNIT_PART;
}

/* Reads as many of a command's words as its name needs, and gives that name. */
static enum unit_kind read_command(struct wire_view view, struct redis_command *command, char *name)
{
    *command = (struct redis_command){0};
    name[0] = '\0';
    if (!view.size)
        return UNIT_INCOMPLETE;
    bool is_null, is_inline = view.bytes[0] != '*';
    enum unit_kind kind = is_inline
                              ? read_inline_command(view, command)
                              : read_count(view, &command->size, &command->word_count, &is_null);
    command->values_left = is_inline ? 0 : command->word_count;
    for (size_t i = 0, wanted = 1; kind == UNIT_PART && i < MIN(wanted, command->word_count); i++) {
        if (!is_inline) {
            command->values_left--;
            if ((kind = read_word(view, &command->size, &command->words[i])) != UNIT_PART)
                break;
        }
        size_t size = strlen(name);
        if (i == 0 && redis_name_command(name, command->words[0])) {
            wanted += redis_has_subcommands(name);
        } else if (i == 1 && redis_name_subcommand(name + size + 1, command->words[1])) {
            name[size] = ' ';
            wanted += IS_NAMED(name, "CLIENT REPLY");
        }
    }
    return kind;
}

static enum recognition recognise(struct wire_view view)
{
    if (view.bytes[0] != '*' && !is_ascii_letter(view.bytes[0]))
        return NOT_RECOGNISED;
    struct redis_command command;
    char name[2 * REDIS_WORD_LIMIT] = "";
    enum unit_kind kind = read_command(view, &command, name);
    if (kind == UNIT_INCOMPLETE)
        return view.size < 4 * REDIS_WORD_LIMIT ? NEEDS_MORE_BYTES : NOT_RECOGNISED;
    bool is_http = view.bytes[0] != '*' && memmem(view.bytes, command.size, " HTTP/1.", 8);
    return kind == UNIT_PART && name[0] && !is_http ? RECOGNISED_REQUEST : NOT_RECOGNISED;
}

static bool expects_reply(struct dialogue *dialogue, const struct redis_command *command,
                          const char *name)
{
    struct redis_state *state = dialogue->state;
    bool is_skipped = state->skips_next_reply;
    state->skips_next_reply = false;
    const struct wire_text *words = command->words;
    if (IS_NAMED(name, "CLIENT REPLY")) {
        if (is_word(words[2].bytes, words[2].size, "skip"))
            is_skipped = state->skips_next_reply = true;
        else if (is_word(words[2].bytes, words[2].size, "off"))
            state->are_replies_off = true;
        else if (is_word(words[2].bytes, words[2].size, "on"))
            is_skipped = state->are_replies_off = false;
    } else if (IS_NAMED(name, "PSYNC") || IS_NAMED(name, "SYNC") || IS_NAMED(name, "REPLCONF")) {
        dialogue->sequel = &no_more_requests; /* a replica */
        return false;
    }
    return command->word_count && !is_skipped && !state->are_replies_off;
}

static struct wire_unit read_request(struct dialogue *dialogue, struct wire_view view)
{
    struct redis_state *state = dialogue->state;
    if (state->values_left[FROM_CLIENT]) {
        if (view.size && view.bytes[0] != '$')
            return INVALID_UNIT;
        uint64_t size = 0, length;
        bool is_null;
        enum unit_kind kind = read_count(view, &size, &length, &is_null);
        if (kind != UNIT_PART)
            return (struct wire_unit){kind};
        state->values_left[FROM_CLIENT]--;
        return wire_unit(size + length + 2,
                         state->command_has_owner ? dialogue->requests.newest : NULL, false);
    }
    struct redis_command command;
    char name[2 * REDIS_WORD_LIMIT] = "";
    enum unit_kind kind = read_command(view, &command, name);
    if (kind != UNIT_PART)
        return (struct wire_unit){kind};
    state->values_left[FROM_CLIENT] = command.values_left;
    if (!(state->command_has_owner = expects_reply(dialogue, &command, name)))
        return wire_unit(command.size, NULL, false);
    struct open_request *request = dialogue_open(dialogue);
    memcpy(request->name, name, sizeof name);
    if (view_ends_with((struct wire_view){(const uint8_t *)name, strlen(name)}, "SUBSCRIBE")) {
        request->kind = SUBSCRIPTION;
        request->detail = MAX(command.word_count - 1, 1);
    } else if (IS_NAMED(name, "PING") || IS_NAMED(name, "QUIT") || IS_NAMED(name, "RESET")) {
        request->kind = ALLOWED_IN_SUBSCRIPTION;
    }
    return wire_unit(command.size, request, false);
}

/* The status is the error's first word, such as WRONGTYPE. A script may put anything there. */
static void note_error(struct open_request *request, struct wire_view text)
{
    size_t size = 0;
    while (size < text.size && is_ascii_upper(text.bytes[size]))
        size++;
    if (size > 1 && size < 16 && size < text.size && text.bytes[size] <= ' ')
        request_set_status(request, text.bytes, size, true);
    else
        request_set_status(request, "ERR", 3, true);
}

static bool ends_with_word(struct wire_text word, const char *ending, size_t longest_prefix)
{
    return word.size <= strlen(ending) + longest_prefix &&
           view_ends_with((struct wire_view){word.bytes, word.size}, ending);
}

/* "+1700000000.000001 [0 ..." */
static bool is_monitor_line(struct wire_view view)
{
    return view.size > 20 && view.bytes[0] == '+' && view.bytes[11] == '.' &&
           view_starts_with(view_part(view, 18, 2), " [");
}

/* Decides whether the value that begins the view answers the oldest request. */
static enum unit_kind begin_reply(struct dialogue *dialogue, struct wire_view view)
{
    struct redis_state *state = dialogue->state;
    struct open_request *oldest = dialogue->requests.oldest;
    uint8_t type = view.bytes[0];
    bool may_be_push =
        type == '>' ||
        (type == '*' && (state->is_subscribed || !oldest || oldest->kind != ORDINARY_COMMAND));
    struct wire_text first = {view.bytes, 0};
    uint64_t offset = 0, count;
    bool is_null;
    if (may_be_push && read_count(view, &offset, &count, &is_null) == UNIT_PART && count >= 3 &&
        read_word(view, &offset, &first) == UNIT_INCOMPLETE)
        return UNIT_INCOMPLETE;
    state->reply_has_owner = false;
    state->reply_is_last = true;
    if (ends_with_word(first, "subscribe", 3)) {
        state->is_subscribed = type == '*' && !ends_with_word(first, "unsubscribe", 1);
        if (!oldest || oldest->kind != SUBSCRIPTION || strlen(oldest->name) != first.size)
            return UNIT_PART;
        state->reply_is_last = --oldest->detail == 0;
    } else if (type == '>' || ends_with_word(first, "message", 1) || is_monitor_line(view) ||
               !dialogue_answered(dialogue)) {
        return UNIT_PART;
    }
    state->reply_has_owner = true;
    state->is_subscribed = state->is_subscribed && strcmp(oldest->name, "RESET") != 0;
    if (type == '-' || type == '!') {
        const uint8_t *line_end = memchr(view.bytes, '\n', view.size);
        note_error(oldest, view_part(view, type == '-' ? 1 : (size_t)(line_end + 1 - view.bytes),
                                     view.size));
    } else {
        REQUEST_SET_OK(oldest);
    }
    return UNIT_PART;
}

static uint64_t items_in(uint8_t type, uint64_t count)
{
    if (type == '|') /* attributes, which come before the value that they describe */
        return 2 * count + 1;
    return type == '%' ? 2 * count : count;
}

static struct wire_unit read_reply(struct dialogue *dialogue, struct wire_view view)
{
    struct redis_state *state = dialogue->state;
    if (!view.size)
        return INCOMPLETE_UNIT;
    uint8_t type = view.bytes[0];
    uint64_t size = 0, count, items = 0;
    bool is_null;
    if (type && strchr("$=!*~>%|", type)) {
        enum unit_kind kind = read_count(view, &size, &count, &is_null);
        if (kind != UNIT_PART)
            return (struct wire_unit){kind};
        if (type == '!' && view_awaits(view, size + count))
            return INCOMPLETE_UNIT;
        if (type == '$' || type == '=' || type == '!')
            size += is_null ? 0 : count + 2;
        else
            items = items_in(type, count);
    } else if (type && strchr("+-:_,#(", type)) {
        const uint8_t *end = memchr(view.bytes, '\n', view.size);
        if (!end)
            return INCOMPLETE_UNIT;
        size = (size_t)(end - view.bytes) + 1;
    } else {
        return INVALID_UNIT;
    }
    uint64_t *left = &state->values_left[FROM_SERVER];
    if (!*left && begin_reply(dialogue, view) == UNIT_INCOMPLETE)
        return INCOMPLETE_UNIT;
    *left = *left - (*left > 0) + items;
    return wire_unit(size, state->reply_has_owner ? dialogue->requests.oldest : NULL,
                     !*left && state->reply_is_last);
}

static struct open_request *go_adrift(struct dialogue *dialogue, enum wire_side side)
{
    struct redis_state *state = dialogue->state;
    bool is_in_message = state->values_left[side] > 0;
    state->values_left[side] = 0;
    if (side == FROM_CLIENT)
        return is_in_message && state->command_has_owner ? dialogue->requests.newest : NULL;
    struct open_request *oldest = dialogue->requests.oldest;
    if (is_in_message && state->reply_has_owner)
        return oldest;
    /* Among pushes, hidden bytes may or may not be its reply. */
    if (oldest && (is_in_message || state->is_subscribed))
        dialogue_miss(dialogue, oldest);
    return dialogue->requests.oldest;
}

static enum reply_ending judge_ending(struct dialogue *dialogue, struct wire_view last)
{
    (void)dialogue;
    return last.size < 2 || view_ends_with(last, "\r\n") ? REPLY_MAY_HAVE_ENDED : REPLY_GOES_ON;
}

const struct protocol redis_protocol = {
    .id = PROTOCOL_REDIS,
    .state_size = sizeof(struct redis_state),
    .recognise = recognise,
    .read = {read_request, read_reply},
    .go_adrift = go_adrift,
    .judge_ending = judge_ending,
};
