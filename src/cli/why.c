#include "cli/cli.h"

extern const struct command why_command;

static int run(int argc, char **argv)
{
    cli_next_option(&why_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command why_command = {
    .name = "why",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft why",
    .run = run,
};
