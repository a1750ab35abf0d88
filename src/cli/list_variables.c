#include "cli/cli.h"

extern const struct command list_variables_command;

static int run(int argc, char **argv)
{
    cli_next_option(&list_variables_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command list_variables_command = {
    .name = "list variables",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft list variables",
    .run = run,
};
