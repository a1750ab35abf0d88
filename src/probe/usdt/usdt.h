/* The probes that <sys/sdt.h> leaves in a binary's notes. */
#pragma once

#include "probe/scope.h"

#define USDT_ARGUMENTS_MAX 12

/* Gives the link-time address of a symbol; false if there is not exactly one of the name. */
struct symbol_finder {
    bool (*find)(void *context, const char *name, uint64_t *address);
    void *context;
};

/*
 * Reads an argument such as "-4@8(%rbp)" and moves *text past it. One that is not understood gives
 * a variable whose piece is missing. NULL when there is no memory.
 */
struct variable *usdt_argument(const char **text, const struct probe_plan *plan,
                               struct symbol_finder symbols, struct arena *arena);
