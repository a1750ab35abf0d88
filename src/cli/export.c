#include <getopt.h>
#include <signal.h>
#include <xxhash.h>

#include "cli/table_origin.h"
#include "output/export/cut.h"
#include "output/export/folder.h"
#include "output/export/parquet/parquet.h"
#include "record/output.h"

enum {
    OPTION_FORMAT = OPTION_AFTER_READING,
    OPTION_OFF_CPU,
};

static const struct cli_option export_options[] = {
    {OPTION_FORMAT, "format", "FORMAT", "ctf, parquet, perfetto, pprof or weft"},
    {'o', "output", "OUT",
     "the file to write, - for standard output;\n"
     "for ctf, a new folder; for parquet, a folder to add to"},
    {OPTION_OFF_CPU, "off-cpu", NULL, "for pprof: where threads waited, not where they ran"},
    {0},
};

extern const struct command export_command;

struct export_options {
    struct origin *origin;
    struct reading_options reading;
    const struct export_format *format;
    const char *output;
    bool off_cpu;
};

static struct error *check_output(const struct export_options *line)
{
    if (!line->output)
        return error_usage("-o is missing\nname the %s to write",
                           line->format->is_folder ? "folder" : "file");
    if (origin_holds(line->origin, line->output))
        return error_usage("'%s' is the trace itself\ngive -o another name", line->output);
    if (!line->format->is_folder && strcmp(line->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_usage("standard output is a terminal, and this is not text\n"
                           "give -o a file's name, or pipe the output on");
    return NULL;
}

static struct error *parse_command_line(struct export_options *line, int argc, char **argv)
{
    const char *format = NULL;
    for (int id; (id = cli_next_option(&export_command, argc, argv)) != OPTION_END;) {
        if (id == OPTION_FORMAT)
            format = optarg;
        else if (id == 'o')
            line->output = optarg;
        else if (id == OPTION_OFF_CPU)
            line->off_cpu = true;
        else if (origin_has_option(line->origin, id))
            TRY(origin_take_option(line->origin, id));
        else
            TRY(reading_take_option(&line->reading, id));
    }
    TRY(export_find_format(format, &line->format));
    if (line->off_cpu && line->format != &pprof_export)
        return error_usage(
            "--off-cpu is only for --format pprof\nthe others have the waits anyway");
    TRY(origin_take_operands(line->origin, argc, argv));
    return check_output(line);
}

/* A signal only stops the input, so that the unfinished output is removed on the way out. */
static struct input *_Atomic stoppable;
static volatile sig_atomic_t fatal_signal;

static void stop(int number)
{
    fatal_signal = number;
    struct input *input = stoppable;
    if (input)
        input_stop(input);
}

static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND}, earlier;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

static struct error *write_output(const struct export_options *line, struct export_request *request,
                                  struct reading *reading)
{
    CLEANUP(output_deinit) struct output file = OUTPUT_NONE;
    CLEANUP(output_folder_deinit) struct output_folder folder = OUTPUT_FOLDER_NONE;
    bool is_folder = line->format->is_folder;
    TRY(is_folder ? output_folder_open(&folder, line->output) : output_open(&file, line->output));
    request->fd = is_folder ? folder.fd : file.fd;
    /* A pipe has nothing to remove, and a write to it may block for good. */
    if (!is_folder && !file.pending)
        handle_signals(SIG_DFL);
    AUTO_ERROR struct error *error = export_run(line->format, request);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    if (!error && !reading->is_checked) {
        size_t count;
        const struct event_type *const *types = input_types_seen(request->input, &count);
        TRY(replay_check_filter(reading->filter, types, count));
    }
    TRY(is_folder ? output_folder_publish(&folder) : output_publish(&file));
    return TAKE(error);
}

/* Whether the filter can choose a call by its exit alone. */
static bool needs_survey(const struct export_options *line)
{
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    AUTO_ERROR struct error *error =
        line->reading.where ? filter_create(line->reading.where, &filter) : NULL;
    return filter && line->format != &pprof_export &&
           (filter_names(filter, "dur") || filter_names(filter, "ret"));
}

static struct error *survey(const struct export_options *line, struct buffer *chosen_entries)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(origin_open(line->origin, &input));
    TRY(export_prepare(line->format, &(struct export_request){input}));
    TRY(reading_init(&reading, input, line->reading.where, NULL));
    return cut_survey(input, reading.filter, chosen_entries);
}

/* Gives the damage, if any, as its error. */
static struct error *add_tables(const struct export_options *line, struct parquet_folder *folder,
                                const char *path)
{
    const struct reading_options *options = &line->reading;
    CLEANUP(origin_deinit) struct origin origin = {.shows_progress = true};
    CLEANUP(table_origin_deinit) struct table_origin tables = {&origin, options};
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    struct table_source *source = &tables.source;
    TRY(origin_add_trace(&origin, path));
    TRY(table_origin_open(&tables, &input));
    TRY(reading_init(&reading, input, options->where, NULL));
    /* Not sooner, since a signal must end the wait for a pipe's first bytes. */
    if (folder->fd < 0) {
        handle_signals(stop);
        TRY(parquet_folder_open(folder, line->output));
    }
    struct table_scan scan = {source, input,
                              .from = options->from ? reading_time(input, options->from) : 0,
                              .to = reading_time(input, options->to), .filter = reading.filter};
    /* Two cuts of one trace must not list the same id in `frames`. */
    const char *where = options->where ?: "";
    source->stacks.salt += scan.from * 3 + (scan.to + 1) * 0x9e3779b97f4a7c15 +
                           (*where ? XXH3_64bits(where, strlen(where)) : 0);
    stoppable = input;
    if (fatal_signal)
        input_stop(input);
    struct error *error = parquet_folder_add(folder, &scan);
    stoppable = NULL;
    TRY(error);
    if (!source->damage && scan.from > input_summary(input)->end)
        return error_failed("%s ends before --from\nto see its length: weft info",
                            input_name(input));
    size_t count;
    const struct event_type *const *types = input_types_seen(input, &count);
    if (!source->damage && !reading.is_checked)
        TRY(replay_check_filter(reading.filter, types, count));
    if (!source->has_wall_clock)
        cli_message("%s does not say what the wall clock was, so ts is on its own clock",
                    input_name(input));
    table_origin_tell_of_gaps(&tables, input_name(input), true);
    return TAKE(source->damage);
}

/* Each trace is read by itself: it has files of its own, and the wall clock lines them up. */
static struct error *export_tables(const struct export_options *line)
{
    CLEANUP(parquet_folder_deinit) struct parquet_folder folder = PARQUET_FOLDER_NONE;
    AUTO_ERROR struct error *damage = NULL;
    for (size_t i = 0; i < line->origin->traces.count; i++) {
        AUTO_ERROR struct error *error =
            add_tables(line, &folder, line->origin->traces.items[i].path);
        if (error && (error->kind != ERROR_DAMAGED || folder.traces.count <= i))
            return TAKE(error);
        if (error)
            damage = damage ? error_hint(damage, "%s", error->message) : TAKE(error);
    }
    TRY(fatal_signal ? error_failed("interrupted") : parquet_folder_publish(&folder));
    return TAKE(damage);
}

static struct error *export_trace(int argc, char **argv)
{
    CLEANUP(origin_deinit) struct origin origin = {.shows_progress = true};
    struct export_options line = {&origin, READING_OPTIONS_DEFAULT};
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(parse_command_line(&line, argc, argv));
    if (line.format == &parquet_export)
        return export_tables(&line);
    AUTO_BUFFER struct buffer chosen_entries = {0};
    if ((origin.reads_again = needs_survey(&line)))
        TRY(survey(&line, &chosen_entries));
    TRY(origin_open(&origin, &input));
    struct export_request request = {
        .input = input,
        .name = line.output,
        .from = line.reading.from ? reading_time(input, line.reading.from) : 0,
        .to = reading_time(input, line.reading.to),
        .filter_text = line.reading.where,
        .off_cpu = line.off_cpu,
        .warn = cli_message,
        .chosen_entries = chosen_entries,
    };
    TRY(export_prepare(line.format, &request));
    TRY(reading_init(&reading, input, line.reading.where, line.reading.debug_dir));
    request.filter = reading.filter;
    stoppable = input;
    handle_signals(stop);
    signal(SIGXFSZ, SIG_IGN);
    struct error *error = write_output(&line, &request, &reading);
    stoppable = NULL;
    return error;
}

static int run(int argc, char **argv)
{
    int status = cli_finish(export_trace(argc, argv));
    if (fatal_signal)
        raise(fatal_signal);
    return status;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a trace in another tool's format, or cut it",
    .usage = "--format ctf|parquet|perfetto|pprof|weft -o OUT [OPTIONS] " TRACES_USAGE,
    .description =
        "ctf is for Trace Compass and babeltrace2, perfetto for ui.perfetto.dev, and pprof\n"
        "for pprof. parquet has the tables of weft sql, for DuckDB, ClickHouse or Spark.\n"
        "weft converts another tool's trace, or cuts one by time or filter into a smaller\n"
        "one that stands alone. The default FILE is trace.weft.",
    .options = {export_options, input_options, filter_options, range_options, naming_options},
    .examples = "weft export --format perfetto -o app.pftrace app.weft\n"
                "weft export --format pprof --off-cpu -o waits.pb.gz app.weft\n"
                "weft export --format parquet -o fleet web1.weft web2.weft\n"
                "# Just the second in which it went wrong\n"
                "weft export --format weft --from 41s --to 42s -o stall.weft app.weft",
    .run = run,
};
