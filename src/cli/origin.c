#include "cli/origin.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "input/file.h"

#define PROGRESS_DELAY (SECOND / 2)
#define PROGRESS_PERIOD (SECOND / 10)

const struct cli_option input_options[] = {
    {'i', "input", "FILE", "a trace to read; the same as naming it last"},
    {0},
};

static const struct cli_option *find_recording_option(int id)
{
    const struct cli_option *option = recording_options;
    while (option->id && option->id != id)
        option++;
    return option->id ? option : NULL;
}

bool origin_has_option(const struct origin *origin, int id)
{
    return id == 'i' || (origin->may_record && find_recording_option(id));
}

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

struct error *origin_add_trace(struct origin *origin, const char *path)
{
    for (size_t i = 0; i < origin->traces.count; i++)
        if (strcmp(path, origin->traces.items[i].path) == 0)
            return error_usage("'%s' is given twice, so each event would count twice", path);
    return ARRAY_PUSH(&origin->traces, (struct origin_trace){path, -1}) ? NULL : error_no_memory();
}

struct error *origin_take_option(struct origin *origin, int id)
{
    if (id == 'i')
        return origin_add_trace(origin, optarg);
    if (!origin->recording_option && find_recording_option(id))
        origin->recording_option = find_recording_option(id)->name;
    return recording_apply_option(&origin->settings, id, optarg);
}

struct error *origin_take_operands(struct origin *origin, int argc, char **argv)
{
    bool has_command = origin->may_record && optind < argc && strcmp(argv[optind - 1], "--") == 0;
    while (!has_command && optind < argc)
        TRY(origin_add_trace(origin, argv[optind++]));
    if (!has_command && !origin->recording_option)
        return origin->traces.count ? NULL : origin_add_trace(origin, "trace.weft");
    if (!origin->traces.count)
        return recording_finish_options(&origin->settings, argc, argv);
    if (has_command)
        return error_usage("give a trace to read or a command to record, not both");
    return error_usage("--%s is for recording, but '%s' is taken as a trace to read\n"
                       "to record a command, put -- before it",
                       origin->recording_option, origin->traces.items[0].path);
}

static void show_warning(void *context, const char *message)
{
    (void)context;
    cli_message("%s", message);
}

static void show_progress(void *context, uint64_t done, uint64_t total)
{
    struct origin *origin = context;
    uint64_t now = clock_now();
    if (now < origin->progress_due)
        return;
    origin->progress_due = now + PROGRESS_PERIOD;
    if (total)
        cli_status("reading, %.0f%%", 100.0 * (double)MIN(done, total) / (double)total);
    else
        cli_status("reading, %s", format_size(done).text);
}

/*
 * Ctrl-C reaches a whole pipeline. The recorder then ends its trace, and a command that answers at
 * the end should live to do so. A second one, or one that is not the terminal's, acts as usual.
 */
static void bear_interrupt(int number, siginfo_t *details, void *context)
{
    static const char note[] = "\nweft: reading to the end of the stream; Ctrl-C again to quit\n";
    (void)context;
    int saved = errno;
    if (details->si_code == SI_KERNEL)
        write_all(STDERR_FILENO, note, sizeof note - 1);
    else
        raise(number);
    errno = saved;
}

static void begin_patience(void)
{
    struct sigaction before;
    struct sigaction patient = {.sa_sigaction = bear_interrupt,
                                .sa_flags = SA_SIGINFO | SA_RESETHAND | SA_RESTART};
    if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(SIGINT, &patient, NULL);
}

static struct error *end_patience(void *context)
{
    (void)context;
    struct sigaction present;
    if (sigaction(SIGINT, NULL, &present) == 0 && present.sa_sigaction == bear_interrupt)
        signal(SIGINT, SIG_DFL);
    return NULL;
}

static struct error *keep_if_fleeting(struct origin_trace *trace, const char *name)
{
    struct stat status;
    if (!is_standard_input(trace->path) &&
        (stat(trace->path, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return NULL;
    struct input_file file = {.name = name};
    TRY(input_open_path(trace->path, &file.fd));
    struct error *error = input_file_examine(&file);
    if (!error && file.is_pipe) {
        begin_patience();
        error = input_file_spool(&file);
        end_patience(NULL);
    }
    trace->kept_fd = file.fd;
    return error;
}

static struct error *open_trace(void *context, size_t index, struct input **input)
{
    const struct origin *origin = context;
    struct origin_trace *trace = &origin->traces.items[index];
    const char *name = input_name_of(trace->path);
    if (origin->reads_again && !origin->was_opened)
        TRY(keep_if_fleeting(trace, name));
    if (trace->kept_fd < 0)
        return input_open(trace->path, input);
    int fd = fcntl(trace->kept_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return fd < 0 ? error_system(errno, "cannot open %s", name) : input_open_fd(fd, name, input);
}

struct error *origin_open(struct origin *origin, struct input **input)
{
    origin->owes_explanation = origin->settings.explain;
    if (origin->owes_explanation)
        return input_stop_error();
    if (origin_is_live(origin)) {
        struct recorder_options options = {&origin->settings, origin->listener};
        if (!options.listener.warn)
            options.listener.warn = show_warning;
        TRY(live_start(&origin->live, options, input));
        /* A command that has a listener of its own has the screen too. */
        if (!origin->listener.warn)
            recording_announce(origin->live.recorder, &origin->settings);
        return NULL;
    }
    size_t count = origin->traces.count;
    TRY(count == 1 ? open_trace(origin, 0, input)
                   : input_open_merged(open_trace, origin, count, input));
    origin->progress_due = clock_now() + PROGRESS_DELAY;
    input_set_listener(*input, (struct input_listener){
                                   .context = origin,
                                   .warn = origin->was_opened ? NULL : show_warning,
                                   .progress = origin->shows_progress ? show_progress : NULL,
                               });
    origin->was_opened = true;
    if (!(origin->shows_progress || origin->bears_interrupt) || input_summary(*input)->can_rewind)
        return NULL;
    begin_patience();
    return input_add_hooks(*input, &(struct hooks){.end = end_patience});
}

const char *origin_name(struct origin *origin)
{
    origin->name.size = 0;
    for (size_t i = 0; i < origin->traces.count; i++)
        buffer_printf(&origin->name, "%s%s", i ? ", " : "",
                      input_name_of(origin->traces.items[i].path));
    return origin->traces.count ? buffer_text(&origin->name) : "the recording";
}

void origin_put_short_names(const struct origin *origin, struct buffer *out)
{
    for (size_t i = 0; i < origin->traces.count; i++) {
        const char *name = input_name_of(origin->traces.items[i].path);
        buffer_printf(out, "%s%s", i ? ", " : "", *basename(name) ? basename(name) : name);
    }
}

bool origin_holds(const struct origin *origin, const char *path)
{
    struct stat output, trace;
    if (stat(path, &output) != 0 || !S_ISREG(output.st_mode))
        return false;
    for (size_t i = 0; i < origin->traces.count; i++) {
        const char *other = origin->traces.items[i].path;
        if ((is_standard_input(other) ? fstat(STDIN_FILENO, &trace) : stat(other, &trace)) == 0 &&
            trace.st_dev == output.st_dev && trace.st_ino == output.st_ino)
            return true;
    }
    return false;
}

int origin_conclude(struct origin *origin, struct error *error)
{
    struct recorder *recorder = origin->live.recorder;
    bool was_recording = origin->live.is_running;
    error = live_finish(&origin->live, error);
    uint64_t lost = was_recording ? recorder_progress(recorder).lost : 0;
    if (lost && !(error && error->system_code == EPIPE))
        cli_message("%s events were lost; to lose none, narrow -s, give a larger --buffer, or use "
                    "weft record",
                    format_count(lost).text);
    if (origin->owes_explanation)
        error_destroy(error);
    int status = origin->owes_explanation ? recording_explain(&origin->settings)
                                          : recording_conclude(recorder, &origin->settings, error);
    origin_deinit(origin);
    return status;
}

void origin_deinit(struct origin *origin)
{
    cli_clear_status();
    live_deinit(&origin->live);
    for (size_t i = 0; i < origin->traces.count; i++)
        close_scoped(&origin->traces.items[i].kept_fd);
    free(origin->traces.items);
    buffer_deinit(&origin->name);
    recording_free_settings(&origin->settings);
    *origin = (struct origin){0};
}
