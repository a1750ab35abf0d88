/*
 * Event types: a name and typed fields. A type never changes, and outlives every event of it, so
 * consumers may key their caches on its address. The enumerators' numbers are stored in traces.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* Structs and sequences nest no deeper than this. */
#define FIELD_DEPTH_MAX 8

enum field_kind {
    KIND_UNSIGNED = 0,
    KIND_SIGNED = 1,
    KIND_BOOL = 2,
    KIND_FLOAT = 3,
    KIND_STRING = 4, /* text, though not always valid UTF-8 */
    KIND_BYTES = 5,
    KIND_ENUM = 6,  /* signed; labels name whole values */
    KIND_FLAGS = 7, /* unsigned; labels name bits and groups of bits */
    KIND_STRUCT = 8,
    KIND_SEQUENCE = 9,
};

/* How text shows a value. JSON ignores it, and a reader treats one that it lacks as plain. */
enum field_display {
    DISPLAY_PLAIN = 0,
    DISPLAY_HEX = 1, /* integers, and bytes such as a build ID */
    DISPLAY_OCTAL = 2,
    DISPLAY_POINTER = 3,    /* hex, and NULL for 0 */
    DISPLAY_DESCRIPTOR = 4, /* followed by its entry in the event's files, where it has one */
    DISPLAY_DURATION = 5,   /* nanoseconds */
    DISPLAY_SINGLE = 6,     /* a float that had single precision; JSON heeds this one too */
    DISPLAY_HIDDEN = 7,     /* repeats what text shows elsewhere */
};

/* For flags a label applies where (bits & mask) == value; a mask of 0 stands for `value`. */
struct label {
    const char *name;
    uint64_t value;
    uint64_t mask;
};

struct field {
    const char *name;
    uint8_t kind;    /* enum field_kind */
    uint8_t display; /* enum field_display */
    uint32_t count;  /* of members or labels; 1 for a sequence, whose one member is its element */
    const struct field *members;
    const struct label *labels;
};

#define MEMBERS(array) .count = COUNT_OF(array), .members = (array)
#define LABELS(array) .count = COUNT_OF(array), .labels = (array)
#define ELEMENT(field) .count = 1, .members = &(field)

/* A fact about a type or a whole trace. */
struct attribute {
    const char *key;
    const char *value;
};

struct event_type {
    const char *name;
    uint32_t field_count;
    const struct field *fields;
    uint32_t attribute_count; /* "file", "line", "level" and the like */
    const struct attribute *attributes;
};

#define FIELDS(array) .field_count = COUNT_OF(array), .fields = (array)

#define SYSCALL_ENTRY_PREFIX "syscall_entry_"
#define SYSCALL_EXIT_PREFIX "syscall_exit_"
/* On the type of an entry that was written after its call had begun. */
#define ATTRIBUTE_IN_PROGRESS "in_progress"

/* The index of the named field, or -1. */
int field_index(const struct field *fields, size_t count, const char *name);

/* The name of an enum's value, or NULL. */
const char *field_label(const struct field *field, int64_t value);

/* The value for the key, or NULL. */
const char *attribute_find(const struct attribute *attributes, size_t count, const char *key);

static inline int event_type_field(const struct event_type *type, const char *name)
{
    return field_index(type->fields, type->field_count, name);
}
