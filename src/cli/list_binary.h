/* The options that `list functions` and `list variables` share. */
#pragma once

#include "cli/cli.h"
#include "probe/plan.h"

extern const struct cli_option binary_options[];

/* The search points at *pid. */
struct error *read_binary_options(const struct command *command, int argc, char **argv,
                                  int32_t *pid, struct binary_search *search);
