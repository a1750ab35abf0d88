#include <inttypes.h>

#include "base/clock.h"
#include "input/ctf/declarations.h"

enum block_kind {
    BLOCK_TRACE,
    BLOCK_ENVIRONMENT,
    BLOCK_CLOCK,
    BLOCK_STREAM,
    BLOCK_EVENT,
    BLOCK_CALL_SITE,
    BLOCK_KIND_COUNT,
};

enum {
    BLOCKS_MAX = 1 << 18, /* of each kind */
    ENVIRONMENT_MAX = 1024,
};

static void take_scope(struct tsdl_declarations *declarations, const char *key,
                       struct ctf_block *block)
{
    static const char *const names[SCOPE_COUNT] = {
        "packet.header", "packet.context", "event.header", "event.context", "context", "fields",
    };
    const struct ctf_type *type = declarations_take_type(declarations);
    for (int scope = 0; type && scope < SCOPE_COUNT; scope++) {
        if (strcmp(key, names[scope]) != 0)
            continue;
        if (type->kind != CTF_STRUCT)
            tokens_fail(declarations->tokens, "%s is not a struct", key);
        block->scopes[scope] = type;
    }
}

void ctf_metadata_add_setting(struct ctf_metadata *metadata, struct tsdl_tokens *faults,
                              const char *key, const char *text)
{
    if (key && text && metadata->environment.count < ENVIRONMENT_MAX &&
        !ARRAY_PUSH(&metadata->environment, (struct attribute){key, text}))
        tokens_fail(faults, "there is no memory");
}

void ctf_metadata_add_block(ctf_block_list *list, struct tsdl_tokens *faults,
                            const struct ctf_block *block)
{
    if (!block->frequency || block->frequency > INT64_MAX)
        tokens_fail(faults, "a clock has no frequency");
    else if (list->count == BLOCKS_MAX || !ARRAY_PUSH(list, *block))
        tokens_fail(faults, "there are too many declarations");
}

static void note_environment(struct ctf_metadata *metadata, struct tsdl_tokens *tokens,
                             const char *key, const char *text, uint64_t number)
{
    enum {
        DIGITS_SIZE = 24
    };
    char *digits = text ? NULL : tokens_allocate(tokens, DIGITS_SIZE);
    if (digits)
        snprintf(digits, DIGITS_SIZE, "%" PRId64, (int64_t)number);
    ctf_metadata_add_setting(metadata, tokens, key, text ?: digits);
}

static void take_setting(struct ctf_metadata *metadata, struct tsdl_tokens *tokens,
                         enum block_kind kind, const char *key, struct ctf_block *block)
{
    if (kind == BLOCK_TRACE && !strcmp(key, "byte_order")) {
        metadata->order = declarations_take_order(tokens);
        return;
    }
    bool is_text = tokens->kind == TOKEN_WORD || tokens->kind == TOKEN_STRING;
    const char *text = is_text ? tokens_take_text(tokens) : NULL;
    uint64_t number = is_text ? 0 : tokens_take_number(tokens);
    if (kind == BLOCK_ENVIRONMENT)
        note_environment(metadata, tokens, key, text, number);
    else if (kind == BLOCK_TRACE && !strcmp(key, "uuid"))
        metadata->uuid = text;
    else if (!strcmp(key, "name"))
        block->name = text;
    else if (!strcmp(key, "id"))
        block->id = number;
    else if (!strcmp(key, "stream_id"))
        block->stream_id = number;
    else if (!strcmp(key, "freq"))
        block->frequency = number;
    else if (!strcmp(key, "offset_s"))
        block->offset_seconds = number;
    else if (!strcmp(key, "offset"))
        block->offset_cycles = number;
    block->has_stream_id |= !strcmp(key, "stream_id");
}

static void keep_block(struct ctf_metadata *metadata, struct tsdl_tokens *tokens,
                       enum block_kind kind, const struct ctf_block *block)
{
    __auto_type list = kind == BLOCK_CLOCK    ? &metadata->clocks
                       : kind == BLOCK_STREAM ? &metadata->streams
                       : kind == BLOCK_EVENT  ? &metadata->events
                                              : NULL;
    if (kind == BLOCK_TRACE)
        metadata->packet_header = block->scopes[SCOPE_PACKET_HEADER];
    if (!list)
        return;
    if (kind != BLOCK_STREAM && !block->name)
        tokens_fail(tokens, "a clock or an event has no name");
    else
        ctf_metadata_add_block(list, tokens, block);
}

static void take_block(struct ctf_metadata *metadata, struct tsdl_declarations *declarations,
                       enum block_kind kind)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    struct ctf_block block = {.frequency = SECOND};
    size_t names_outside = declarations->names.count;
    tokens_expect(tokens, "{");
    while (!tokens->fault[0] && !tokens_accept(tokens, "}")) {
        if (tokens_at(tokens, "struct") || tokens_at(tokens, "enum") ||
            tokens_at(tokens, "variant")) {
            declarations_take_type(declarations);
        } else if (!declarations_take_alias(declarations)) {
            const char *key = tokens_take_text(tokens);
            if (tokens_accept(tokens, ":=")) {
                take_scope(declarations, key, &block);
            } else {
                tokens_expect(tokens, "=");
                take_setting(metadata, tokens, kind, key, &block);
            }
        }
        tokens_expect(tokens, ";");
    }
    declarations->names.count = names_outside;
    if (!tokens->fault[0])
        keep_block(metadata, tokens, kind, &block);
    else if (kind == BLOCK_TRACE)
        metadata->order = ORDER_OF_TRACE;
}

void ctf_metadata_parse(struct ctf_metadata *metadata, struct tsdl_tokens *tokens)
{
    static const char *const keywords[BLOCK_KIND_COUNT] = {"trace",  "env",   "clock",
                                                           "stream", "event", "callsite"};
    struct tsdl_declarations declarations = {tokens};
    while (tokens->kind != TOKEN_END) {
        enum block_kind kind = 0;
        while (kind < BLOCK_KIND_COUNT && !tokens_accept(tokens, keywords[kind]))
            kind++;
        if (kind < BLOCK_KIND_COUNT)
            take_block(metadata, &declarations, kind);
        else if (!declarations_take_alias(&declarations))
            declarations_take_type(&declarations);
        tokens_expect(tokens, ";");
    }
    free(declarations.names.items);
    if (metadata->order == ORDER_OF_TRACE)
        tokens_fail(tokens, "no trace block gives the byte order");
}

void ctf_metadata_deinit(struct ctf_metadata *metadata)
{
    free(metadata->environment.items);
    free(metadata->clocks.items);
    free(metadata->streams.items);
    free(metadata->events.items);
    arena_deinit(&metadata->arena);
}
