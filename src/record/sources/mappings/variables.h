/* The names of the static variables that threads wait on. */
#pragma once

#include "base/arena.h"
#include "record/sources/mappings/processes.h"

/* Zero but for `processes` is empty. */
struct variable_names {
    struct mapped_processes *processes;
    struct map known; /* by binary and offset; "" for no name */
    struct arena arena;
};

/* NULL if the address is in no binary's data, or has no symbol. The context is the names. */
const char *variable_names_find(void *context, int32_t pid, uint64_t ts, uint64_t address);
void variable_names_deinit(struct variable_names *names);
