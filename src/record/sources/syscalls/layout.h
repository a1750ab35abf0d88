/* What is derived from a row of the table: the kernel's plan, the event types, and the decoding. */
#pragma once

#include "base/arena.h"
#include "record/sources/syscalls/decode.h"

/* ret, the two that come with epoll's entries, one for each parameter, and the extra one. */
#define CALL_FIELDS_MAX (4 + ARGUMENTS_MAX)

enum field_origin {
    FROM_REGISTER,
    FROM_INPUT,  /* memory that the call reads */
    FROM_OUTPUT, /* or has written */
    FROM_READY,  /* epoll's, which makes three fields */
    FROM_EXTRA,  /* the pieces with TAG_EXTRA */
    FROM_RESULT,
    FROM_UNKNOWN_CALL,
};

struct field_source {
    const struct shape *shape;
    uint8_t origin; /* enum field_origin */
    uint8_t operand;
    uint8_t size;
    bool is_signed;
};

struct side_layout {
    struct event_type type;
    /* Without the last field, where that is large and seldom there; otherwise it has no name. */
    struct event_type short_type;
    bool is_plain; /* all is in registers, and nothing is named */
    uint8_t narrowing;
    uint32_t source_count;
    struct field_source sources[ARGUMENTS_MAX + 1]; /* after an exit's result */
};

struct call_layout {
    struct side_layout sides[SIDES];
    struct plan plan;
};

/* `variant` may be NULL. All that is made lives in the arena. NULL when there is no memory. */
struct call_layout *call_layout_create(struct arena *arena, const struct call_entry *entry,
                                       const struct call_row *variant, bool has_contents);

/* That layout's plan alone, which takes far less time to make. */
void call_plan_init(struct plan *plan, const struct call_entry *entry,
                    const struct call_row *variant, bool has_contents);

/* For PLAN_UNKNOWN, PLAN_COMPAT and PLAN_X32. */
struct call_layout *unknown_layout_create(struct arena *arena);

/* Describes a shape as a field. False when there is no memory. */
bool shape_to_field(struct arena *arena, const struct shape *shape, const char *name,
                    struct field *field);

/* Fills one value for each field of the type that it returns, and decoder->names. */
const struct event_type *call_decode(struct call_decoder *decoder, const struct side_layout *layout,
                                     const struct kernel_record *record, enum side side,
                                     struct value *values);
