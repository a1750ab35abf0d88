#include "output/view/view.h"

#include "base/io.h"
#include "base/units.h"
#include "cli/origin.h"
#include "cli/reading.h"
#include "output/view/request_choice.h"
#include "record/output.h"

enum {
    OPTION_SPAN = OPTION_AFTER_READING,
    OPTION_MAX_SIZE,
};

enum {
    SIZE_DEFAULT = 28 << 20,
    SIZE_LEAST = 256 << 10,
    SIZE_MOST = 256 << 20, /* browsers refuse a string that is much longer */
};

static const struct cli_option view_options[] = {
    {'o', "output", "HTML", "write here rather than to trace.html; - is standard output"},
    {OPTION_SPAN, "span", "NAME", "list the slowest spans, functions or calls of this name"},
    {OPTION_FROM, "from", "T", "start at this time from the trace's start, such as 1.5s"},
    {OPTION_TO, "to", "T", "stop at this time from the trace's start"},
    {OPTION_MAX_SIZE, "max-size", "SIZE", "summarise short items to fit this size (default 28M)"},
    {0},
};

extern const struct command view_command;

struct view_job {
    struct origin origin;
    struct reading_options reading;
    const char *output, *span;
    uint64_t size_max;
};

static void job_deinit(struct view_job *job)
{
    origin_deinit(&job->origin);
}

static struct error *take_size(struct view_job *job)
{
    struct error *error = parse_size(optarg, &job->size_max);
    if (!error && (job->size_max < SIZE_LEAST || job->size_max > SIZE_MOST))
        error = error_usage("%s is not between 256K and 256M", optarg);
    return error ? error_wrap(error, "--max-size") : NULL;
}

static struct error *parse_job(struct view_job *job, int argc, char **argv)
{
    for (int id; (id = cli_next_option(&view_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            job->output = optarg;
        else if (id == OPTION_SPAN)
            job->span = optarg;
        else if (id == OPTION_MAX_SIZE)
            TRY(take_size(job));
        else if (origin_has_option(&job->origin, id))
            TRY(origin_take_option(&job->origin, id));
        else
            TRY(reading_take_option(&job->reading, id));
    }
    TRY(origin_take_operands(&job->origin, argc, argv));
    if (strcmp(job->output, "-") != 0 && origin_holds(&job->origin, job->output))
        return error_usage("-o %s would overwrite the trace; choose another name", job->output);
    return NULL;
}

/* Damage is not an error here: the second pass meets it again. */
static struct error *find_slowest(struct view_job *job, struct view_options *options,
                                  struct input **input, struct span_finder **finder,
                                  struct request_choice *requests)
{
    TRY(origin_open(&job->origin, input));
    TRY(input_use_native_shapes(*input));
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(reading_init(&reading, *input, job->reading.where, NULL));
    input_fold_stacks(*input, job->reading.all_frames ? FOLD_NONE : FOLD_ALL);
    options->from = job->reading.from ? reading_time(*input, job->reading.from) : 0;
    options->to = reading_time(*input, job->reading.to);
    struct span_query query = {job->span, reading.filter, options->from, options->to};
    TRY(span_finder_create(*input, &query, finder));
    TRY(request_choice_attach(requests, *input, &query));
    AUTO_ERROR struct error *error = input_run(*input);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    const struct input_summary *summary = input_summary(*input);
    if (job->reading.from && options->from >= summary->end)
        return error_failed("--from %s is past the end of %s, which lasts %s",
                            format_duration(job->reading.from).text, origin_name(&job->origin),
                            format_duration(summary->end - summary->start).text);
    size_t count;
    const struct span_instance *results = span_finder_results(*finder, &count);
    if (job->span && !count)
        return span_finder_explain_nothing(*finder);
    options->slowest_count = MIN(count, (size_t)VIEW_SLOWEST_MAX);
    TRY(request_choice_finish(requests, results, count, options->slowest_count));
    options->spans = requests->chosen.items;
    options->span_count = requests->chosen.count;
    return NULL;
}

static void tell_outcome(const struct view_job *job, const struct view_outcome *outcome)
{
    if (strcmp(job->output, "-") != 0)
        cli_message("wrote %s (%s events, %s); open it in a browser", job->output,
                    format_count(outcome->events).text, format_size(outcome->size).text);
    if (outcome->grain)
        cli_message("items shorter than %s are summarised to fit\n"
                    "for every event of a part, use --from and --to",
                    format_duration(outcome->grain).text);
    if (outcome->left_out || outcome->size > job->size_max)
        cli_message("the trace has too many different things for a page of %s: %s are left out\n"
                    "raise --max-size, or use --from and --to",
                    format_size(job->size_max).text, format_count(outcome->left_out).text);
}

static struct error *write_page(const struct view_job *job, struct view *view,
                                struct output *output)
{
    AUTO_BUFFER struct buffer page = {0};
    struct view_outcome outcome;
    TRY(view_make_page(view, &page, &outcome));
    cli_clear_status();
    int code = write_all(output->fd, page.data, page.size);
    if (code)
        return error_system(code, "cannot write to %s", job->output);
    TRY(output_publish(output));
    tell_outcome(job, &outcome);
    return NULL;
}

static struct error *view_trace(int argc, char **argv)
{
    CLEANUP(job_deinit)
    struct view_job job = {{.reads_again = true, .shows_progress = true},
                           READING_OPTIONS_DEFAULT,
                           .output = "trace.html",
                           .size_max = SIZE_DEFAULT};
    CLEANUP(output_deinit) struct output output = OUTPUT_NONE;
    CLEANUP(input_destroy_scoped) struct input *first_pass = NULL;
    CLEANUP(span_finder_destroy_scoped) struct span_finder *finder = NULL;
    CLEANUP(request_choice_deinit) struct request_choice requests = {0};
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    CLEANUP(view_destroy_scoped) struct view *view = NULL;
    TRY(parse_job(&job, argc, argv));
    struct view_options options = {origin_name(&job.origin), job.reading.debug_dir,
                                   .size_max = job.size_max};
    TRY(find_slowest(&job, &options, &first_pass, &finder, &requests));
    TRY(output_open(&output, job.output));
    TRY(origin_open(&job.origin, &input));
    TRY(input_use_native_shapes(input));
    TRY(reading_init(&reading, input, job.reading.where, job.reading.debug_dir));
    input_fold_stacks(input, job.reading.all_frames ? FOLD_NONE : FOLD_ALL);
    options.filter = reading.filter;
    TRY(view_create(input, &options, &view));
    AUTO_ERROR struct error *error = reading_run(&reading);
    if (!error || error->kind == ERROR_DAMAGED)
        TRY(write_page(&job, view, &output));
    return TAKE(error);
}

static int run(int argc, char **argv)
{
    return cli_finish(view_trace(argc, argv));
}

const struct command view_command = {
    .name = "view",
    .summary = "write a trace's timeline as one HTML page",
    .usage = "[OPTIONS] " TRACES_USAGE,
    .description =
        "Writes a page that needs only a browser, and no network: a track for each CPU,\n"
        "thread and counter, flame graphs and system calls of any range, and the slowest\n"
        "spans with their critical paths. The default FILE is trace.weft.",
    .options = {view_options, input_options, filter_options, summary_options},
    .examples = "weft record -- ./server && weft view\n"
                "# Every event of a tenth of a second in a large trace\n"
                "weft view --from 2.5s --to 2.6s -o part.html big.weft\n"
                "weft view --span fsync -o syncs.html",
    .run = run,
};
