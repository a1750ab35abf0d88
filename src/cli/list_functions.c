#include "cli/cli.h"

extern const struct command list_functions_command;

static int run(int argc, char **argv)
{
    cli_next_option(&list_functions_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command list_functions_command = {
    .name = "list functions",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft list functions",
    .run = run,
};
