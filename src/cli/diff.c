#include "output/diff/diff.h"
#include "cli/origin.h"
#include "cli/reading.h"

enum {
    OPTION_JSON = OPTION_AFTER_READING,
    OPTION_BY,
};

static const struct cli_option diff_options[] = {
    {OPTION_BY, "by", "UNIT", "compare by request, second or run; by default, what suits the runs"},
    {OPTION_JSON, "json", NULL, "one JSON object with every change; times are in nanoseconds"},
    {0},
};

extern const struct command diff_command;

struct compared_trace {
    struct origin origin;
    struct input *input;
    struct reading reading;
    struct run_usage usage;
};

static void compared_trace_deinit(struct compared_trace *trace)
{
    usage_deinit(&trace->usage);
    reading_deinit(&trace->reading);
    input_destroy_scoped(&trace->input);
    origin_deinit(&trace->origin);
}

static struct error *open_trace(struct compared_trace *trace, const char *path,
                                const struct reading_options *options)
{
    trace->origin.shows_progress = true;
    TRY(origin_add_trace(&trace->origin, path));
    TRY(origin_open(&trace->origin, &trace->input));
    TRY(input_use_native_shapes(trace->input));
    TRY(reading_init(&trace->reading, trace->input, options->where, options->debug_dir));
    input_fold_stacks(trace->input, FOLD_ALL);
    return usage_attach(&trace->usage, trace->input, trace->reading.filter);
}

/* What is left of a damaged trace is compared, and the first damage is kept for the end. */
static struct error *read_trace(struct compared_trace *trace, struct error **damage)
{
    AUTO_ERROR struct error *error = reading_run(&trace->reading);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    *damage = *damage ?: TAKE(error);
    return NULL;
}

static struct error *parse_basis(const char *text, enum diff_basis *basis)
{
    for (*basis = BY_RUN; *basis < DIFF_BASES; ++*basis)
        if (!strcmp(text, diff_basis_names[*basis]))
            return NULL;
    return error_usage("--by takes request, second or run, not '%s'", text);
}

static struct error *compare_traces(int argc, char **argv)
{
    bool json = false;
    CLEANUP(compared_trace_deinit) struct compared_trace before = {0};
    CLEANUP(compared_trace_deinit) struct compared_trace after = {0};
    CLEANUP(diff_deinit) struct run_diff diff = {{&before.usage, &after.usage}};
    struct reading_options options = READING_OPTIONS_DEFAULT;
    for (int id; (id = cli_next_option(&diff_command, argc, argv)) != OPTION_END;) {
        if (id == OPTION_JSON)
            json = true;
        else if (id == OPTION_BY)
            TRY(parse_basis(optarg, &diff.basis));
        else
            TRY(reading_take_option(&options, id));
    }
    if (argc - optind != RUN_SIDES)
        return error_usage("name two traces: the run before the change, and the one after it");
    if (!strcmp(argv[optind], "-") && !strcmp(argv[optind + 1], "-"))
        return error_usage("only one of the traces can come from standard input");
    AUTO_ERROR struct error *damage = NULL;
    TRY(open_trace(&before, argv[optind], &options));
    TRY(open_trace(&after, argv[optind + 1], &options));
    TRY(read_trace(&before, &damage));
    TRY(read_trace(&after, &damage));
    TRY(diff_compare(&diff));

    AUTO_BUFFER struct buffer out = {0};
    const char *const names[] = {origin_name(&before.origin), origin_name(&after.origin)};
    if (json)
        diff_write_json(&diff, names, &out);
    else
        diff_write_text(&diff, names, cli_use_colour(STDOUT_FILENO), &out);
    TRY(out.failed ? error_no_memory() : cli_write(out.data, out.size));
    return TAKE(damage);
}

static int run(int argc, char **argv)
{
    return cli_finish(compare_traces(argc, argv));
}

const struct command diff_command = {
    .name = "diff",
    .summary = "say on one screen what changed between two runs",
    .usage = "[OPTIONS] BEFORE AFTER",
    .description =
        "Compares the requests, spans, functions, waits, system calls, files, peers and\n"
        "processes of two traces, and shows what changed, largest first.",
    .options = {diff_options, filter_options, naming_options},
    .examples = "weft diff good.weft bad.weft\n"
                "# The last two recordings\n"
                "weft diff trace.weft.old trace.weft",
    .run = run,
};
