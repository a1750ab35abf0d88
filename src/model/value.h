/* The value of a field. Its field says which member is in use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The numbers are stored in traces. From VALUE_ABSENT on there is no value. */
enum value_state {
    VALUE_PRESENT = 0,
    VALUE_TRUNCATED = 1,     /* the start of a longer string, byte string or sequence */
    VALUE_ABSENT = 2,        /* does not apply to this event, and is left out of the output */
    VALUE_NULL = 3,          /* the program passed a null pointer */
    VALUE_UNREADABLE = 4,    /* the memory could not be read */
    VALUE_UNKNOWN = 5,       /* it could not be worked out with certainty */
    VALUE_OPTIMISED_OUT = 6, /* the compiler kept no copy of the variable there */
};

struct value {
    union {
        uint64_t u;                /* unsigned, bool, flags */
        int64_t i;                 /* signed, enum */
        double f;                  /* float */
        const char *data;          /* string, bytes: `length` of them, with no terminator */
        const struct value *items; /* struct: one a member; sequence: `length` elements */
    };
    uint32_t length;
    uint32_t state; /* enum value_state */
};

static inline bool value_exists(const struct value *value)
{
    return value->state < VALUE_ABSENT;
}

static inline struct value value_unsigned(uint64_t number)
{
    return (struct value){.u = number};
}

static inline struct value value_signed(int64_t number)
{
    return (struct value){.i = number};
}

static inline struct value value_float(double number)
{
    return (struct value){.f = number};
}

static inline struct value value_bytes(const void *data, size_t length)
{
    return (struct value){.data = data, .length = (uint32_t)length};
}

static inline struct value value_text(const char *text)
{
    return value_bytes(text, strlen(text));
}

static inline struct value value_items(const struct value *items, size_t count)
{
    return (struct value){.items = items, .length = (uint32_t)count};
}

static inline struct value value_missing(enum value_state reason)
{
    return (struct value){.state = reason};
}
