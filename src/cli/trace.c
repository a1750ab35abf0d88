/* A recorder writes into a pipe and the printer reads it, so live and stored output are one. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <pthread.h>
#include <string.h>

#include "base/units.h"
#include "cli/printing.h"
#include "cli/recording.h"
#include "model/filter.h"
#include "record/output.h"

extern const struct command trace_command;

enum {
    OPTION_JSON = OPTION_OF_COMMAND,
    OPTION_PLUGIN,
    OPTION_WHERE,
    DEFAULT_DATA_BYTES = 32,
};

struct trace_options {
    struct settings settings;
    struct print_options printing;
    const char *output;
};

static struct error *parse_options(int argc, char **argv, struct trace_options *options)
{
    for (int id; (id = cli_next_option(&trace_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            options->output = optarg;
        else if (id == OPTION_JSON)
            options->printing.json = true;
        else if (id == OPTION_PLUGIN)
            options->printing.plugin = optarg;
        else if (id == OPTION_WHERE)
            options->printing.where = optarg;
        else
            TRY(recording_apply_option(&options->settings, id, optarg));
    }
    TRY(recording_finish_options(&options->settings, argc, argv));
    /* A mistake must show before the command has run. */
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    return options->printing.where ? filter_create(options->printing.where, &filter) : NULL;
}

static void show_warning(void *context, const char *message)
{
    (void)context;
    cli_message("%s", message);
}

static void *run_recorder(void *recorder)
{
    return recorder_run(recorder);
}

/* Closes the pipe when it returns, which ends a recording that is still going. */
static struct error *print_pipe(int fd, const struct print_options *options)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    TRY(input_open_fd(fd, "the recording", &input));
    return print_input(input, options);
}

static struct error *record_and_print(struct recorder *recorder, int *pipe_end,
                                      const struct print_options *printing)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run_recorder, recorder);
    if (code)
        return error_system(code, "cannot start a thread");
    AUTO_ERROR struct error *print_error = print_pipe(take_fd(pipe_end), printing);
    void *result;
    pthread_join(thread, &result);
    AUTO_ERROR struct error *record_error = result;
    uint64_t lost = recorder_progress(recorder).lost;
    if (lost && !(print_error && print_error->system_code == EPIPE))
        cli_message("%s events were lost; to lose none, narrow -s, give a larger --buffer, or use "
                    "weft record",
                    format_count(lost).text);
    /* Each side's failure closes the pipe on the other; report the cause and not the effect. */
    return record_error && record_error->system_code != EPIPE ? TAKE(record_error)
                                                              : TAKE(print_error);
}

static struct error *trace(struct trace_options *options, struct recorder **recorder)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(errno, "cannot create a pipe");
    AUTO_CLOSE int pipe_end = ends[0];
    fcntl(pipe_end, F_SETPIPE_SZ, 1 << 20);
    *recorder = recorder_create(&(struct recorder_options){
        .settings = &options->settings,
        .listener.warn = show_warning,
        .fd = ends[1],
        .is_live = true,
    });
    if (!*recorder)
        return error_no_memory();
    if (!options->output || strcmp(options->output, "-") == 0) {
        TRY(recorder_start(*recorder));
        return record_and_print(*recorder, &pipe_end, &options->printing);
    }

    CLEANUP(output_deinit) struct output output = OUTPUT_NONE;
    TRY(output_open(&output, options->output));
    TRY(recorder_start(*recorder));
    TRY(output_publish(&output));
    options->printing.fd = output.fd;
    return record_and_print(*recorder, &pipe_end, &options->printing);
}

static int run(int argc, char **argv)
{
    struct trace_options options = {
        .settings = {.default_source = "syscalls", .data_bytes = DEFAULT_DATA_BYTES},
        .printing.fd = STDOUT_FILENO,
    };
    CLEANUP(recorder_destroy_scoped) struct recorder *recorder = NULL;
    struct error *error = parse_options(argc, argv, &options);
    int status = error ? cli_finish(error) : 0;
    if (!error) {
        error = trace(&options, &recorder);
        status = recording_conclude(recorder, &options.settings, error);
    }
    recording_free_settings(&options.settings);
    return status;
}

static const struct cli_option options[] = {
    {'o', "output", "FILE", "write the lines here, not to standard output"},
    {OPTION_JSON, "json", NULL, "one JSON object a line"},
    {OPTION_WHERE, "where", "EXPRESSION", "show only the events for which this holds"},
    {OPTION_PLUGIN, "plugin", "SO", "give the events to this plugin instead"},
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
    .options = {options, recording_options},
    .examples = "# like strace -f\n"
                "weft trace -- ls /tmp\n"
                "# the files that a running process fails to open\n"
                "weft trace -s %file --where 'ret < 0' -p 1234\n"
                "# a program's own events\n"
                "weft trace --only app --app 'shop:*' -- ./shop",
    .runs_command = true,
    .run = run,
};
