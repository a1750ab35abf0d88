#include "cli/cli.h"

extern const struct command top_command;

static int run(int argc, char **argv)
{
    cli_next_option(&top_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command top_command = {
    .name = "top",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft top",
    .run = run,
};
