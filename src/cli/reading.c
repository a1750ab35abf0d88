#include "cli/reading.h"

#include "base/units.h"
#include "binary/debug_names.h"

const struct cli_option filter_options[] = {
    {OPTION_WHERE, "where", "EXPR", "only what matches, such as 'tid == 42 && dur > 1ms'"},
    {0},
};

const struct cli_option range_options[] = {
    {OPTION_FROM, "from", "T", "start at this time from the trace's start, such as 1.5s"},
    {OPTION_TO, "to", "T", "stop at this time from the trace's start"},
    {0},
};

#define DEBUG_DIR_HELP "name the frames of stripped binaries from files in DIR"

const struct cli_option naming_options[] = {
    {OPTION_DEBUG_DIR, "debug-dir", "DIR", DEBUG_DIR_HELP},
    {0},
};

const struct cli_option summary_options[] = {
    {OPTION_DEBUG_DIR, "debug-dir", "DIR", DEBUG_DIR_HELP},
    {OPTION_ALL_FRAMES, "all-frames", NULL, "also show the frames of interpreters and JITs"},
    {0},
};

struct error *reading_take_option(struct reading_options *options, int id)
{
    if (id == OPTION_ALL_FRAMES) {
        options->all_frames = true;
        return NULL;
    }
    if (id == OPTION_WHERE || id == OPTION_DEBUG_DIR) {
        const char **text = id == OPTION_WHERE ? &options->where : &options->debug_dir;
        if (*text && id == OPTION_WHERE)
            return error_usage("--where is given twice\njoin the conditions with && or ||");
        if (*text)
            return error_usage("--debug-dir is given twice\nname a directory that holds both");
        *text = optarg;
        return NULL;
    }
    struct error *error = parse_duration(optarg, id == OPTION_FROM ? &options->from : &options->to);
    if (error)
        return error_wrap(error, id == OPTION_FROM ? "--from" : "--to");
    if (options->from > options->to)
        return error_usage("--from (%s) is after --to (%s)", format_duration(options->from).text,
                           format_duration(options->to).text);
    return NULL;
}

uint64_t reading_time(const struct input *input, uint64_t offset)
{
    uint64_t time;
    return __builtin_add_overflow(input_summary(input)->start, offset, &time) ? TIME_NEVER : time;
}

struct error *reading_init(struct reading *reading, struct input *input, const char *where,
                           const char *debug_dir)
{
    *reading = (struct reading){input, .is_checked = !where};
    if (debug_dir) {
        TRY(debug_names_create(&debug_dir, 1, &reading->names));
        input_set_namer(input, debug_names_namer(reading->names));
    }
    if (!where)
        return NULL;
    const struct event_type *const *types;
    size_t count;
    TRY(filter_create(where, &reading->filter));
    TRY(input_list_types(input, &types, &count));
    reading->is_checked = count > 0;
    return count ? replay_check_filter(reading->filter, types, count) : NULL;
}

void reading_deinit(struct reading *reading)
{
    filter_destroy(reading->filter);
    if (reading->names)
        debug_names_destroy(reading->names);
}

struct error *reading_run(struct reading *reading)
{
    struct error *error = input_run(reading->input);
    if (reading->is_checked || input_is_stopped(reading->input) ||
        (error && error->kind != ERROR_DAMAGED))
        return error;
    size_t count;
    const struct event_type *const *types = input_types_seen(reading->input, &count);
    AUTO_ERROR struct error *mismatch = replay_check_filter(reading->filter, types, count);
    if (!error)
        return TAKE(mismatch);
    /* The field may be in the part that is missing, so the damage comes first. */
    return mismatch ? error_hint(error, "%s", mismatch->message) : error;
}
