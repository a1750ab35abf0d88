/* The source: counters of the CPUs, the traced processes and the machine, read at intervals. */
#include "base/clock.h"
#include "base/units.h"
#include "record/sources/counters/cores.h"
#include "record/sources/counters/hooks.h"

#define INTERVAL_DEFAULT (10 * MILLISECOND)
#define INTERVAL_LEAST MILLISECOND
#define INTERVAL_MOST (86400 * SECOND)
#define IDLE_BEFORE_REST (500 * MILLISECOND)

struct counters_source {
    struct session *session;
    struct pollers *pollers;
    struct series_table series;
    struct counter_hooks hooks;
    struct core_table cores; /* until it is emitted */
    uint64_t start;
    struct stream stream;
    struct reading_list readings;
    size_t delivered_count;
    bool may_rest;
    bool is_resting;
    uint64_t thread_events;
    uint64_t active_at; /* when that count last rose */
};

static uint64_t next_time(const struct counters_source *source)
{
    if (source->cores.cores.count)
        return source->start;
    return source->delivered_count < source->readings.count
               ? source->readings.items[source->delivered_count].ts
               : TIME_NEVER;
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    struct counters_source *source = CONTAINER_OF(stream, struct counters_source, stream);
    struct reading_list *readings = &source->readings;
    if (source->delivered_count) {
        readings->count -= source->delivered_count;
        memmove(readings->items, readings->items + source->delivered_count,
                readings->count * sizeof *readings->items);
        source->delivered_count = 0;
    }
    pollers_take_readings(source->pollers, readings);
    return next_time(source);
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    struct counters_source *source = CONTAINER_OF(stream, struct counters_source, stream);
    if (source->cores.cores.count) {
        core_table_emit(&source->cores, source->session, source->start);
        core_table_deinit(&source->cores);
    }
    while (next_time(source) <= MIN(until, TIME_NEVER - 1))
        series_add(&source->series, &source->readings.items[source->delivered_count++]);
    return next_time(source);
}

/* A hundred wake-ups a second are most of what it costs to watch a target that does nothing. */
static void rest_while_idle(struct counters_source *source, uint64_t now)
{
    uint64_t events = session_thread_events(source->session);
    if (events != source->thread_events || !source->active_at)
        source->active_at = now;
    source->thread_events = events;
    bool is_idle = now > source->active_at + IDLE_BEFORE_REST;
    if (is_idle != source->is_resting)
        pollers_rest(source->pollers, is_idle);
    source->is_resting = is_idle;
}

static void poll_pollers(void *state, uint64_t now)
{
    struct counters_source *source = state;
    if (source->may_rest)
        rest_while_idle(source, now);
    for (char *warning; (warning = pollers_take_warning(source->pollers)); free(warning))
        session_warn(source->session, "%s", warning);
}

static struct error *start(void *state)
{
    struct counters_source *source = state;
    source->start = clock_now();
    int32_t command = session_command_pid(source->session);
    if (command)
        pollers_tell(source->pollers, NEWS_LAUNCHED, command);
    TRY(pollers_start(source->pollers));
    poll_pollers(source, source->start);
    return session_add_stream(source->session, &source->stream);
}

static void process_changed(void *state, const struct process_change *change)
{
    struct counters_source *source = state;
    int32_t pid = change->task->pid;
    if (change->kind == PROCESS_EXITED) {
        series_end_process(&source->series, pid, change->ts);
        pollers_tell(source->pollers, NEWS_EXITED, pid);
        return;
    }
    bool is_command = pid == session_command_pid(source->session);
    bool is_attached = change->kind == PROCESS_ATTACHED;
    bool is_first_exec =
        change->kind == PROCESS_EXECED && !series_knows_process(&source->series, pid);
    if (!is_attached && !is_first_exec && change->kind != PROCESS_FORKED)
        return;
    series_begin_process(&source->series, change->task, change->ts,
                         is_command || change->kind == PROCESS_FORKED);
    pollers_tell(source->pollers, is_attached ? NEWS_ATTACHED : NEWS_STARTED, pid);
}

/* Context switches are still being counted, and must not seem to cease in the last period. */
static void stopping(void *state)
{
    pollers_ask_to_stop(((struct counters_source *)state)->pollers);
}

static void stop(void *state)
{
    pollers_stop(((struct counters_source *)state)->pollers);
}

static void destroy(void *state)
{
    struct counters_source *source = state;
    session_remove_stream(source->session, &source->stream);
    hooks_deinit(&source->hooks);
    series_table_deinit(&source->series);
    core_table_deinit(&source->cores);
    if (source->pollers)
        pollers_destroy(source->pollers);
    free(source->readings.items);
    free(source);
}
DEFINE_CLEANUP(struct counters_source, destroy)

/* One warning for each run of counters with the same reason. */
static void warn_of_missing(struct session *session, const struct counter_catalog *catalog)
{
    AUTO_BUFFER struct buffer names = {0};
    const char *reason = NULL;
    for (size_t i = 0; i <= catalog->counters.count; i++) {
        const struct counter *counter =
            i < catalog->counters.count ? catalog->counters.items[i] : NULL;
        if (counter && !(counter->is_named && counter->missing))
            continue;
        if (reason && (!counter || strcmp(reason, counter->missing) != 0)) {
            session_warn(session, "missing, so not recorded: %s\n%s", buffer_text(&names), reason);
            names.size = 0;
        }
        if (counter) {
            buffer_printf(&names, "%s%s", names.size ? ", " : "", counter->name);
            reason = counter->missing;
        }
    }
}

static struct error *note_missing(struct session *session, const struct counter_catalog *catalog)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < catalog->counters.count; i++) {
        const struct counter *counter = catalog->counters.items[i];
        if (counter->chosen && counter->missing)
            buffer_printf(&names, "%s%s", names.size ? "," : "", counter->name);
    }
    return names.size ? session_set_attribute(session, "missing_counters", buffer_text(&names))
                      : NULL;
}

static bool has_counter_by_cpu(const struct counter_catalog *catalog)
{
    enum target_kind target = catalog->circumstances.target;
    bool target_is_by_cpu = target == TARGET_SYSTEM || target == TARGET_CGROUP;
    for (size_t i = 0; i < catalog->counters.count; i++) {
        const struct counter *counter = catalog->counters.items[i];
        if (counter_is_wanted(counter) &&
            (counter->scope == SCOPE_CPU || (counter->scope == SCOPE_TARGET && target_is_by_cpu)))
            return true;
    }
    return false;
}

static struct error *create(struct session *session, void **state)
{
    const struct settings *settings = session_settings(session);
    uint64_t interval = settings->interval ?: settings->default_interval ?: INTERVAL_DEFAULT;
    if (interval < INTERVAL_LEAST || interval > INTERVAL_MOST)
        return error_usage("--interval: %s is not between 1ms and 24h",
                           format_duration(interval).text);
    bool is_thrifty = !settings->counters.count && !settings->interval;

    CLEANUP(catalog_destroy_scoped) struct counter_catalog *owned = NULL;
    TRY(catalog_create((struct counter_circumstances){settings->target,
                                                      session_cgroup_path(session),
                                                      session_has_kernel(session)},
                       &owned));
    TRY(catalog_choose(owned, &settings->counters));
    TRY(note_missing(session, owned));
    warn_of_missing(session, owned);

    CLEANUP(destroy_scoped) struct counters_source *source = malloc(sizeof *source);
    if (!source)
        return error_no_memory();
    *source = (struct counters_source){session, .stream = {refresh, deliver}};
    /* Only its switches show for certain that a target is idle. */
    source->may_rest = is_thrifty && settings->is_streamed && session_has_source(session, "sched");
    source->pollers = pollers_create(owned, interval, is_thrifty);
    if (!source->pollers)
        return error_no_memory();
    const struct counter_catalog *catalog = TAKE(owned);
    TRY(series_table_init(&source->series, session, catalog));
    TRY(hooks_init(&source->hooks, &source->series));
    if (has_counter_by_cpu(catalog))
        TRY(core_table_init(&source->cores));
    *state = TAKE(source);
    return NULL;
}

const struct source_class counters_source = {
    .name = "counters",
    .create = create,
    .start = start,
    .poll = poll_pollers,
    .process_changed = process_changed,
    .stopping = stopping,
    .stop = stop,
    .destroy = destroy,
};
