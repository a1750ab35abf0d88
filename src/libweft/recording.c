/* The public functions of live recordings. */
#include "base/clock.h"
#include "input/live.h"
#include "libweft/inputs.h"

#define FREQUENCY_MAX 1000000

struct library_recording {
    struct live live;
    struct settings settings;
    struct arena arena; /* for all that the settings point to */
    bool has_memory;
};

static const char *keep(struct library_recording *recording, const char *text)
{
    const char *copy = text ? arena_copy_text(&recording->arena, text) : NULL;
    recording->has_memory &= copy || !text;
    return copy;
}

/* The copy ends with NULL too. */
static struct text_list keep_all(struct library_recording *recording, const char *const *texts)
{
    size_t count = 0;
    while (texts && texts[count])
        count++;
    const char **items = arena_allocate(&recording->arena, (count + 1) * sizeof *items);
    recording->has_memory &= items != NULL;
    for (size_t i = 0; items && i < count; i++)
        items[i] = keep(recording, texts[i]);
    return (struct text_list){items, count, count};
}

static struct text_list keep_one(struct library_recording *recording, const char *text)
{
    return keep_all(recording, (const char *[]){text, NULL});
}

static struct error *choose_target(const struct weft_record_options *options,
                                   enum target_kind *target)
{
    bool has_command = options->command && options->command[0];
    if (has_command + !!options->pids + !!options->cgroup + !!options->all != 1)
        return error_usage("a recording needs exactly one target: command, pids, cgroup or all");
    *target = has_command       ? TARGET_COMMAND
              : options->pids   ? TARGET_PIDS
              : options->cgroup ? TARGET_CGROUP
                                : TARGET_SYSTEM;
    return NULL;
}

static struct error *take_options(struct library_recording *recording,
                                  const struct weft_record_options *given)
{
    struct weft_record_options options = {0};
    TRY(TAKE_SIZED(&options, given, weft_record_options, user));
    if (options.frequency > FREQUENCY_MAX)
        return error_usage("the frequency is too high; the limit is %d", FREQUENCY_MAX);
    recording->has_memory = true;
    recording->settings = (struct settings){
        .command = (char *const *)keep_all(recording, options.command).items,
        .pids = keep_one(recording, options.pids),
        .cgroup = keep(recording, options.cgroup),
        .duration = MIN(options.duration, TIME_NEVER / 2),
        .only = keep_one(recording, options.only),
        .without = keep_one(recording, options.without),
        .buffer_size = options.buffer,
        .syscalls = keep_one(recording, options.syscalls),
        .data_bytes = options.data,
        .keeps_secrets = options.data,
        .frequency = options.frequency,
        .wait_threshold = options.wait_threshold,
        .stacks = keep_one(recording, options.stacks),
        .no_statedump = options.no_statedump,
        .counters = keep_one(recording, options.counters),
        .interval = options.interval,
        .default_interval = LIVE_COUNTER_INTERVAL,
        .app = keep_all(recording, options.app),
        .block = options.block,
        .tracepoints = keep_all(recording, options.events),
        .probes = keep_all(recording, options.probes),
        .vmlinux = keep(recording, options.vmlinux),
        .user = keep(recording, options.user),
        .keeps_limits = true,
    };
    TRY(choose_target(&options, &recording->settings.target));
    return recording->has_memory ? NULL : error_no_memory();
}

static struct error *record(const struct weft_record_options *options, struct weft_input **result)
{
    CLEANUP(api_input_destroy_scoped) struct weft_input *input = api_input_create();
    if (!input || !(input->recording = calloc(1, sizeof *input->recording)))
        return error_no_memory();
    struct library_recording *recording = input->recording;
    TRY(take_options(recording, options));
    struct recorder_options recorder = {
        .settings = &recording->settings,
        .listener = {input, api_input_warn},
        .is_embedded = true,
    };
    TRY(live_start(&recording->live, recorder, &input->input));
    *result = TAKE(input);
    return NULL;
}

struct weft_error *weft_input_record(const struct weft_record_options *options,
                                     struct weft_input **input)
{
    *input = NULL;
    return error_to_handle(record(options, input));
}

int weft_input_wait(struct weft_input *input, int milliseconds, int32_t *pid)
{
    struct command_state command = {0};
    if (input->recording && !input->recording->live.is_running)
        command = recorder_wait_for_command(
            input->recording->live.recorder,
            milliseconds < 0 ? TIME_NEVER : (uint64_t)milliseconds * MILLISECOND);
    if (pid)
        *pid = command.pid;
    return command.pid && !command.is_running ? command.status : -1;
}

void recording_stop(struct library_recording *recording)
{
    recorder_stop(recording->live.recorder);
}

struct error *recording_end(struct weft_input *input, struct error *error)
{
    if (input->input) {
        recording_stop(input->recording);
        input_hang_up(input->input);
    }
    return live_finish(&input->recording->live, error);
}

void recording_destroy(struct library_recording *recording)
{
    /* Collects a command that has ended. */
    if (recording->live.recorder)
        recorder_wait_for_command(recording->live.recorder, 0);
    live_deinit(&recording->live);
    arena_deinit(&recording->arena);
    free(recording);
}
