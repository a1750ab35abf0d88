#include "output/report/report.h"
#include "cli/origin.h"
#include "cli/reading.h"

enum {
    OPTION_JSON = OPTION_AFTER_READING,
};

static const struct cli_option report_options[] = {
    {OPTION_JSON, "json", NULL, "one JSON object with every row; times are in nanoseconds"},
    {0},
};

extern const struct command report_command;

static struct error *report_trace(int argc, char **argv)
{
    bool json = false;
    CLEANUP(origin_deinit) struct origin origin = {.shows_progress = true};
    struct reading_options options = READING_OPTIONS_DEFAULT;
    for (int id; (id = cli_next_option(&report_command, argc, argv)) != OPTION_END;) {
        if (id == OPTION_JSON)
            json = true;
        else if (origin_has_option(&origin, id))
            TRY(origin_take_option(&origin, id));
        else
            TRY(reading_take_option(&options, id));
    }
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    CLEANUP(report_deinit) struct report report = {0};
    TRY(origin_take_operands(&origin, argc, argv));
    TRY(origin_open(&origin, &input));
    TRY(input_use_native_shapes(input));
    TRY(reading_init(&reading, input, options.where, options.debug_dir));
    input_fold_stacks(input, options.all_frames ? FOLD_NONE : FOLD_ALL);
    TRY(report_attach(&report, input, reading.filter));
    AUTO_ERROR struct error *error = reading_run(&reading);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);

    AUTO_BUFFER struct buffer out = {0};
    if (json)
        report_write_json(&report, &out);
    else
        report_write_text(&report, origin_name(&origin), cli_use_colour(STDOUT_FILENO), &out);
    TRY(out.failed ? error_no_memory() : cli_write(out.data, out.size));
    return TAKE(error);
}

static int run(int argc, char **argv)
{
    return cli_finish(report_trace(argc, argv));
}

const struct command report_command = {
    .name = "report",
    .summary = "say on one screen where the time of a trace went",
    .usage = "[OPTIONS] " TRACES_USAGE,
    .description =
        "Shows the requests, how long each command and thread ran, waited for a CPU and\n"
        "was blocked, the hottest functions, the longest waits, system calls, spans,\n"
        "counters and losses.\n"
        "The default FILE is trace.weft.",
    .options = {report_options, input_options, filter_options, summary_options},
    .examples = "weft record -- ./server && weft report\n"
                "# Every system call, not just the first few\n"
                "weft report --json app.weft | jq '.syscalls[] | [.name, .count]'",
    .run = run,
};
