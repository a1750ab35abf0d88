/*
 * Names for code that is in no file at a fixed place: a JIT compiler's, and a kernel module's.
 * Both come from lists of addresses that were written at some other time than the samples.
 */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/buffer.h"

struct listed_function {
    uint64_t start, end;
    const char *name;
    size_t place; /* in the list */
};

/* Zero is empty. */
struct function_list {
    ARRAY(struct listed_function) functions; /* by their starts */
    uint64_t longest;
};

/* From the lines "START SIZE name" of a perf-PID.map. The names go into the arena. */
void function_list_read_map(struct function_list *list, FILE *map, struct arena *arena);

/* From a text in the form of /proc/kallsyms, the code of one module. Each ends at the next. */
void function_list_read_module(struct function_list *list, FILE *symbols, const char *module,
                               struct arena *arena);

/* Appends the name at the address. Where code replaced other code, that is "old|new". */
void function_list_put_name(const struct function_list *list, uint64_t address, struct buffer *out);
