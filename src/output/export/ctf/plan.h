/*
 * How a type's fields become CTF's. CTF has no missing values, so a type becomes one event class
 * for each shape that its events have: a byte for each node, that says what values were seen there.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "model/event.h"

enum node_form {
    FORM_OWN,
    FORM_INTEGER,    /* an enum without its labels */
    FORM_EPOLL_BITS, /* the low byte, as LTTng's struct of one-bit flags */
};

struct plan_node {
    const struct field *field;
    /* Identifiers, distinct among siblings: its own, and those of the fields that may precede it.
     */
    const char *name, *note_name, *length_name;
    /*
     * Set if it is within a sequence and may have a length. `babeltrace2 --debug-info` aborts on a
     * length that is itself in a sequence, so such values are padded to the longest in the event,
     * and that length comes first in the event, under this name.
     */
    const char *room_name;
    const struct plan_node *next_padded;
    struct plan_node *children; /* a struct's members, or a sequence's one element */
    uint32_t child_count;
    uint32_t source; /* the index of its value among its siblings' */
    uint32_t place;  /* the index of its byte in a shape */
    const struct plan_node
        *length;  /* an earlier sibling that may already hold its length, or NULL */
    uint8_t kind; /* enum field_kind */
    uint8_t form; /* enum node_form */
};

/* A shape's first byte is of the event as a whole. */
enum {
    SHAPE_HAS_CPU = 1,
    SHAPE_HAS_STACK = 2,
    SHAPE_HAS_FILES = 4,
    SHAPE_KEEPS_NAME = 8, /* LTTng's name would promise what this event does not hold */
    SHAPE_IS_USER = 16,
    SHAPE_HAS_COMM = 32, /* for the reason that SEEN_EMPTY has */
};

/* A node's byte has the bit 1 << state for each enum value_state, and these. */
enum {
    SEEN_PRESENT = 1 << VALUE_PRESENT,
    SEEN_ABSENT = 1 << VALUE_ABSENT,
    SEEN_VALUE = SEEN_PRESENT | 1 << VALUE_TRUNCATED,
    SEEN_NO_VALUE = SEEN_ABSENT | 1 << VALUE_NULL | 1 << VALUE_UNREADABLE | 1 << VALUE_UNKNOWN,
    SEEN_NOT_TEXT = 0x40,     /* a string that has to be written as bytes */
    SEEN_OTHER_LENGTH = 0x80, /* than its sibling gives */
    /* Of a string. For an empty one, babeltrace 2.0 shows what its class last had there. */
    SEEN_EMPTY = 0x80,
    SEEN_ALL = 0xff,
};

/* It is preceded by its state. */
static inline bool seen_needs_note(uint8_t seen)
{
    uint8_t states = seen & (SEEN_VALUE | SEEN_NO_VALUE);
    return states > SEEN_PRESENT && states != SEEN_ABSENT;
}

static inline bool node_has_length(const struct plan_node *node, uint8_t seen)
{
    return node->kind == KIND_SEQUENCE || node->kind == KIND_BYTES ||
           (node->kind == KIND_STRING && seen & SEEN_NOT_TEXT);
}

/* Otherwise a missing value has a filler, beside the note that says so. */
static inline bool node_is_left_out(const struct plan_node *node, uint8_t seen)
{
    return !(seen & SEEN_VALUE) && (seen || (node->room_name && node_has_length(node, seen)));
}

static inline bool node_is_padded(const struct plan_node *node, uint8_t seen)
{
    return node->room_name && seen & SEEN_VALUE && node_has_length(node, seen);
}

static inline bool node_shares_length(const struct plan_node *node, uint8_t seen)
{
    return node->length && !(seen & (SEEN_OTHER_LENGTH | SEEN_NO_VALUE));
}

struct encoding_plan {
    struct plan_node root; /* a struct of the type's fields */
    uint32_t shape_size;
    const struct plan_node *first_padded;
    /* Of the event in hand, by place. */
    uint8_t *shape;
    uint32_t *rooms;
};

/* False without memory. */
bool ctf_plan_init(struct encoding_plan *plan, const struct event_type *type, struct arena *arena);

/* Fills the plan's `shape` and `rooms`, but for the first byte. */
void ctf_plan_measure(struct encoding_plan *plan, const struct value *values);

/* Appends the values just measured, in a shape with at least their bits. False if too large. */
bool ctf_plan_encode(const struct encoding_plan *plan, const struct value *values,
                     const uint8_t *shape, struct buffer *out);

/* The event's own context: its files and its stack, if it has them. */
void ctf_encode_context(const struct event *event, struct buffer *out);

/* As far as its first NUL byte, and then one. */
void ctf_encode_string(struct buffer *out, const char *data, size_t size);

#define ENCODE(out, type, number) buffer_append(out, &(type){(type)(number)}, sizeof(type))
