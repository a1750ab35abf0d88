/* A format while it is being parsed. */
#pragma once

#include "kernel/ftrace/format.h"

struct draft {
    struct ftrace_format format; /* its fields and places are those below */
    struct arena *arena;
    struct field fields[FTRACE_FIELDS_MAX];
    struct ftrace_place places[FTRACE_FIELDS_MAX];
};

static inline bool is_integer_size(uint64_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

/* False if there is no room, or the name is taken. */
bool draft_add(struct draft *draft, struct field field, struct ftrace_place place);

/* Makes it a sequence of integers of that size; of single bytes, a byte string. */
void draft_make_array(struct draft *draft, int index, uint8_t element_size, bool is_hex);

/* Adds a field with the name of the function at the address in this one, if names are to be had. */
void draft_add_symbol(struct draft *draft, int index);

/* Refines the fields by the way in which the kernel prints them. */
void draft_apply_print_format(struct draft *draft, const char *text);
