#include "cli/cli.h"

extern const struct command view_command;

static int run(int argc, char **argv)
{
    cli_next_option(&view_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command view_command = {
    .name = "view",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft view",
    .run = run,
};
