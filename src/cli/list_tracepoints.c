#include "cli/cli.h"

extern const struct command list_tracepoints_command;

static int run(int argc, char **argv)
{
    cli_next_option(&list_tracepoints_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command list_tracepoints_command = {
    .name = "list tracepoints",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft list tracepoints",
    .run = run,
};
