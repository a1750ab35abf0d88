/* A parsed filter, and what its names mean for one event type. Private to filter*.c. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/filter.h"

enum node_kind {
    /* Operands. */
    NODE_CONSTANT,
    NODE_NAME,
    NODE_NEGATE,
    NODE_BIT_AND,
    NODE_BIT_OR,
    /* Tests of operands. */
    NODE_TRUTH,
    NODE_COMPARE,
    NODE_GLOB,
    /* Logic over tests. */
    NODE_NOT,
    NODE_AND,
    NODE_OR,
};

/* The outcomes of a comparison. A test accepts a set of them. */
enum order {
    ORDER_NONE = 0, /* the operands cannot be compared */
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    ORDER_DIFFERENT = 8, /* but neither less nor greater, as with NaN and NULL */
};

enum scalar_kind {
    SCALAR_MISSING,
    SCALAR_NULL,
    SCALAR_INTEGER,
    SCALAR_FLOAT,
    SCALAR_TEXT,
    SCALAR_STRUCT,
};

struct scalar {
    enum scalar_kind kind;
    bool is_partial; /* a text that was truncated, or a float of single precision */
    uint32_t length;
    union {
        __int128 integer; /* holds every signed and unsigned value, so that they compare truly */
        double real;
        const char *text;
    };
};

/* Operands come before their operator, so a node's tree is the nodes from `first` to itself. */
struct node {
    enum node_kind kind;
    uint32_t first, left, right;
    unsigned accepted;      /* of a comparison or a glob: a set of enum order */
    struct scalar constant; /* a name is a text here, with a NUL byte after it */
    uint32_t start, end;    /* its place in the filter's text */
};

enum meaning {
    MEANS_NOTHING,
    MEANS_CONSTANT,
    MEANS_FIELD,
    /* The header's fields, in the order of filter_header. */
    MEANS_TS,
    MEANS_CPU,
    MEANS_PID,
    MEANS_TID,
    MEANS_COMM,
    MEANS_EVENT,
    MEANS_HOST, /* only where the type has no field of that name */
};

enum {
    FILTER_HEADER_COUNT = MEANS_EVENT - MEANS_TS + 1,
    FILTER_PATH_MAX = FIELD_DEPTH_MAX + 2,
    /* A test is tried with every combination of elements, so few of its names may search arrays. */
    FILTER_SEARCHES_MAX = 4,
};
extern const struct field filter_header[FILTER_HEADER_COUNT];

#define ANY_ELEMENT UINT32_MAX

/* What a name or a constant stands for in one type. */
struct binding {
    enum meaning meaning;
    struct scalar constant;
    const struct label *label; /* where the constant came from one */
    bool is_error_name;
    bool has_too_many_searches; /* of a test */
    const struct field *field;  /* at the end of the path */
    uint32_t depth;
    uint32_t path[FILTER_PATH_MAX]; /* indexes of members and elements, from the type's fields */
};

struct filter {
    const char *text;
    ARRAY(struct node) nodes; /* the root is last */
    struct map bindings;      /* for each type met: one for each node */
    struct arena arena;
};

static inline bool node_is_test(const struct node *node)
{
    return node->kind >= NODE_TRUTH && node->kind <= NODE_GLOB;
}

/* Fills in the nodes from the text. */
struct error *filter_parse(struct filter *filter);

/* Fills one binding for each node. */
void filter_bind(const struct filter *filter, const struct event_type *type,
                 struct binding *bindings);

/* `*`, `?`, `[a-z]`, `[!a-z]` and `\`, over bytes. Unlike fnmatch it needs no terminators. */
bool filter_glob(const struct scalar *pattern, const struct scalar *text);

/* The rest of the pattern if its first element, which is no star, matches the byte; else NULL. */
const uint8_t *filter_glob_element(const uint8_t *pattern, const uint8_t *end, uint8_t byte);

enum order filter_compare(const struct scalar *left, const struct scalar *right);

/* Of a node that reads nothing from an event but its name. A condition gives 0 or 1. */
struct scalar filter_evaluate(const struct node *nodes, const struct binding *bindings,
                              const struct event_type *type, uint32_t index);

/* A label may name zero in a group of bits, as O_RDONLY does, or several bits at once. */
static inline uint64_t filter_label_mask(const struct label *label)
{
    return label->mask ? label->mask : label->value ? label->value : UINT64_MAX;
}
