#include <getopt.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/origin.h"
#include "cli/reading.h"
#include "kernel/ftrace/tracefs.h"
#include "output/profile/profile.h"
#include "record/output.h"

enum {
    OPTION_JSON = OPTION_AFTER_READING,
    OPTION_BY_COMM,
    OPTION_PAIR,
    OPTION_DETAIL,
};

static const struct cli_option profile_options[] = {
    {'o', "output", "FILE", "write here, not to standard output"},
    {OPTION_JSON, "json", NULL, "one JSON object with every stack; times are in nanoseconds"},
    {OPTION_DETAIL, "detail", NULL, "show whole histograms and whole stacks"},
    {OPTION_BY_COMM, "by-comm", NULL, "merge the tasks that have the same name"},
    {OPTION_PAIR, "pair", "START/END",
     "also time from one event to another with the same value:\n"
     "[SYS:]START,FIELD[,PIDFIELD]/[SYS:]END,FIELD[,FLAGS].\n"
     "Flags: p same CPU, s the start's stack, g not by task"},
    {OPTION_FROM, "from", "T", "only what began after this time from the trace's start"},
    {OPTION_TO, "to", "T", "only what ended before this time from the trace's start"},
    {0},
};

extern const struct command profile_command;

struct profile_job {
    struct origin origin;
    struct reading_options reading;
    struct latency_profile latency;
    const char *output;
    bool json, detail;
    struct arena texts; /* of the settings that are made here */
};

static struct error *parse_job(struct profile_job *job, int argc, char **argv)
{
    for (int id; (id = cli_next_option(&profile_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            job->output = strcmp(optarg, "-") != 0 ? optarg : NULL;
        else if (id == OPTION_JSON)
            job->json = true;
        else if (id == OPTION_DETAIL)
            job->detail = true;
        else if (id == OPTION_BY_COMM)
            job->latency.table.by_comm = true;
        else if (id == OPTION_PAIR)
            TRY(latency_add_pair(&job->latency, optarg));
        else if (origin_has_option(&job->origin, id))
            TRY(origin_take_option(&job->origin, id));
        else
            TRY(reading_take_option(&job->reading, id));
    }
    TRY(origin_take_operands(&job->origin, argc, argv));
    if (job->output && origin_holds(&job->origin, job->output))
        return error_usage("'%s' is the trace itself\ngive -o another name", job->output);
    return NULL;
}

/* The "?" makes it no error if this kernel lacks the tracepoint. */
static struct error *wish_for_tracepoint(struct profile_job *job, const char *name)
{
    AUTO_BUFFER struct buffer wish = {0};
    buffer_printf(&wish, "?%s", name);
    const char *kept = arena_copy_text(&job->texts, buffer_text(&wish));
    return !wish.failed && kept && ARRAY_PUSH(&job->origin.settings.tracepoints, kept)
               ? NULL
               : error_no_memory();
}

/* The scheduler's own source also sees a switch to the target, which fires in another thread. */
static bool needs_tracepoint(const char *name)
{
    static const char *const own[] = {"sched_switch", "sched_waking", "sched_wakeup_new",
                                      "sched_migrate_task"};
    const char *bare = starts_with(name, "sched:") ? name + strlen("sched:") : name;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (strcmp(bare, own[i]) == 0)
            return false;
    return !starts_with(name, "sched_process_");
}

static bool names_tracepoint(const char *name, struct tracefs_event event)
{
    const char *colon = strchr(name, ':');
    return strcmp(colon ? colon + 1 : name, event.name) == 0 && tracefs_event_matches(event, name);
}

/* A mistake in a field must show before the recording, and not after it. */
static struct error *record_side(struct profile_job *job, struct tracefs *tracefs,
                                 struct event_pair *pair, enum pair_side side)
{
    struct settings *settings = &job->origin.settings;
    const char *name = pair->events[side].name;
    for (size_t i = 0; needs_tracepoint(name) && i < tracefs->events.count; i++) {
        if (!names_tracepoint(name, tracefs->events.items[i]))
            continue;
        struct ftrace_format *format;
        TRY(tracefs_read_format(tracefs, tracefs->events.items[i], &format));
        TRY(pair_check(pair, &(const struct event_type *){&format->type}, 1));
        TRY(wish_for_tracepoint(job, format->type.name));
        bool wants_stack =
            pair->keeps_stack ? side == PAIR_START : side == PAIR_END && settings->call_graphs;
        if (wants_stack && !ARRAY_PUSH(&settings->stacks, name))
            return error_no_memory();
    }
    return NULL;
}

/* Without tracefs, a pair may still be of other events. */
static struct error *record_pairs(struct profile_job *job)
{
    CLEANUP(tracefs_deinit) struct tracefs tracefs;
    AUTO_ERROR struct error *refusal = tracefs_init(&tracefs);
    for (size_t i = 0; !refusal && i < job->latency.pairs.count; i++)
        for (int side = 0; side < PAIR_SIDES; side++)
            TRY(record_side(job, &tracefs, &job->latency.pairs.items[i], side));
    return NULL;
}

/* Asks for what a profile can use, and for no more, unless the user has chosen. */
static struct error *choose_sources(struct profile_job *job)
{
    static const char *const interrupts[] = {
        "irq:irq_handler_*",           "irq:softirq_e*",
        "irq_vectors:local_timer_*",   "irq_vectors:reschedule_*",
        "irq_vectors:call_function_*",
    };
    struct settings *settings = &job->origin.settings;
    settings->no_statedump = true;
    if (!settings->only.count &&
        ((!settings->frequency && !ARRAY_PUSH(&settings->without, "samples")) ||
         (!settings->counters.count && !settings->interval &&
          !ARRAY_PUSH(&settings->without, "counters"))))
        return error_no_memory();
    for (size_t i = 0; !settings->only.count && i < COUNT_OF(interrupts); i++)
        TRY(wish_for_tracepoint(job, interrupts[i]));
    return job->latency.pairs.count ? record_pairs(job) : NULL;
}

static struct error *flush(const struct profile_job *job, int fd, struct buffer *out)
{
    size_t size = out->size;
    out->size = 0;
    if (out->failed)
        return error_no_memory();
    if (!job->output)
        return cli_write(out->data, size);
    int code = write_all(fd, out->data, size);
    return code ? error_system(code, "cannot write to '%s'", job->output) : NULL;
}

static struct error *write_profile(struct profile_job *job, int fd)
{
    const struct latency_profile *latency = &job->latency;
    struct latency_style style = {!job->output && cli_use_colour(STDOUT_FILENO), job->detail};
    AUTO_BUFFER struct buffer out = {0};
    struct json json = {&out};
    if (job->json)
        latency_json_begin(latency, &json);
    else
        latency_text_begin(latency, origin_name(&job->origin), &out);
    for (size_t i = 0; i < latency->table.owners.count; i++) {
        if (job->json)
            latency_json_owner(latency->table.owners.items[i], &json);
        else
            latency_text_owner(latency->table.owners.items[i], style, &out);
        TRY(flush(job, fd, &out));
    }
    if (job->json)
        latency_json_end(&json);
    return flush(job, fd, &out);
}

static void show_omissions(const struct latency_profile *latency)
{
    for (size_t i = 0; i < latency->pairs.count; i++) {
        const struct event_pair *pair = &latency->pairs.items[i];
        for (int side = 0; side < PAIR_SIDES; side++)
            if (!pair->events[side].has_type)
                cli_message("--pair '%s': there is no event %s\nweft info lists a trace's events, "
                            "and -e SYS:NAME records a tracepoint",
                            pair->text, pair->events[side].name);
        if (pair->abandoned)
            cli_message("--pair '%s': %s starts were given up, as too many were open at once",
                        pair->text, format_count(pair->abandoned).text);
    }
    if (!latency->table.owners.count)
        cli_message("nothing was timed: there are no system calls, switches, interrupts, spans or "
                    "return probes");
    if (latency->table.is_full)
        cli_message("there were too many tasks or names to keep apart, so later ones are merged as "
                    "[other tasks] or [others]\ntry --by-comm, or --from and --to");
    if (latency->table.stacks.is_full)
        cli_message("there were too many different stacks, so later ones are left out");
}

static struct error *profile(struct profile_job *job, int argc, char **argv)
{
    struct latency_profile *latency = &job->latency;
    CLEANUP(output_deinit) struct output output = OUTPUT_NONE;
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(reading_deinit) struct reading reading = {0};
    TRY(parse_job(job, argc, argv));
    if (origin_is_live(&job->origin))
        TRY(choose_sources(job));
    if (job->output)
        TRY(output_open(&output, job->output));
    TRY(origin_open(&job->origin, &input));
    TRY(input_use_native_shapes(input));
    TRY(reading_init(&reading, input, job->reading.where, job->reading.debug_dir));
    input_fold_stacks(input, job->reading.all_frames ? FOLD_NONE : FOLD_ALL);
    const struct event_type *const *types = NULL;
    size_t count = 0;
    if (latency->pairs.count)
        TRY(input_list_types(input, &types, &count));
    TRY(latency_check_pairs(latency, types, count));

    /* There is no seeking to --from, since the start of a trace says which threads are traced. */
    latency->table.from = job->reading.from ? reading_time(input, job->reading.from) : 0;
    latency->table.to = reading_time(input, job->reading.to);
    if (!origin_is_live(&job->origin))
        input_set_range(input, 0, latency->table.to);
    TRY(latency_attach(latency, input, reading.filter));
    AUTO_ERROR struct error *error = reading_run(&reading);
    if (error && error->kind != ERROR_DAMAGED)
        return TAKE(error);

    TRY(write_profile(job, output.fd));
    TRY(output_publish(&output));
    types = input_types_seen(input, &count);
    TRY(latency_check_pairs(latency, types, count));
    show_omissions(latency);
    return TAKE(error);
}

static int run(int argc, char **argv)
{
    struct profile_job job = {
        .origin = {.may_record = true, .shows_progress = true},
        .reading = READING_OPTIONS_DEFAULT,
    };
    int status = origin_conclude(&job.origin, profile(&job, argc, argv));
    latency_deinit(&job.latency);
    arena_deinit(&job.texts);
    return status;
}

const struct command profile_command = {
    .name = "profile",
    .summary = "say how long each task's calls, waits, interrupts and spans took",
    .usage = "[OPTIONS] " TRACES_USAGE " | " TARGET_USAGE,
    .description =
        "For each task, shows the count, total, mean, minimum, median, 99th percentile and\n"
        "maximum, a histogram and the heaviest stacks of its system calls, times off the CPU,\n"
        "wake-up latencies, interrupts, spans and probed functions. With a target it stores\n"
        "nothing, and shows the profile at the end or on Ctrl-C. The default FILE is trace.weft.",
    .options = {profile_options, input_options, filter_options, summary_options, recording_options},
    .examples = "weft profile -- ./server\n"
                "weft profile --by-comm -d 10s -p 1234\n"
                "# From the receipt of each order to its dispatch, on any thread\n"
                "weft profile --pair shop:order,id/shop:sent,id,g app.weft",
    .run = run,
};
