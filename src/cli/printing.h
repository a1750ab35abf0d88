/* Prints an input's events, for `weft print` and `weft trace`. */
#pragma once

#include "base/buffer.h"
#include "cli/reading.h"

enum {
    OPTION_JSON = OPTION_AFTER_READING,
    OPTION_PLUGIN,
    OPTION_PLUGIN_ARG,
};

extern const struct cli_option printing_options[];

struct print_options {
    int fd;
    bool json;
    const char *where;     /* a filter, or NULL */
    const char *debug_dir; /* or NULL */
    const char *plugin_path;
    ARRAY(const char *) plugin_arguments;
    struct plugin *plugin; /* takes the place of the printing; or NULL */
};

/* Whether the option is one of printing_options; and takes it, with `optarg`. */
bool printing_has_option(int id);
struct error *printing_take_option(struct print_options *options, int id);

/* After the options: loads the plugin and parses the filter, so that a mistake shows early. */
struct error *printing_prepare(struct print_options *options);
void printing_deinit(struct print_options *options);

/*
 * Adds the hooks, runs the input and flushes, also whenever the input waits. If the reader of `fd`
 * has gone, the error's system code is EPIPE.
 */
struct error *print_input(struct input *input, const struct print_options *options);
