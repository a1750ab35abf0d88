#include <getopt.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/recording.h"

extern const struct command record_command;

#define ERASE_LINE "\r\033[K"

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
            format_size(progress->bytes).text, format_count(progress->lost).text);
}

static void show_summary(const char *path, struct recorder_progress progress)
{
    bool is_file = strcmp(path, "-") != 0;
    cli_message("recorded %s events in %s to %s (%s), %s lost", format_count(progress.events).text,
                format_duration(progress.elapsed).text, is_file ? path : "standard output",
                format_size(progress.bytes).text, format_count(progress.lost).text);
    if (progress.lost)
        cli_message(
            "weft info gives the reasons. For full rings, give a larger --buffer or --block,\n"
            "or record less with -s, --app or --without");
    if (is_file)
        cli_message("next: weft report %s  (or print, flame, info)", path);
}

static struct error *parse_options(int argc, char **argv, struct settings *settings,
                                   const char **path)
{
    for (int id; (id = cli_next_option(&record_command, argc, argv)) != OPTION_END;) {
        if (id == 'o')
            *path = optarg;
        else
            TRY(recording_apply_option(settings, id, optarg));
    }
    return recording_finish_options(settings, argc, argv);
}

static int run(int argc, char **argv)
{
    CLEANUP(recording_free_settings) struct settings settings = {0};
    struct progress_line line = {0};
    const char *terminal = getenv("TERM");
    bool can_redraw = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    struct recorder_options options = {
        .settings = &settings,
        .listener = {&line, show_warning, can_redraw ? show_progress : NULL},
        .path = "trace.weft",
    };
    struct error *error = parse_options(argc, argv, &settings, &options.path);
    if (error)
        return cli_finish(error);
    options.is_live = strcmp(options.path, "-") == 0;

    CLEANUP(recorder_destroy_scoped) struct recorder *recorder = recorder_create(&options);
    error = recorder ? recorder_start(recorder) : error_no_memory();
    if (!error) {
        error = recorder_run(recorder);
        erase_progress(&line);
        if (!error)
            show_summary(options.path, recorder_progress(recorder));
        else if (!options.is_live)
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
    .options = {options, recording_options},
    .examples = "# everything about one run\n"
                "weft record -- ./server --port 8080\n"
                "# ten seconds of a running process\n"
                "weft record -d 10s -p 1234\n"
                "# network calls only, with the first 64 bytes of each buffer\n"
                "weft record --only syscalls -s %net --data 64 -o net.weft -- ./client",
    .runs_command = true,
    .run = run,
};
