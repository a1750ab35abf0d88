#include "cli/origin.h"
#include "cli/printing.h"

extern const struct command print_command;

static struct error *print_trace(int argc, char **argv)
{
    CLEANUP(origin_deinit) struct origin origin = {0};
    CLEANUP(printing_deinit) struct print_options options = {.fd = STDOUT_FILENO};
    struct reading_options reading = READING_OPTIONS_DEFAULT;
    for (int id; (id = cli_next_option(&print_command, argc, argv)) != OPTION_END;) {
        if (printing_has_option(id))
            TRY(printing_take_option(&options, id));
        else if (origin_has_option(&origin, id))
            TRY(origin_take_option(&origin, id));
        else
            TRY(reading_take_option(&reading, id));
    }
    options.where = reading.where;
    options.debug_dir = reading.debug_dir;
    TRY(printing_prepare(&options));
    origin.bears_interrupt = options.plugin != NULL; /* it may answer in its `finish` */

    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    TRY(origin_take_operands(&origin, argc, argv));
    TRY(origin_open(&origin, &input));
    input_set_range(input, reading.from ? reading_time(input, reading.from) : 0,
                    reading_time(input, reading.to));
    return print_input(input, &options);
}

static int run(int argc, char **argv)
{
    return cli_finish(print_trace(argc, argv));
}

const struct command print_command = {
    .name = "print",
    .summary = "print the events of a trace, as text or JSON",
    .usage = "[OPTIONS] " TRACES_USAGE,
    .description =
        "Prints the events of a trace in time order. The default FILE is trace.weft.\n"
        "Several files are merged by their wall clocks, and labelled by host.\n"
        "A line has the seconds since the start, [CPU], the thread and the event.\n"
        "In text, a system call is shown whole if its entry or its exit matches --where.",
    .options = {printing_options, input_options, filter_options, range_options, naming_options},
    .examples = "weft print | less\n"
                "# Calls that failed, and files opened under /etc\n"
                "weft print --where 'ret < 0'\n"
                "weft print --where 'filename ~ \"/etc/*\"'\n"
                "# One thread in one half second, for a script\n"
                "weft print --json --where 'tid == 4242' --from 1.5s --to 2s app.weft",
    .run = run,
};
