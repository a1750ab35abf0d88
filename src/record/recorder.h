/*
 * A recording from start to end. Unless it is embedded, it takes over this process's SIGINT,
 * SIGTERM, SIGHUP and SIGCHLD (and SIGUSR1 for a ring), so create it before any other thread.
 */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "record/sources/settings.h"

struct recorder;

struct recorder_progress {
    uint64_t elapsed;
    uint64_t events;
    uint64_t lost;
    uint64_t bytes;
    uint64_t uncounted_losses;
};

/* Called one at a time, on threads that drain the rings, so they must not block for long. */
struct recorder_listener {
    void *context;
    void (*warn)(void *context, const char *message);
    void (*progress)(void *context, const struct recorder_progress *progress); /* or NULL */
};

/* Says which events call for a snapshot of a ring: see analysis/triggers.h. */
struct recorder_triggers {
    void *context;
    const char *(*test)(void *context, const struct event *event, bool *is_crash);
    struct error *(*check)(void *context);
    const char *(*next_unmatched)(void *context, size_t *position);
    bool (*needs)(void *context, const struct event_type *type);
};

struct recorder_options {
    const struct settings *settings; /* must outlive the recorder */
    struct recorder_listener listener;
    const char *path; /* "-" is standard output; if NULL, the recorder takes `fd` */
    int fd;
    bool is_live;     /* someone is watching, so events are sent on without delay */
    bool is_embedded; /* leave the process's signals, limits and other children alone */
    struct recorder_triggers triggers; /* needed for a ring */
};

/* NULL when there is no memory. */
struct recorder *recorder_create(const struct recorder_options *options);
void recorder_destroy(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder, recorder_destroy)

/* If this fails, no file was touched and no command is running. */
struct error *recorder_start(struct recorder *recorder);

/*
 * Records until the targets end, the duration is over, a signal asks for it, or the output is
 * closed. Then leaves the kernel and closes the trace, whatever the result. Any thread may call it.
 */
struct error *recorder_run(struct recorder *recorder);

/* Makes recorder_run return soon, with a whole trace. Safe in any thread and in a signal handler.
 */
void recorder_stop(struct recorder *recorder);

/* The file that was written last, which with --rotate is not the one named. */
const char *recorder_last_file(const struct recorder *recorder, uint64_t *size);

struct recorder_progress recorder_progress(const struct recorder *recorder);

/* How many processes that already ran it began with. */
size_t recorder_process_count(const struct recorder *recorder);

/* The launched command, as far as is known. */
struct command_state {
    int32_t pid;
    bool is_running;
    int status;      /* as a shell gives it, unless it is running; 126 or 127 if it could not run */
    int stop_signal; /* the signal that asked the recording to end, or 0 */
};

/* Waits at most `patience`, which may be TIME_NEVER, and passes signals on meanwhile. */
struct command_state recorder_wait_for_command(struct recorder *recorder, uint64_t patience);

/* Whether recorder_start succeeded. */
bool recorder_has_started(const struct recorder *recorder);
