/* Prints an input's events, for `weft print` and `weft trace`. */
#pragma once

#include "input/input.h"

struct print_options {
    bool json;
    const char *where;     /* a filter, or NULL */
    const char *plugin;    /* a shared object that takes the place of the printing, or NULL */
    const char *debug_dir; /* or NULL */
    int fd;
};

/*
 * Adds the hooks, runs the input and flushes, also whenever the input waits. If the reader of `fd`
 * has gone, the error's system code is EPIPE.
 */
struct error *print_input(struct input *input, const struct print_options *options);
