#include <getopt.h>
#include <poll.h>
#include <string.h>

#include "analysis/triggers.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/recording.h"
#include "model/losses.h"

extern const struct command record_command;

#define ERASE_LINE "\r\033[K"

enum {
    OPTION_RING = OPTION_OF_COMMAND,
    OPTION_TRIGGER,
    OPTION_AFTER_TRIGGER,
    OPTION_MAX_SNAPSHOTS,
    OPTION_ROTATE,
    OPTION_KEEP,
};

#define FILE_COUNT_MAX 1000000

static const struct cli_option flight_options[] = {
    {OPTION_RING, "ring", "SIZE",
     "keep only the latest SIZE of trace, in memory, and save\nit on SIGUSR1, a crash, a trigger, "
     "and at the end"},
    {OPTION_TRIGGER, "trigger", "EVENT", "save the ring on 'EVENT [if FILTER]'"},
    {OPTION_AFTER_TRIGGER, "after-trigger", "TIME",
     "what to record after it first (default 500ms)"},
    {OPTION_MAX_SNAPSHOTS, "max-snapshots", "N", "how many to save before the end (default 10)"},
    {OPTION_ROTATE, "rotate", "SIZE", "write numbered files of at most this size"},
    {OPTION_KEEP, "keep", "N", "delete all but the latest N of those"},
    {0},
};

struct progress_line {
    bool is_shown;
};

static void erase_progress(struct progress_line *line)
{
    if (line->is_shown)
        fputs(ERASE_LINE, stderr);
    line->is_shown = false;
}

static void show_warning(void *context, const char *message)
{
    erase_progress(context);
    cli_message("%s", message);
}

static struct short_text format_lost(const struct recorder_progress *progress)
{
    return format_losses((struct losses){progress->lost, progress->uncounted_losses}, "0");
}

static void show_progress(void *context, const struct recorder_progress *progress)
{
    /* A short run needs none, a background job must not write, and a stopped terminal blocks. */
    struct pollfd terminal = {STDERR_FILENO, POLLOUT};
    if (progress->elapsed < SECOND / 3 || tcgetpgrp(STDERR_FILENO) != getpgrp() ||
        poll(&terminal, 1, 0) != 1)
        return;
    ((struct progress_line *)context)->is_shown = true;
    /* The cursor is left at the start, so that the command's own output overwrites the line. */
    fprintf(stderr, ERASE_LINE "weft: %.1f s, %s events, %s, %s lost\r",
            (double)progress->elapsed / SECOND, format_count(progress->events).text,
            format_size(progress->bytes).text, format_lost(progress).text);
}

static void show_summary(const struct recorder *recorder, const struct settings *settings)
{
    struct recorder_progress progress = recorder_progress(recorder);
    const char *path = recorder_last_file(recorder, &progress.bytes);
    bool is_file = strcmp(path, "-") != 0;
    cli_message("recorded %s events in %s%s %s (%s), %s lost", format_count(progress.events).text,
                format_duration(progress.elapsed).text,
                settings->ring_size || settings->rotate_size ? ", the latest to" : " to",
                is_file ? path : "standard output", format_size(progress.bytes).text,
                format_lost(&progress).text);
    if (progress.lost)
        cli_message(
            "weft info gives the reasons. For full rings, give a larger --buffer or --block,\n"
            "or record less with -s, --app or --without");
    if (is_file)
        cli_message("next: weft report %s  (or why, view, flame, print)", path);
}

static struct error *apply_flight_option(struct settings *settings, int id, const char *argument)
{
    if (id == OPTION_TRIGGER)
        return ARRAY_PUSH(&settings->triggers, argument) ? NULL : error_no_memory();
    if (id == OPTION_MAX_SNAPSHOTS || id == OPTION_KEEP)
        return parse_count(argument, 1, FILE_COUNT_MAX,
                           id == OPTION_KEEP ? &settings->keep : &settings->max_snapshots);
    uint64_t *value = id == OPTION_RING     ? &settings->ring_size
                      : id == OPTION_ROTATE ? &settings->rotate_size
                                            : &settings->after_trigger;
    TRY(id == OPTION_AFTER_TRIGGER ? parse_duration(argument, value) : parse_size(argument, value));
    if (!*value && id != OPTION_AFTER_TRIGGER)
        return error_usage("0 is too small; the least is 64K");
    /* Zero would ask for the default. */
    *value = MAX(*value, 1U);
    return NULL;
}

static struct error *parse_options(int argc, char **argv, struct settings *settings,
                                   const char **path)
{
    for (int id; (id = cli_next_option(&record_command, argc, argv)) != OPTION_END;) {
        struct error *error = NULL;
        if (id == 'o')
            *path = optarg;
        else if (id < OPTION_RING || id > OPTION_KEEP)
            TRY(recording_apply_option(settings, id, optarg));
        else if ((error = apply_flight_option(settings, id, optarg)))
            return error_wrap(error, "--%s", flight_options[id - OPTION_RING].name);
    }
    return recording_finish_options(settings, argc, argv);
}

static const char *test_triggers(void *triggers, const struct event *event, bool *is_crash)
{
    return triggers_test(triggers, event, is_crash);
}

static struct error *check_triggers(void *triggers)
{
    return triggers_check(triggers);
}

static const char *next_unmatched_trigger(void *triggers, size_t *position)
{
    return triggers_next_unmatched(triggers, position);
}

static bool triggers_need_type(void *triggers, const struct event_type *type)
{
    return triggers_need(triggers, type);
}

static int run(int argc, char **argv)
{
    CLEANUP(recording_free_settings) struct settings settings = {0};
    CLEANUP(triggers_deinit) struct triggers triggers = {0};
    struct progress_line line = {0};
    const char *terminal = getenv("TERM");
    bool can_redraw = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    struct recorder_options options = {
        .settings = &settings,
        .listener = {&line, show_warning, can_redraw ? show_progress : NULL},
        .path = "trace.weft",
        .triggers = {&triggers, test_triggers, check_triggers, next_unmatched_trigger,
                     triggers_need_type},
    };
    struct error *error = parse_options(argc, argv, &settings, &options.path);
    if (!error)
        error = triggers_init(&triggers, settings.triggers.items, settings.triggers.count);
    if (error)
        return cli_finish(error);
    if (settings.explain)
        return recording_explain(&settings);
    settings.is_streamed = options.is_live = strcmp(options.path, "-") == 0;

    CLEANUP(recorder_destroy_scoped) struct recorder *recorder = recorder_create(&options);
    error = recorder ? recorder_start(recorder) : error_no_memory();
    if (!error) {
        recording_announce(recorder, &settings);
        error = recorder_run(recorder);
        erase_progress(&line);
        if (!error)
            show_summary(recorder, &settings);
        else if (!options.is_live && error->kind != ERROR_USAGE)
            error = error_hint(error, "recording has stopped; what was written is readable");
    }
    return recording_conclude(recorder, &settings, error);
}

static const struct cli_option options[] = {
    {'o', "output", "FILE", "where to write; - for a pipe (default trace.weft)"},
    {0},
};

const struct command record_command = {
    .name = "record",
    .summary = "record a program, and the kernel under it, into a file",
    .usage = "[OPTIONS] " TARGET_USAGE,
    .description =
        "Records system calls, scheduling, stacks, waits, counters and the program's own\n"
        "events, on one clock, until the target and its descendants end or you press\n"
        "Ctrl-C. With a command, the exit status is the command's.",
    .options = {options, recording_options, flight_options},
    .examples = "# everything about one run\n"
                "weft record -- ./server --port 8080\n"
                "# ten seconds of a running process\n"
                "weft record -d 10s -p 1234\n"
                "# network calls only, with the first 64 bytes of each buffer\n"
                "weft record --only syscalls -s %net --data 64 -o net.weft -- ./client\n"
                "# for days, saving only what surrounds a slow checkout\n"
                "weft record --ring 64M --trigger 'shop:checkout if dur > 50ms' -p 1234",
    .runs_command = true,
    .run = run,
};
