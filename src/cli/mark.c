#include <weft/trace.h>

#include "base/buffer.h"
#include "cli/cli.h"

extern const struct command mark_command;

static int run(int argc, char **argv)
{
    while (cli_next_option(&mark_command, argc, argv) != OPTION_END)
        ;
    if (optind == argc)
        return cli_finish(error_usage("mark needs a text\nfor example: weft mark 'tests begin'"));
    AUTO_BUFFER struct buffer text = {0};
    for (int i = optind; i < argc; i++)
        buffer_printf(&text, "%s%s", i > optind ? " " : "", argv[i]);
    if (text.failed)
        return cli_finish(error_no_memory());
    weft_trace_mark(buffer_text(&text));
    return cli_finish(NULL);
}

const struct command mark_command = {
    .name = "mark",
    .summary = "add a marker to the recordings that cover this shell",
    .usage = "TEXT...",
    .description =
        "Fires the event app:mark with the text. Without a recording it does nothing, and\n"
        "succeeds, so it can stay in a script.",
    .examples = "weft record -- sh -c 'make; weft mark built; make check'\n"
                "weft print --where 'event == \"app:mark\"'",
    .runs_command = true,
    .run = run,
};
