#include <getopt.h>
#include <inttypes.h>

#include "analysis/flame/event_weights.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/origin.h"
#include "cli/reading.h"
#include "output/flame/graph.h"
#include "record/output.h"

enum {
    OPTION_FOLDED = OPTION_AFTER_READING,
    OPTION_OFF_CPU,
    OPTION_EVENT,
    OPTION_WEIGHT,
    OPTION_DIFF,
    OPTION_PID,
    OPTION_TID,
    OPTION_COMM,
};

static const struct cli_option flame_options[] = {
    {'o', "output", "SVG",
     "write here; - is standard output, which is the default,\n"
     "except that a graph goes to flame.svg rather than to a terminal"},
    {OPTION_FOLDED, "folded", NULL, "lines of 'comm;root;...;leaf COUNT' instead of a graph"},
    {OPTION_OFF_CPU, "off-cpu", NULL, "where threads waited; COUNT is then in microseconds"},
    {OPTION_EVENT, "event", "GLOB", "the stacks of these events, such as probe:malloc"},
    {OPTION_WEIGHT, "weight", "FIELD", "count each event as much as this field of it, not as 1"},
    {OPTION_DIFF, "diff", "OTHER",
     "compare with the trace OTHER: red has grown since, blue shrunk"},
    {OPTION_PID, "pid", "PID[,PID...]", "only these processes"},
    {OPTION_TID, "tid", "TID[,TID...]", "only these threads"},
    {OPTION_COMM, "comm", "GLOB", "only threads whose name matches"},
    {0},
};

extern const struct command flame_command;

struct flame_job {
    struct reading_options reading;
    bool folded, off_cpu;
    const char *events, *weight; /* or NULL */
    const char *output;
    struct origin origins[SIDE_COUNT];
    struct buffer threads; /* a filter that any one of --pid, --tid and --comm satisfies */
};

static void job_deinit(struct flame_job *job)
{
    for (int side = 0; side < SIDE_COUNT; side++)
        origin_deinit(&job->origins[side]);
    buffer_deinit(&job->threads);
}

static bool compares(const struct flame_job *job)
{
    return job->origins[SIDE_BASELINE].traces.count > 0;
}

static struct error *choose_ids(struct buffer *threads, const char *field, const char *list)
{
    AUTO_FREE char *copy = strdup(list);
    if (!copy)
        return error_no_memory();
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        uint64_t id;
        struct error *error = parse_count(word, 0, INT32_MAX, &id);
        if (error)
            return error_wrap(error, "--%s", field);
        buffer_printf(threads, "%s%s == %" PRIu64, threads->size ? " || " : "", field, id);
    }
    return NULL;
}

static void choose_comm(struct buffer *threads, const char *glob)
{
    buffer_printf(threads, "%scomm ~ \"", threads->size ? " || " : "");
    for (; *glob; glob++)
        buffer_printf(threads, "%s%c", *glob == '"' || *glob == '\\' ? "\\" : "", *glob);
    buffer_append_text(threads, "\"");
}

static struct error *parse_job(struct flame_job *job, int argc, char **argv)
{
    for (int id; (id = cli_next_option(&flame_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            job->output = optarg;
        else if (id == OPTION_FOLDED)
            job->folded = true;
        else if (id == OPTION_OFF_CPU)
            job->off_cpu = true;
        else if (id == OPTION_EVENT && job->events)
            return error_usage("--event is given twice\nname several with a glob: 'probe:*alloc'");
        else if (id == OPTION_EVENT)
            job->events = optarg;
        else if (id == OPTION_WEIGHT)
            job->weight = optarg;
        else if (id == OPTION_DIFF)
            TRY(origin_add_trace(&job->origins[SIDE_BASELINE], optarg));
        else if (origin_has_option(&job->origins[SIDE_MAIN], id))
            TRY(origin_take_option(&job->origins[SIDE_MAIN], id));
        else if (id == OPTION_PID || id == OPTION_TID)
            TRY(choose_ids(&job->threads, id == OPTION_PID ? "pid" : "tid", optarg));
        else if (id == OPTION_COMM)
            choose_comm(&job->threads, optarg);
        else
            TRY(reading_take_option(&job->reading, id));
    }
    if (job->threads.failed)
        return error_no_memory();
    if (job->off_cpu && (job->events || job->weight))
        return error_usage("--off-cpu chooses its own events and weights\n"
                           "leave it out, or else --event and --weight");
    if (job->weight && !job->events)
        return error_usage(
            "--weight needs --event\nfor example: --event probe:malloc --weight size");
    return origin_take_operands(&job->origins[SIDE_MAIN], argc, argv);
}

struct stack_collector {
    struct stack_profile profile;
    struct filter *threads;
    struct losses lost;
    struct error *damage;
    uint64_t unweighed; /* this and the next are for --weight */
    bool weighs_time;
    bool lacks_memory;
    /* Of the trace in hand. */
    enum profile_side side;
    uint64_t from, to;
};

static void collector_deinit(struct stack_collector *collector)
{
    profile_deinit(&collector->profile);
    filter_destroy(collector->threads);
    error_destroy(collector->damage);
}

static void collect(struct stack_collector *collector, const struct event *event, uint64_t weight)
{
    if (weight && (!collector->threads || filter_matches(collector->threads, event)))
        collector->lacks_memory |=
            !profile_add(&collector->profile, collector->side, event, weight);
}

static void collect_sample(void *context, const struct replay_step *sample)
{
    collect(context, sample->event, 1);
}

/* A wait is recorded at its end, and counts for as much of it as lies in the range. */
static void collect_wait(void *context, const struct long_wait *wait)
{
    struct stack_collector *collector = context;
    uint64_t start = MAX(wait->start, collector->from), end = MIN(wait->end, collector->to);
    collect(collector, wait->event, end > start ? end - start : 0);
}

static bool is_chosen(void *context, const struct event *event)
{
    const struct stack_collector *collector = context;
    return event->ts >= collector->from && event->ts <= collector->to &&
           (!collector->threads || filter_matches(collector->threads, event));
}

static void collect_event(void *context, const struct event *event, uint64_t weight)
{
    collect(context, event, weight);
}

static void collect_gap(void *context, const struct replay_gap *gap)
{
    if (gap->event)
        losses_add(&((struct stack_collector *)context)->lost, gap->loss);
}

static struct error *explain_emptiness(const struct flame_job *job, const char *path)
{
    const char *things = job->events ? "events" : job->off_cpu ? "waits" : "samples";
    const struct reading_options *reading = &job->reading;
    if (job->threads.size || reading->where || reading->from || reading->to != TIME_NEVER)
        return error_failed("none of the %s in %s are in the chosen threads and time\n"
                            "to see its threads and its length: weft report %s",
                            things, path, path);
    if (job->events)
        return error_failed("none of the events '%s' in %s has a weight above 0", job->events,
                            path);
    return error_failed("%s has no %s\n%s", path, things,
                        job->off_cpu
                            ? "either the waits source was off, or no thread waited for long"
                            : "either the samples source was off, or the program hardly ran: "
                              "raise -F, or try --off-cpu");
}

static struct error *collect_trace(struct stack_collector *collector, struct flame_job *job,
                                   enum profile_side side)
{
    const struct reading_options *options = &job->reading;
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    struct origin *origin = &job->origins[side];
    origin->shows_progress = true;
    TRY(origin_open(origin, &input));
    TRY(input_use_native_shapes(input));
    TRY(reading_init(&reading, input, options->where, options->debug_dir));
    input_fold_stacks(input, options->all_frames ? FOLD_NONE : FOLD_ALL);
    CLEANUP(event_weights_deinit)
    struct event_weights weights = {job->events,   job->weight, is_chosen,
                                    collect_event, collect_gap, collector};
    CLEANUP(replay_deinit)
    struct replay replay = {{.sample = job->off_cpu ? NULL : collect_sample,
                             .wait = job->off_cpu ? collect_wait : NULL,
                             .gap = collect_gap},
                            collector,
                            .filter = reading.filter};
    if (job->events)
        event_weights_subscribe(&weights, &replay);
    collector->side = side;
    collector->from = options->from ? reading_time(input, options->from) : 0;
    collector->to = reading_time(input, options->to);
    bool may_end_later = job->off_cpu || job->events; /* as a wait or a call does */
    input_set_range(input, collector->from, may_end_later ? TIME_NEVER : collector->to);
    TRY(replay_attach(&replay, input));
    AUTO_ERROR struct error *error = reading_run(&reading);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);
    collector->unweighed += weights.unweighed;
    collector->weighs_time |= weights.is_time;
    AUTO_ERROR struct error *empty =
        job->events ? event_weights_check(&weights, origin_name(origin)) : NULL;
    if (empty || !collector->profile.weights[side]) {
        empty = empty ?: explain_emptiness(job, origin_name(origin));
        return error ? error_hint(TAKE(error), "%s", empty->message) : TAKE(empty);
    }
    if (error)
        collector->damage =
            collector->damage ? error_hint(collector->damage, "%s", error->message) : TAKE(error);
    return NULL;
}

struct flame_destination {
    int fd;
    const char *name;
};

static struct error *write_output(void *context, const void *data, size_t size)
{
    const struct flame_destination *output = context;
    int code = write_all(output->fd, data, size);
    return code ? error_system(code, "cannot write to %s", output->name) : NULL;
}

static void describe(struct buffer *title, struct buffer *subtitle,
                     const struct stack_collector *collector, struct flame_job *job)
{
    const struct stack_profile *profile = &collector->profile;
    const struct reading_options *reading = &job->reading;
    uint64_t weight = profile->weights[SIDE_MAIN];
    if (job->events)
        buffer_printf(title, "%s%s%s: ", job->events, job->weight ? " by " : "", job->weight ?: "");
    else
        buffer_append_text(title, job->off_cpu ? "Off the CPU: " : "On the CPU: ");
    origin_put_short_names(&job->origins[SIDE_MAIN], title);
    buffer_append_text(title, compares(job) ? " against " : "");
    origin_put_short_names(&job->origins[SIDE_BASELINE], title);
    if (job->off_cpu)
        buffer_printf(subtitle, "%s of waits", format_duration(weight).text);
    else if (job->weight)
        buffer_printf(subtitle, "%s in all",
                      (collector->weighs_time ? format_duration : format_count)(weight).text);
    else if (job->events)
        buffer_printf(subtitle, "%s events", format_count(weight).text);
    else
        buffer_printf(subtitle, "%s samples", format_count(weight).text);
    buffer_printf(subtitle, ", %.1f%% with incomplete stacks",
                  100.0 * (double)profile->incomplete[SIDE_MAIN] / (double)weight);
    if (reading->from)
        buffer_printf(subtitle, "; from %s", format_duration(reading->from).text);
    if (reading->to != TIME_NEVER)
        buffer_printf(subtitle, "; to %s", format_duration(reading->to).text);
    if (job->threads.size)
        buffer_printf(subtitle, "; %s", buffer_text(&job->threads));
    if (reading->where)
        buffer_printf(subtitle, "; where %s", reading->where);
    if (losses_any(collector->lost))
        buffer_printf(subtitle, "; %s events were lost", format_losses(collector->lost, "").text);
    if (collector->damage)
        buffer_append_text(subtitle, "; the trace is damaged or cut short");
}

static struct error *write_result(const struct stack_collector *collector, struct flame_job *job)
{
    const char *path = job->output;
    if (!path)
        path = !job->folded && isatty(STDOUT_FILENO) ? "flame.svg" : "-";
    struct flame_destination output = {STDOUT_FILENO, "standard output"};
    CLEANUP(output_deinit) struct output file = OUTPUT_NONE;
    if (strcmp(path, "-") != 0) {
        for (int side = 0; side < SIDE_COUNT; side++)
            if (origin_holds(&job->origins[side], path))
                return error_usage("-o %s would overwrite the trace; choose another name", path);
        TRY(output_open(&file, path));
        output = (struct flame_destination){file.fd, path};
    }
    AUTO_BUFFER struct buffer title = {0};
    AUTO_BUFFER struct buffer subtitle = {0};
    describe(&title, &subtitle, collector, job);
    enum flame_unit weighted = collector->weighs_time ? FLAME_NANOSECONDS : FLAME_AMOUNT;
    struct flame_options options = {.off_cpu = job->off_cpu,
                                    .unit = job->off_cpu  ? FLAME_NANOSECONDS
                                            : job->weight ? weighted
                                            : job->events ? FLAME_EVENTS
                                                          : FLAME_SAMPLES,
                                    .compares = compares(job),
                                    .title = buffer_text(&title),
                                    .subtitle = buffer_text(&subtitle),
                                    .write = write_output,
                                    .context = &output};
    TRY((job->folded ? flame_write_folded : flame_write_svg)(&collector->profile, &options));
    TRY(output_publish(&file));
    if (file.fd >= 0 && !job->folded && (!job->output || isatty(STDERR_FILENO)))
        cli_message("wrote %s (%s); open it in a browser", path, options.subtitle);
    else if (losses_any(collector->lost))
        cli_message("%s events were lost in the recording, so the weights may be skewed",
                    format_losses(collector->lost, "").text);
    if (collector->unweighed)
        cli_message("%s events are left out, since their %s is missing, unknown or negative",
                    format_count(collector->unweighed).text, job->weight);
    return NULL;
}

static struct error *draw(int argc, char **argv)
{
    CLEANUP(job_deinit) struct flame_job job = {READING_OPTIONS_DEFAULT};
    CLEANUP(collector_deinit) struct stack_collector collector = {0};
    TRY(parse_job(&job, argc, argv));
    if (job.threads.size)
        TRY(filter_create(buffer_text(&job.threads), &collector.threads));
    TRY(collect_trace(&collector, &job, SIDE_MAIN));
    if (compares(&job))
        TRY(collect_trace(&collector, &job, SIDE_BASELINE));
    cli_clear_status();
    if (collector.lacks_memory || !profile_finish(&collector.profile))
        return error_no_memory();
    TRY(write_result(&collector, &job));
    return TAKE(collector.damage);
}

static int run(int argc, char **argv)
{
    return cli_finish(draw(argc, argv));
}

const struct command flame_command = {
    .name = "flame",
    .summary = "draw a flame graph of where a trace ran or waited",
    .usage = "[OPTIONS] " TRACES_USAGE,
    .description =
        "Draws the stacks of a trace as one SVG file, with zoom and search in a browser.\n"
        "The default FILE is trace.weft. Kernel frames end in _[k], and stacks that do\n"
        "not reach their root stand on [incomplete].",
    .options = {flame_options, input_options, filter_options, range_options, summary_options},
    .examples =
        "weft flame -o cpu.svg\n"
        "# Where the workers waited in the third second\n"
        "weft flame --off-cpu --comm 'worker*' --from 2s --to 3s -o waits.svg\n"
        "# Who allocates most; record with --probe 'libc:malloc $arg1' --stacks probe:malloc\n"
        "weft flame --event probe:malloc --weight '$arg1' -o malloc.svg\n"
        "# What changed between two runs\n"
        "weft flame --diff before.weft -o change.svg after.weft\n"
        "weft flame --folded | grep malloc",
    .run = run,
};
