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
    /* Only CTF 2 has the rest. */
    CTF_BOOL,
    CTF_BIT_MAP,
    CTF_TEXT, /* with a length in bytes */
    CTF_BLOB,
    CTF_OPTIONAL,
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
    uint32_t option; /* that a variant of CTF 2 takes for it */
};

/* What a number means to a reader. CTF 2 says so, where CTF 1.8 goes by the field's name. */
enum ctf_role {
    CTF_ROLE_MAGIC,
    CTF_ROLE_STREAM_ID,
    CTF_ROLE_INSTANCE,
    CTF_ROLE_TIME,
    CTF_ROLE_END_TIME,
    CTF_ROLE_CONTENT_SIZE,
    CTF_ROLE_PACKET_SIZE,
    CTF_ROLE_SEQUENCE,
    CTF_ROLE_DISCARDED,
    CTF_ROLE_EVENT_ID,
    CTF_ROLE_COUNT,
};

/* Where CTF 2 finds a length or a selector. */
struct ctf_location {
    int origin;         /* an enum ctf_scope; or SCOPE_COUNT, for the struct that holds the field */
    uint32_t steps_out; /* from that struct to those around it */
    uint32_t count;
    const char *const *names;
};

/* Sizes and alignments are in bits. */
struct ctf_type {
    enum ctf_kind kind;
    uint32_t alignment;

    /* Numbers and enums; in CTF 2 the first two are also those of a string's units. */
    uint32_t size;
    enum ctf_order order;
    bool is_signed, is_text;
    bool is_reversed;  /* its bits are in the order that is unusual for its bytes */
    bool is_variable;  /* in length: LEB128 for a number */
    uint16_t roles;    /* a bit for each enum ctf_role */
    uint8_t display;   /* enum field_display */
    const char *clock; /* the name of the clock that it reads, or NULL */

    uint32_t count, range_count;
    const struct ctf_member *members;
    const struct ctf_range *ranges;

    const struct ctf_type *element;
    uint64_t length;
    const char *reference; /* the path of a variant's tag or an array's length; or NULL */
    const struct ctf_location *location; /* in place of that, in CTF 2 */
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
    const char *clock; /* of a stream of CTF 2, or NULL */
    const struct ctf_type *scopes[SCOPE_COUNT];
    uint64_t frequency, offset_seconds, offset_cycles; /* the offsets are two's complement */
};

typedef ARRAY(struct ctf_block) ctf_block_list;

struct ctf_metadata {
    struct arena arena;
    bool is_version_2;
    enum ctf_order order; /* ORDER_OF_TRACE if the trace's block is missing */
    const char *uuid;     /* or NULL */
    const struct ctf_type *packet_header;
    ARRAY(struct attribute) environment;
    ctf_block_list clocks, streams, events;
};

/* After a fault, which `tokens` then has, the blocks before it are kept. */
void ctf_metadata_parse(struct ctf_metadata *metadata, struct tsdl_tokens *tokens);

/* These note their own faults. A setting without a key or a text is passed over. */
void ctf_metadata_add_block(ctf_block_list *list, struct tsdl_tokens *faults,
                            const struct ctf_block *block);
void ctf_metadata_add_setting(struct ctf_metadata *metadata, struct tsdl_tokens *faults,
                              const char *key, const char *text);

void ctf_metadata_deinit(struct ctf_metadata *metadata);

/* Or NULL. */
static inline const char *ctf_environment(const struct ctf_metadata *metadata, const char *key)
{
    return attribute_find(metadata->environment.items, metadata->environment.count, key);
}
