#include "cli/cli.h"

extern const struct command profile_command;

static int run(int argc, char **argv)
{
    cli_next_option(&profile_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command profile_command = {
    .name = "profile",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft profile",
    .run = run,
};
