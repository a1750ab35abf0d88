/* A recorder writes into a pipe and the printer reads it, so live and stored output are one. */
#include <getopt.h>

#include "cli/call_summary.h"
#include "cli/origin.h"
#include "cli/printing.h"
#include "record/output.h"

extern const struct command trace_command;

enum {
    DEFAULT_DATA_BYTES = 32,
};

struct trace_options {
    struct origin origin;
    struct print_options printing;
    const char *output;
    bool is_summary;
};

/* A dozen lines for each process would bury those that were asked for. */
static bool hides_state_dump(const struct trace_options *options)
{
    const struct print_options *printing = &options->printing;
    return !printing->json && !printing->plugin_path && !printing->where;
}

static struct error *parse_options(int argc, char **argv, struct trace_options *options)
{
    for (int id; (id = cli_next_option(&trace_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            options->output = optarg;
        else if (id == 'c')
            options->is_summary = true;
        else if (printing_has_option(id))
            TRY(printing_take_option(&options->printing, id));
        else if (id == OPTION_WHERE)
            options->printing.where = optarg;
        else
            TRY(origin_take_option(&options->origin, id));
    }
    if (options->is_summary && (options->printing.where || options->printing.plugin))
        return error_usage("-c counts every call, so it takes no --where or --plugin\n"
                           "choose the calls with -s");
    TRY(recording_finish_options(&options->origin.settings, argc, argv));
    options->origin.settings.no_statedump |= hides_state_dump(options);
    options->origin.settings.shows_earlier_calls = !options->is_summary;
    return printing_prepare(&options->printing);
}

static struct error *trace(struct trace_options *options, int argc, char **argv)
{
    TRY(parse_options(argc, argv, options));
    CLEANUP(output_deinit) struct output output = OUTPUT_NONE;
    if (options->output && strcmp(options->output, "-") != 0) {
        TRY(output_open(&output, options->output));
        options->printing.fd = output.fd;
    }
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    TRY(origin_open(&options->origin, &input));
    TRY(output_publish(&output));
    if (options->is_summary)
        return call_summary_write(input, options->printing.json, options->printing.fd);
    return print_input(input, &options->printing);
}

static int run(int argc, char **argv)
{
    struct trace_options options = {
        .origin.settings = {.default_source = "syscalls", .data_bytes = DEFAULT_DATA_BYTES},
        .printing.fd = STDOUT_FILENO,
    };
    struct error *error = trace(&options, argc, argv);
    printing_deinit(&options.printing);
    return origin_conclude(&options.origin, error);
}

static const struct cli_option options[] = {
    {'o', "output", "FILE", "write the lines here, not to standard output"},
    {'c', "summary", NULL, "in place of the lines, a table of the calls at the end"},
    {OPTION_WHERE, "where", "EXPRESSION", "show only the events for which this holds"},
    {0},
};

const struct command trace_command = {
    .name = "trace",
    .summary = "show a program's system calls and other events as they happen",
    .usage = "[OPTIONS] " TARGET_USAGE,
    .description =
        "Prints a line for each system call, with 32 bytes of each buffer. Other sources\n"
        "come in with --only, or with their own options. With a command, the exit status\n"
        "is the command's.",
    .options = {options, printing_options, recording_options},
    .examples = "# like strace -f\n"
                "weft trace -- ls /tmp\n"
                "# the files that a running process fails to open\n"
                "weft trace -s %file --where 'ret < 0' -p 1234\n"
                "# a program's own events\n"
                "weft trace --only app --app 'shop:*' -- ./shop",
    .runs_command = true,
    .run = run,
};
