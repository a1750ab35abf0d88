/*
 * The one description of every system call. What the kernel copies, the event types and the
 * decoding are all derived from it. The rows are in the calls_*.c files, a family to a file.
 */
#pragma once

#include <stddef.h>

#include "model/event.h"
#include "record/sources/syscalls/wire.h"

struct call_decoder;
struct shape;

/* Turns `size` bytes into a value. It may take further pieces from the decoder. */
typedef struct value shape_decoder(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size);

/*
 * What is half as wide in a 32-bit program. In a structure that is marked so, every member takes a
 * word of its own, so all offsets halve. Other structures have a `narrow` twin, or are the same.
 */
enum narrowing {
    NARROW_WORDS = 1 << 0,
    NARROW_TIMES =
        1 << 1,          /* except in the calls that were added for the year 2038, and later ones */
    NARROW_IDS = 1 << 2, /* of users and groups, in the oldest calls */
};

/* The type of an argument, or of the memory that one points to. */
struct shape {
    uint8_t kind;    /* enum field_kind */
    uint8_t display; /* enum field_display */
    uint8_t action;  /* enum action; ACTION_NONE is ACTION_COPY for memory */
    bool is_unsigned_enum;
    bool is_pair;   /* in a 32-bit program it takes two registers */
    uint8_t halves; /* enum narrowing */
    uint16_t size;  /* of a scalar, or of one unit of memory */
    uint16_t most;  /* units to copy; 0 means 1 */
    uint32_t count;
    const struct label *labels;
    const struct shape_member *members; /* a sequence's one member is its element */
    const struct shape *narrow;         /* takes its place in a 32-bit program */
    shape_decoder *decode;              /* NULL if the above says it all */
};

struct shape_member {
    const char *name;
    const struct shape *shape;
    uint16_t offset;
    uint16_t size; /* 0 for one that the shape's own decoder fills in */
};

enum passing {
    PASS_VALUE,
    PASS_IN,  /* a pointer to memory that the call reads */
    PASS_OUT, /* or writes */
    PASS_BOTH,
    PASS_UNUSED,
};

struct call_parameter {
    const char *name;
    const struct shape *shape;
    uint8_t passing;        /* enum passing */
    uint8_t condition;      /* enum step_condition: when the call has written it */
    bool is_exit_only;      /* the entry leaves the pointer out */
    const char *counted_by; /* the parameter with the number of units, or "ret" */
    const char *exit_name;  /* where what is written back should not hide what was passed */
    const struct shape *exit_shape;
    const char *made_from; /* for a row's extra field: a parameter, or "ret" */
};

/* As strace has them. */
enum call_group {
    GROUP_FILE = 1 << 0,
    GROUP_NET = 1 << 1,
    GROUP_PROCESS = 1 << 2,
    GROUP_MEMORY = 1 << 3,
    GROUP_SIGNAL = 1 << 4,
    GROUP_DESC = 1 << 5,
    GROUP_IPC = 1 << 6,
    GROUP_CREDS = 1 << 7,
    GROUP_CLOCK = 1 << 8,
    GROUP_PURE = 1 << 9,
    GROUP_COUNT = 10,
};

#define NO_NUMBER (-1)
#define VARIANT_VALUES_MAX 12

#define EXTRA_FIELD ARGUMENTS_MAX

/*
 * A call; or, without a name, a variant of the call above it; or an alias, which is that call with
 * its variants under another name. Aliases come after the variants.
 */
struct call_row {
    const char *name;
    int16_t x86_64;
    int16_t arm64;
    int16_t i386_slot;
    int16_t arm_slot;
    bool is_alias;
    uint16_t groups;
    uint16_t traits;            /* enum plan_flags */
    const struct shape *result; /* of a success; NULL if it never returns */
    /* A variant or an alias lists only those that it changes. The last is for an extra field. */
    struct call_parameter parameters[ARGUMENTS_MAX + 1];
    const char *selector;
    uint32_t mask;
    uint32_t value_count;
    uint32_t values[VARIANT_VALUES_MAX];
};

struct call_family {
    const struct call_row *rows;
    size_t count;
};

/* A call of this architecture. Its variants follow its row. */
struct call_entry {
    const struct call_row *row;
    const struct call_row *named_by; /* the row, or an alias of it */
    uint16_t variant_count;
    uint8_t narrowing; /* enum narrowing; 0 for a 64-bit call */
};

struct call_table {
    struct call_entry calls[PLAN_FIRST_VARIANT]; /* by plan; `row` is NULL where there is none */
};

void call_table_init(struct call_table *table);

/* The first row with this name, of any architecture, or NULL. */
const struct call_row *call_row_named(const char *name);

size_t call_parameter_count(const struct call_row *row);

/* The name of the group with this bit number. */
const char *call_group_name(unsigned bit);
