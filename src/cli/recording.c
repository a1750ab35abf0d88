#include "cli/recording.h"

#include <errno.h>
#include <getopt.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "model/light.h"
#include "record/launch.h"
#include "record/sources/probes/explain.h"

#define STRACE_SELECTION "trace="

enum {
    STATUS_OWN_FAILURE = 125,
};

enum {
    OPTION_CGROUP = OPTION_LONG_ONLY,
    OPTION_TREE,
    OPTION_ONLY,
    OPTION_WITHOUT,
    OPTION_BUFFER,
    OPTION_DATA,
    OPTION_WAIT_THRESHOLD,
    OPTION_STACKS,
    OPTION_NO_STATEDUMP,
    OPTION_COUNTERS,
    OPTION_INTERVAL,
    OPTION_APP,
    OPTION_LTTNG,
    OPTION_STREAMLINE,
    OPTION_BLOCK,
    OPTION_PROBE,
    OPTION_BPF,
    OPTION_EXPLAIN,
    OPTION_VMLINUX,
    OPTION_TLS,
    OPTION_GOROUTINES,
    OPTION_USER,
    OPTION_LIGHT,
    OPTION_SLOW,
};

const struct cli_option recording_options[] = {
    {'p', "pid", "PIDS", "running processes, and the children they start"},
    {OPTION_TREE, "tree", NULL, "with -p, also the descendants that they have already"},
    {OPTION_CGROUP, "cgroup", "PATH", "every process in this cgroup (v2) or below it"},
    {'a', "all", NULL, "every process but weft itself"},
    {'f', "follow-forks", NULL, "as in strace; children are always followed"},
    {'d', "duration", "TIME", "stop recording after this long, such as 10s"},
    {OPTION_LIGHT, "light", NULL,
     "cheap enough to leave on: no system calls, and quick\nrequests are only counted"},
    {OPTION_SLOW, "slow", "TIME", "with --light, the shortest request to keep (default 20ms)"},
    {OPTION_ONLY, "only", "SOURCES",
     "record just these: syscalls, sched, samples, waits,\ncounters, app, requests; or none"},
    {OPTION_WITHOUT, "without", "SOURCES", "leave these out"},
    {'s', "syscalls", "LIST",
     "which system calls: names, groups such as %file and\n%net, or all but those after a !"},
    {OPTION_DATA, "data", "BYTES", "keep this much of each buffer, and secrets in command lines"},
    {'F', "frequency", "HZ", "samples a second on each CPU (default 999)"},
    {OPTION_WAIT_THRESHOLD, "wait-threshold", "TIME", "the shortest wait to record (default 1ms)"},
    {OPTION_STACKS, "stacks", "NAMES",
     "add a stack to these events: names or globs, system\ncalls' names, or syscalls for them all"},
    {'g', "call-graph", NULL, "add a stack to the events that -e, --probe and -s ask for"},
    {OPTION_NO_STATEDUMP, "no-statedump", NULL, "leave out the events that list loaded binaries"},
    {OPTION_COUNTERS, "counters", "LIST", "which counters; see: weft list counters"},
    {OPTION_INTERVAL, "interval", "TIME", "how often to read counters (default 10ms)"},
    {OPTION_TLS, "tls", NULL, "name encrypted requests too, by probing OpenSSL"},
    {OPTION_GOROUTINES, "goroutines", NULL,
     "record the waits of goroutines, by probing Go's runtime"},
    {OPTION_APP, "app", "SELECTION", "which of the program's own events, such as 'shop:*'"},
    {OPTION_LTTNG, "lttng", "GLOB", "add the command's LTTng-UST events, such as 'shop:*'"},
    {OPTION_STREAMLINE, "streamline", NULL,
     "add annotations that were written for Arm's Streamline"},
    {OPTION_BLOCK, "block", NULL, "make the program's own events wait for room, rather\nthan drop"},
    {'e', "event", "TRACEPOINT",
     "add kernel tracepoints, such as 'block:*' or\n'kmem:kmalloc if bytes_req > 4096'; trace=LIST "
     "is -s"},
    {OPTION_PROBE, "probe", "SPEC", "add a probe: 'BINARY:PLACE [EXPRESSION...] [if FILTER]'"},
    {OPTION_BPF, "bpf", "OBJECT",
     "call this BPF object's functions at their probes, and\nrecord its maps"},
    {OPTION_EXPLAIN, "explain", NULL, "show where each --probe goes and its BPF; record nothing"},
    {OPTION_VMLINUX, "vmlinux", "FILE", "the kernel with its DWARF, to probe its lines and locals"},
    {OPTION_USER, "user", "USER", "run the command as this user"},
    {OPTION_BUFFER, "buffer", "SIZE", "the size of each ring, such as 64M"},
    {0},
};

static struct error *append(struct text_list *list, const char *text)
{
    return ARRAY_PUSH(list, text) ? NULL : error_no_memory();
}

static struct error *set_target(struct settings *settings, enum target_kind target)
{
    if (settings->target != TARGET_NONE && (settings->target != target || target != TARGET_PIDS))
        return error_usage("give only one of a command, -p, --cgroup and -a");
    settings->target = target;
    return NULL;
}

/* Zero would ask for the default. */
static struct error *parse_positive(struct error *(*parse)(const char *, uint64_t *),
                                    const char *text, uint64_t *value)
{
    TRY(parse(text, value));
    return *value ? NULL : error_usage("it must be more than 0");
}

static struct error *apply(struct settings *settings, int id, const char *argument)
{
    switch (id) {
    case 'p':
        if (*argument == '-')
            return error_usage(
                "'%s' is no process id\nif pidof or pgrep was to give one, it found none",
                argument);
        TRY(set_target(settings, TARGET_PIDS));
        return append(&settings->pids, argument);
    case OPTION_GOROUTINES:
        settings->goroutines = true;
        return NULL;
    case OPTION_TLS:
        settings->tls = true;
        return NULL;
    case OPTION_LIGHT:
        settings->light = true;
        return NULL;
    case OPTION_SLOW:
        return parse_positive(parse_duration, argument, &settings->slow);
    case OPTION_TREE:
        settings->tree = true;
        return NULL;
    case OPTION_CGROUP:
        settings->cgroup = argument;
        return set_target(settings, TARGET_CGROUP);
    case 'a':
        return set_target(settings, TARGET_SYSTEM);
    case 'd':
        return parse_positive(parse_duration, argument, &settings->duration);
    case OPTION_ONLY:
        return append(&settings->only, argument);
    case OPTION_WITHOUT:
        return append(&settings->without, argument);
    case 's':
        return append(&settings->syscalls, argument);
    case OPTION_DATA:
        TRY(parse_size(argument, &settings->data_bytes));
        settings->keeps_secrets = settings->data_bytes;
        return NULL;
    case 'F':
        return parse_count(argument, 1, 1000000, &settings->frequency);
    case OPTION_WAIT_THRESHOLD:
        TRY(parse_duration(argument, &settings->wait_threshold));
        settings->wait_threshold = MAX(settings->wait_threshold, 1U);
        return NULL;
    case OPTION_STACKS:
        return append(&settings->stacks, argument);
    case OPTION_NO_STATEDUMP:
        settings->no_statedump = true;
        return NULL;
    case OPTION_COUNTERS:
        return append(&settings->counters, argument);
    case OPTION_INTERVAL:
        return parse_positive(parse_duration, argument, &settings->interval);
    case OPTION_APP:
        return append(&settings->app, argument);
    case OPTION_LTTNG:
        return append(&settings->lttng, argument);
    case OPTION_STREAMLINE:
        settings->streamline = true;
        return NULL;
    case OPTION_BLOCK:
        settings->block = true;
        return NULL;
    case 'f':
        return NULL;
    case 'g':
        settings->call_graphs = true;
        return NULL;
    case 'e':
        if (strncmp(argument, STRACE_SELECTION, strlen(STRACE_SELECTION)) == 0)
            return append(&settings->syscalls, argument + strlen(STRACE_SELECTION));
        return append(&settings->tracepoints, argument);
    case OPTION_PROBE:
        return append(&settings->probes, argument);
    case OPTION_BPF:
        return append(&settings->bpf_objects, argument);
    case OPTION_EXPLAIN:
        settings->explain = true;
        return NULL;
    case OPTION_VMLINUX:
        settings->vmlinux = argument;
        return NULL;
    case OPTION_USER:
        settings->user = argument;
        return NULL;
    default:
        return parse_positive(parse_size, argument, &settings->buffer_size);
    }
}

struct error *recording_apply_option(struct settings *settings, int id, const char *argument)
{
    struct error *error = apply(settings, id, argument);
    for (const struct cli_option *option = recording_options; error && option->id; option++)
        if (option->id == id)
            return id < OPTION_LONG_ONLY ? error_wrap(error, "-%c", id)
                                         : error_wrap(error, "--%s", option->name);
    return error;
}

/* Samples and waits always have stacks, so with nothing else -g has nothing to add. */
static struct error *add_call_graphs(struct settings *settings)
{
    bool has_own_events =
        settings->tracepoints.count || settings->probes.count || settings->bpf_objects.count;
    if (has_own_events)
        TRY(append(&settings->stacks, "*:*"));
    bool has_calls_by_default =
        settings->default_source && !settings->only.count && !has_own_events;
    return settings->syscalls.count || has_calls_by_default ? append(&settings->stacks, "syscalls")
                                                            : NULL;
}

/* A program's own events come at any rate, so a light recording has them only if it is asked. */
static struct error *make_light(struct settings *settings)
{
    if (settings->syscalls.count || settings->data_bytes || settings->default_source)
        return error_usage("--light records no system calls, so it goes without -s, --data and "
                           "weft trace");
    settings->default_interval = settings->default_interval ?: LIGHT_PERIOD_DEFAULT;
    if (settings->only.count)
        return NULL;
    return append(&settings->without,
                  settings->app.count || settings->block ? "syscalls" : "syscalls,app");
}

struct error *recording_finish_options(struct settings *settings, int argc, char **argv)
{
    if (settings->light)
        TRY(make_light(settings));
    else if (settings->slow)
        return error_usage("--slow is for --light; any other recording keeps every request");
    if (settings->call_graphs)
        TRY(add_call_graphs(settings));
    if (optind < argc) {
        settings->command = argv + optind;
        struct error *error = set_target(settings, TARGET_COMMAND);
        return error ? error_hint(error, "to record for a set time, use -d, as in: -d 10s") : NULL;
    }
    if (settings->target == TARGET_NONE && !settings->explain)
        return error_usage("nothing to record\n"
                           "give a command after --, or -p PID, --cgroup PATH or -a");
    return NULL;
}

void recording_announce(const struct recorder *recorder, const struct settings *settings)
{
    if (settings->target == TARGET_COMMAND || !isatty(STDERR_FILENO))
        return;
    size_t count = recorder_process_count(recorder);
    const char *noun = count == 1 ? "process" : "processes";
    if (settings->duration)
        cli_message("recording %zu %s for %s", count, noun,
                    format_duration(settings->duration).text);
    else
        cli_message("recording %zu %s; press Ctrl-C to stop", count, noun);
}

int recording_explain(const struct settings *settings)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error *error = probes_explain(settings, &text);
    if (!error)
        error = text.failed ? error_no_memory() : cli_write(text.data, text.size);
    return cli_finish(error);
}

void recording_free_settings(struct settings *settings)
{
    const struct text_list *lists[] = {
        &settings->pids,   &settings->only,     &settings->without,     &settings->syscalls,
        &settings->stacks, &settings->counters, &settings->app,         &settings->tracepoints,
        &settings->probes, &settings->triggers, &settings->bpf_objects, &settings->lttng,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]->items);
}

/* Weft never ends a command of its own accord. It stays with it, unless it was told to go. */
static struct command_state wait_for_command(struct recorder *recorder, const char *name,
                                             bool output_closed)
{
    struct command_state command = recorder_wait_for_command(recorder, 0);
    if (command.is_running && !command.stop_signal && !output_closed)
        cli_message("waiting for '%s' to end; it is no longer recorded", name);
    if (command.is_running && !command.stop_signal)
        command = recorder_wait_for_command(recorder, output_closed ? 2 * SECOND : TIME_NEVER);
    if (command.is_running)
        cli_message("'%s' still runs, as process %d", name, command.pid);
    return command;
}

int recording_conclude(struct recorder *recorder, const struct settings *settings,
                       struct error *error)
{
    bool output_closed = error && error->system_code == EPIPE;
    int status = cli_finish(error);
    if (settings->target != TARGET_COMMAND || (!recorder && status == ERROR_USAGE))
        return status;
    if (!recorder)
        return STATUS_OWN_FAILURE;

    struct command_state command = wait_for_command(recorder, settings->command[0], output_closed);
    if (status == ERROR_USAGE)
        return status;
    if (status)
        return !recorder_has_started(recorder) && command.status ? command.status
                                                                 : STATUS_OWN_FAILURE;
    if (command.is_running)
        return command.stop_signal ? STATUS_SIGNAL_BASE + command.stop_signal : 0;
    return command.status;
}
