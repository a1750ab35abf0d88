/* What a trace's metadata declares, as it is written there. */
#pragma once

#include "input/ctf/tokens.h"
#include "model/type.h"

enum ctf_kind {
    CTF_INTEGER,
    CTF_ENUM,
    CTF_FLOAT,
    CTF_STRING,
    CTF_STRUCT,
    CTF_VARIANT,
    CTF_ARRAY,
};

enum ctf_order {
    ORDER_OF_TRACE,
    ORDER_LITTLE,
    ORDER_BIG,
};

struct ctf_member {
    const char *name;
    const struct ctf_type *type;
};

struct ctf_range {
    const char *name;
    uint64_t low, high;
};

/* Sizes and alignments are in bits. */
struct ctf_type {
    enum ctf_kind kind;
    uint32_t alignment;

    /* Numbers and enums. */
    uint32_t size;
    enum ctf_order order;
    bool is_signed, is_text;
    uint8_t display;   /* enum field_display */
    const char *clock; /* the name of the clock that it reads, or NULL */

    uint32_t count; /* of members or ranges */
    const struct ctf_member *members;
    const struct ctf_range *ranges;

    const struct ctf_type *element;
    uint64_t length;
    const char *reference; /* the path of a variant's tag or an array's length; or NULL */
};

/* In the order in which they lie in a stream. */
enum ctf_scope {
    SCOPE_PACKET_HEADER,
    SCOPE_PACKET_CONTEXT,
    SCOPE_EVENT_HEADER,
    SCOPE_STREAM_CONTEXT,
    SCOPE_EVENT_CONTEXT,
    SCOPE_FIELDS,
    SCOPE_COUNT,
};

/* A block that declares a clock, a stream or an event. Each uses the members that apply to it. */
struct ctf_block {
    const char *name;
    uint64_t id, stream_id;
    bool has_stream_id;
    const struct ctf_type *scopes[SCOPE_COUNT];
    uint64_t frequency, offset_seconds, offset_cycles; /* the offsets are two's complement */
};

struct ctf_metadata {
    struct arena arena;
    enum ctf_order order; /* ORDER_OF_TRACE if the trace's block is missing */
    const char *uuid;     /* or NULL */
    const struct ctf_type *packet_header;
    ARRAY(struct attribute) environment;
    ARRAY(struct ctf_block) clocks, streams, events;
};

/* After a fault, which `tokens` then has, the blocks before it are kept. */
void ctf_metadata_parse(struct ctf_metadata *metadata, struct tsdl_tokens *tokens);
void ctf_metadata_deinit(struct ctf_metadata *metadata);

/* Or NULL. */
static inline const char *ctf_environment(const struct ctf_metadata *metadata, const char *key)
{
    return attribute_find(metadata->environment.items, metadata->environment.count, key);
}
