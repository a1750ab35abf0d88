#include "record/flight/flight.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/flight/history.h"
#include "record/flight/rotation.h"

#define SIZE_LEAST (64 << 10)
#define DEFAULT_AFTER_TRIGGER (500 * MILLISECOND)
#define DEFAULT_MAX_SNAPSHOTS 10
/* A state dump that filled half the ring would otherwise call for the next at once. */
#define RESTATE_PERIOD_LEAST (100 * MILLISECOND)

/* The reason for a snapshot, from the event until the writer's thread has saved it. */
struct occasion {
    uint64_t ts;
    uint64_t due; /* 0 if there is none */
    uint64_t written_before;
    bool is_crash;
    char reason[256];
};

struct snapshot {
    struct writer_task task;
    struct occasion occasion;
    uint64_t end;
    const char *path;
    struct error *error;
    _Atomic bool is_done;
};

struct freezing {
    struct writer_task task;
    struct history *history;
};

struct flight {
    struct session *session;
    const struct settings *settings;
    struct parts parts;
    struct rotation rotation;
    struct history history;
    struct recorder_triggers triggers;
    uint64_t after_trigger;
    uint64_t max_snapshots;

    struct freezing freezings[2]; /* the second is for the end, when the first may be under way */
    struct freezing passing;
    uint64_t requested_at; /* or 0 */
    struct occasion pending;
    struct snapshot saving; /* one at a time; it has a path while it is under way */
    uint64_t refused;       /* triggers that came after the last snapshot allowed */
    uint64_t next_check;
    uint64_t restated_mark;
    uint64_t next_restate;
};

static struct error *check_settings(const struct settings *settings)
{
    const char *of_ring = settings->triggers.count  ? "--trigger"
                          : settings->after_trigger ? "--after-trigger"
                          : settings->max_snapshots ? "--max-snapshots"
                                                    : NULL;
    if (settings->ring_size && settings->rotate_size)
        return error_usage("give only one of --ring and --rotate");
    if (of_ring && !settings->ring_size)
        return error_usage("%s is for snapshots of a ring\nadd, for example: --ring 64M", of_ring);
    if (settings->keep && !settings->rotate_size)
        return error_usage("--keep is for rotated files\nadd, for example: --rotate 100M");
    uint64_t size = settings->ring_size | settings->rotate_size;
    if (size && size < SIZE_LEAST)
        return error_usage("%s: %s is too small; the least is 64K",
                           settings->ring_size ? "--ring" : "--rotate", format_size(size).text);
    return NULL;
}

DEFINE_CLEANUP(struct flight, flight_destroy)

struct error *flight_create(const struct recorder_options *options, struct flight **result)
{
    const struct settings *settings = options->settings;
    TRY(check_settings(settings));
    if (!settings->ring_size && !settings->rotate_size)
        return NULL;
    CLEANUP(flight_destroy_scoped) struct flight *flight = calloc(1, sizeof *flight);
    if (!flight)
        return error_no_memory();
    flight->settings = settings;
    flight->after_trigger = settings->after_trigger ?: DEFAULT_AFTER_TRIGGER;
    flight->max_snapshots = settings->max_snapshots ?: DEFAULT_MAX_SNAPSHOTS;
    rotation_init(&flight->rotation, &flight->parts, settings->rotate_size, settings->keep);
    history_init(&flight->history, settings->ring_size);
    flight->triggers = options->triggers;
    TRY(parts_init(&flight->parts, options->path));
    *result = TAKE(flight);
    return NULL;
}

void flight_destroy(struct flight *flight)
{
    if (!flight)
        return;
    error_destroy(flight->saving.error);
    history_deinit(&flight->history);
    rotation_deinit(&flight->rotation);
    parts_deinit(&flight->parts);
    free(flight);
}

static void update_hold(struct flight *flight)
{
    flight->history.hold = flight->saving.path   ? flight->saving.occasion.ts
                           : flight->pending.due ? flight->pending.ts
                                                 : TIME_NEVER;
}

static void set_pending(struct flight *flight, uint64_t ts, uint64_t due)
{
    flight->pending = (struct occasion){ts, due, writer_size(flight->session->writer)};
    update_hold(flight);
}

/* Events that come while a snapshot is pending will be in that one. */
static void observe(void *context, const struct event *event)
{
    struct flight *flight = context;
    bool is_crash;
    const char *reason = flight->triggers.test(flight->triggers.context, event, &is_crash);
    if (LIKELY(!reason) || flight->pending.due)
        return;
    if (flight->parts.written.count >= flight->max_snapshots) {
        flight->refused++;
        return;
    }
    struct occasion *pending = &flight->pending;
    set_pending(flight, event->ts, event->ts + flight->after_trigger);
    pending->is_crash = is_crash;
    snprintf(pending->reason, sizeof pending->reason, "%s", reason);
}

static bool needs(void *context, const struct event_type *type)
{
    const struct flight *flight = context;
    return flight->triggers.needs(flight->triggers.context, type);
}

struct error *flight_create_writer(struct flight *flight, struct session *session,
                                   struct writer_options options)
{
    flight->session = session;
    flight->parts.header = options;
    options.keeper = &flight->rotation.keeper;
    if (flight->settings->ring_size) {
        options.keeper = &flight->history.keeper;
        session->observer = (struct event_observer){observe, needs, flight};
    }
    return writer_create(&options, &session->writer);
}

struct error *flight_start(struct flight *flight)
{
    if (flight->settings->rotate_size)
        return rotation_start(&flight->rotation);
    flight->next_check = clock_now() + SECOND;
    session_warn(flight->session, "keeping the latest %s of events; for a snapshot: kill -USR1 %d",
                 format_size(flight->settings->ring_size).text, getpid());
    return NULL;
}

void flight_request_snapshot(struct flight *flight)
{
    if (flight->settings->ring_size)
        flight->requested_at = clock_now();
}

/* Only once the events before the request are in, since a trigger may be among them. */
static void take_request(struct flight *flight)
{
    uint64_t latest = flight->session->latest;
    if (!flight->requested_at || latest < flight->requested_at)
        return;
    flight->requested_at = 0;
    spread_settle(flight->session);
    if (!flight->pending.due) {
        set_pending(flight, latest, latest);
        strcpy(flight->pending.reason, "SIGUSR1");
    }
    flight->pending.due = latest;
}

static void save(struct writer_task *task)
{
    struct flight *flight = CONTAINER_OF(task, struct flight, saving.task);
    struct snapshot *snapshot = &flight->saving;
    snapshot->error = history_save(&flight->history, &flight->parts, snapshot->path, snapshot->end,
                                   snapshot->occasion.reason);
    history_drop_passing(&flight->history);
    flight->history.is_frozen = false;
    snapshot->is_done = true;
}

static void freeze(struct writer_task *task)
{
    CONTAINER_OF(task, struct freezing, task)->history->is_frozen = true;
}

/* What is emitted from now until the ring is saved takes no room from the events. */
static void post_freezing(struct flight *flight, struct freezing *freezing)
{
    struct session *session = flight->session;
    spread_settle(session);
    *freezing = (struct freezing){{freeze}, &flight->history};
    writer_post(session->writer, session->latest, &freezing->task);
}

/* The ring may have lost its last list of binaries. */
static void restate_for_snapshot(struct flight *flight)
{
    SESSION_CALL_SOURCES(flight->session, restate, flight->session->latest);
}

static void begin_passing(struct writer_task *task)
{
    history_begin_passing(CONTAINER_OF(task, struct freezing, task)->history);
}

/* A later snapshot has these waits again, whole. They are no events for triggers or for counts. */
static void add_what_is_open(struct flight *flight)
{
    struct session *session = flight->session;
    flight->passing = (struct freezing){{begin_passing}, &flight->history};
    writer_post(session->writer, session->latest, &flight->passing.task);
    uint64_t events = session->events;
    __auto_type see = TAKE(session->observer.see);
    SESSION_CALL_SOURCES(session, snapshot, session->latest);
    session->observer.see = see;
    session->events = events;
}

static void begin_saving(struct flight *flight, uint64_t end)
{
    const char *path = parts_add(&flight->parts);
    if (!path) {
        session_fail(flight->session, error_no_memory());
        return;
    }
    flight->saving = (struct snapshot){{save}, flight->pending, end, path};
    flight->pending = (struct occasion){0};
    writer_post(flight->session->writer, end, &flight->saving.task);
}

/* A snapshot that cannot be written does not end the recording: there may be room for the next. */
static void conclude_saving(struct flight *flight)
{
    struct snapshot *snapshot = &flight->saving;
    if (!snapshot->is_done)
        return;
    if (snapshot->error) {
        session_warn(flight->session, "no snapshot for '%s': %.*s", snapshot->occasion.reason,
                     (int)strcspn(snapshot->error->message, "\n"), snapshot->error->message);
        parts_retract(&flight->parts);
    } else {
        bool is_last = flight->parts.written.count == flight->max_snapshots;
        session_warn(flight->session, "wrote %s: %s%s", snapshot->path, snapshot->occasion.reason,
                     is_last ? "\nthat is the last that --max-snapshots allows to triggers" : "");
        parts_trim(&flight->parts, flight->max_snapshots);
    }
    error_destroy(snapshot->error);
    *snapshot = (struct snapshot){0};
    update_hold(flight);
}

/* For every rotated file, and for the processes that will be gone when a snapshot is taken. */
static void restate_if_due(struct flight *flight, uint64_t now)
{
    struct session *session = flight->session;
    uint64_t ring = flight->settings->ring_size;
    uint64_t mark = ring ? writer_size(session->writer) / (ring / 2) : flight->rotation.count - 1;
    if (mark == flight->restated_mark || now < flight->next_restate)
        return;
    flight->restated_mark = mark;
    flight->next_restate = now + RESTATE_PERIOD_LEAST;
    SESSION_CALL_SOURCES(session, restate, session->latest);
}

static void check_triggers(struct flight *flight, uint64_t now)
{
    AUTO_ERROR struct error *error = flight->triggers.check(flight->triggers.context);
    if (error)
        session_warn(flight->session, "so far, %s", error->message);
    flight->next_check = error ? TIME_NEVER : now + SECOND;
}

void flight_poll(struct flight *flight, uint64_t now)
{
    struct session *session = flight->session;
    const struct occasion *pending = &flight->pending;
    restate_if_due(flight, now);
    take_request(flight);
    conclude_saving(flight);
    if (now >= flight->next_check)
        check_triggers(flight, now);
    if (!pending->due || flight->saving.path)
        return;
    /* What led up to the trigger matters most, so it keeps half of the ring. */
    uint64_t since = writer_size(session->writer) - pending->written_before;
    if (session->latest < pending->due && since < flight->settings->ring_size / 2)
        return;
    post_freezing(flight, &flight->freezings[0]);
    restate_for_snapshot(flight);
    add_what_is_open(flight);
    begin_saving(flight, session->latest);
}

static void tell_of_triggers(struct flight *flight)
{
    const char *pattern;
    for (size_t i = 0; (pattern = flight->triggers.next_unmatched(flight->triggers.context, &i));)
        session_warn(flight->session, "--trigger: no event of this recording was called '%s'",
                     pattern);
    if (flight->refused)
        session_warn(flight->session, "%s more triggers made no snapshot; see --max-snapshots",
                     format_count(flight->refused).text);
}

/* There will be no other chance, so a disk that is too full for the ring gets its latest part. */
static struct error *save_last(struct flight *flight, uint64_t end, const char *reason)
{
    struct history *history = &flight->history;
    const char *path = flight->parts.path;
    uint64_t whole = history->size;
    for (;;) {
        AUTO_ERROR struct error *error = history_save(history, &flight->parts, path, end, reason);
        if (!error)
            break;
        if (error->system_code != ENOSPC && error->system_code != EDQUOT &&
            error->system_code != EFBIG)
            return TAKE(error);
        if (!history_halve(history))
            return error_system(error->system_code, "cannot write any of the ring to %s", path);
    }
    if (history->size < whole)
        session_warn(flight->session, "%s had room for only the latest %s of the ring's %s", path,
                     format_size(history->size).text, format_size(whole).text);
    return NULL;
}

void flight_stop_dropping(struct flight *flight)
{
    if (flight->settings->ring_size)
        post_freezing(flight, &flight->freezings[1]);
}

struct error *flight_finish(struct flight *flight, uint64_t end)
{
    struct writer *writer = flight->session->writer;
    if (flight->settings->ring_size)
        restate_for_snapshot(flight);
    TRY(writer_finish(writer, end));
    if (flight->settings->rotate_size)
        return rotation_finish(&flight->rotation, end);
    conclude_saving(flight);
    take_request(flight);
    struct occasion last = flight->pending;
    /* A crash that ends the recording needs no file besides the last. */
    if (last.due && !last.is_crash) {
        begin_saving(flight, end);
        conclude_saving(flight);
    }
    tell_of_triggers(flight);
    TRY(save_last(flight, end, last.is_crash ? last.reason : "the end"));
    return flight->triggers.check(flight->triggers.context);
}

const char *flight_last_file(const struct flight *flight, uint64_t *size)
{
    size_t count = flight->settings->rotate_size ? flight->parts.written.count : 0;
    const char *path = count ? flight->parts.written.items[count - 1] : flight->parts.path;
    struct stat status;
    *size = stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    return path;
}
