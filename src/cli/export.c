#include "cli/cli.h"

extern const struct command export_command;

static int run(int argc, char **argv)
{
    cli_next_option(&export_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command export_command = {
    .name = "export",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft export",
    .run = run,
};
