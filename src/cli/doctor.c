#include "cli/cli.h"

extern const struct command doctor_command;

static int run(int argc, char **argv)
{
    cli_next_option(&doctor_command, argc, argv);
    return cli_finish(error_failed("this command is not built yet"));
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "not built yet",
    .usage = "",
    .description = "Not built yet.",
    .examples = "weft doctor",
    .run = run,
};
