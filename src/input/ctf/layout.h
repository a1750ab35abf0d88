/*
 * A type as it is decoded in one place: its references resolved, and its field in Weft's model.
 *
 * In CTF, a sequence's length and a variant's tag are other fields, named by a path whose meaning
 * depends on where the type is used. Looking those up for each event would be slow. So each use of
 * a type becomes a tree of nodes, once, and a number that is referred to gets a slot in an array:
 * its node stores the value there, and the nodes that need it read it from there.
 */
#pragma once

#include "input/ctf/metadata.h"
#include "model/value.h"

enum ctf_operation {
    READ_UNSIGNED,
    READ_SIGNED,
    READ_ODD_INTEGER, /* a boolean, or one that is reversed or of variable length */
    READ_FLOAT,
    READ_STRING,
    READ_TEXT, /* an array of characters */
    READ_WIDE_STRING,
    READ_WIDE_TEXT,
    READ_BYTES,
    READ_OPTIONAL,
    READ_ARRAY,
    READ_STRUCT,
    READ_VARIANT,
};

/* What a number in an event's header does. */
enum header_role {
    ROLE_NONE,
    ROLE_ID,
    ROLE_CLOCK,
};

#define NO_SLOT 0

/* The option that a variant takes for some values of its tag. */
struct variant_choice {
    uint64_t low, span;
    uint32_t option;
};

struct ctf_node {
    uint8_t operation, role;
    uint8_t size; /* of a number, in bits */
    bool is_big_endian;
    uint32_t alignment;
    uint32_t slot;   /* where a number is kept for those who refer to it; or NO_SLOT */
    uint32_t source; /* the slot of an array's length or a variant's tag; or NO_SLOT */
    uint32_t count;  /* of members */
    uint32_t choice_count;
    struct ctf_node *members; /* an array and an optional have one */
    const struct variant_choice *choices;
    uint64_t length; /* of an array without a source */
    const struct ctf_type *type;
    struct field *field;
};

struct layout_maker {
    const struct ctf_metadata *metadata;
    struct tsdl_tokens *faults; /* has the arena too */
    const char *owner;          /* what messages call the stream or event at hand */
    struct ctf_node *scopes[SCOPE_COUNT];
    enum ctf_scope scope;
    uint32_t slot_count;
    const char *clock; /* the one that a header's numbers were last seen to read */
    struct ctf_node *open[FIELD_DEPTH_MAX + 1];
    unsigned depth, depth_limit;
};

/*
 * Sets maker->scopes[scope], to an empty struct if there is no type. Every number in the scopes
 * that events share gets a slot. False after a fault.
 */
bool ctf_layout_make(struct layout_maker *maker, enum ctf_scope scope, const struct ctf_type *type);

/* The struct's member of this name, or NULL. */
struct ctf_node *ctf_layout_member(const struct ctf_node *node, const char *name);

/* The number with this role in the struct or in the structs within it, or NULL. */
const struct ctf_node *ctf_layout_find_role(const struct ctf_node *node, enum ctf_role role);

static inline bool node_is_integer(const struct ctf_node *node)
{
    return node && node->operation <= READ_ODD_INTEGER;
}
