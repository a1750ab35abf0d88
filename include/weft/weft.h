/*
 * libweft: reads, records and writes traces. Link with `pkg-config --libs weft`.
 *
 * A function that can fail returns an error, which the caller owns, or NULL for success. The
 * library never exits, and prints only on request. An input, and all that comes from it, is for one
 * thread at a time. A struct that begins with `size` grows only at its end: zero what you do not
 * use. Text from a trace is untrusted: it need not be UTF-8, and may hold control characters.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_PUBLIC __attribute__((visibility("default")))

struct weft_error;
struct weft_input;
struct weft_event; /* valid, with all that it leads to, during its hook or until the next pull */
struct weft_frame;
struct weft_field;
struct weft_writer;
struct weft_type;

/* Errors */

/* The numbers are the exit statuses of the weft command. */
enum weft_error_kind {
    WEFT_ERROR_FAILED = 1,
    WEFT_ERROR_USAGE = 2,
    WEFT_ERROR_DAMAGED = 3 /* cut short or damaged; the hooks have had all that could be read */
};

/* For a hook or a plugin to return. Never NULL. */
WEFT_PUBLIC struct weft_error *weft_error_create(const char *format, ...)
    __attribute__((format(printf, 1, 2)));
WEFT_PUBLIC enum weft_error_kind weft_error_get_kind(const struct weft_error *error);
WEFT_PUBLIC const char *weft_error_message(const struct weft_error *error);

/* Accepts NULL. */
WEFT_PUBLIC void weft_error_destroy(struct weft_error *error);

/* Inputs */

/* Opens a file, a folder or a named pipe; "-" is standard input. On failure `input` is NULL. */
WEFT_PUBLIC struct weft_error *weft_input_open(const char *path, struct weft_input **input);

/* Reads a file from its present position, or a pipe or a socket. The caller still owns `fd`. */
WEFT_PUBLIC struct weft_error *weft_input_open_fd(int fd, struct weft_input **input);

/* Several traces as one timeline, aligned by their wall clocks; see weft_event_host. */
WEFT_PUBLIC struct weft_error *weft_input_open_merged(const char *const *paths, size_t count,
                                                      struct weft_input **input);

/* Each member is the option of `weft record` that has its name, and zero is its default. */
struct weft_record_options {
    size_t size; /* sizeof(struct weft_record_options) */

    /* Exactly one target. */
    const char *const *command; /* ends with NULL */
    const char *pids;           /* "12,34" */
    const char *cgroup;
    uint64_t all; /* not 0: every process but this one */

    uint64_t duration; /* like every time, in nanoseconds */
    const char *only;  /* "syscalls,sched" */
    const char *without;
    uint64_t buffer;
    const char *syscalls;
    uint64_t data;
    uint64_t frequency;
    uint64_t wait_threshold;
    const char *stacks;
    uint64_t no_statedump;
    const char *counters;
    uint64_t interval; /* unlike the command's, its default is 100 ms */
    uint64_t block;
    const char *const *app; /* these three end with NULL */
    const char *const *events;
    const char *const *probes;
    const char *vmlinux;
    const char *user;
};

/*
 * Starts a recording on threads of its own, which leave this process's signals, limits and other
 * children alone. What is not read in time is lost, and counted in "lost" events.
 */
WEFT_PUBLIC struct weft_error *weft_input_record(const struct weft_record_options *options,
                                                 struct weft_input **input);

/*
 * After a recording has ended: waits for its command, for ever if `milliseconds` is negative.
 * Returns its status as a shell gives it, or -1 if it still runs, there is none, or this program
 * has collected it. `pid` may be NULL.
 */
WEFT_PUBLIC int weft_input_wait(struct weft_input *input, int milliseconds, int32_t *pid);

/* Not from a hook. Accepts NULL. A recording ends, but its command runs on, as your child. */
WEFT_PUBLIC void weft_input_close(struct weft_input *input);

/* Before the run: only events with from <= time <= to, both on the trace's clock. */
WEFT_PUBLIC void weft_input_set_range(struct weft_input *input, uint64_t from, uint64_t to);

/* From now on, only events that match an expression such as "ret < 0"; NULL for all. */
WEFT_PUBLIC struct weft_error *weft_input_set_filter(struct weft_input *input,
                                                     const char *expression);

/* Gives the events that remain to the hooks, in time order. */
WEFT_PUBLIC struct weft_error *weft_input_run(struct weft_input *input);

/*
 * Pulls the next event; hooks see it first. Waits for a pipe or a recording for at most
 * `milliseconds`, or for ever if that is negative. Without an event, `event` is NULL: the time is
 * up, or else weft_input_has_ended.
 */
WEFT_PUBLIC struct weft_error *weft_input_next(struct weft_input *input, int milliseconds,
                                               const struct weft_event **event);
WEFT_PUBLIC bool weft_input_has_ended(const struct weft_input *input);

/* A descriptor for poll or epoll that is readable while weft_input_next has work. Do not close it.
 */
WEFT_PUBLIC struct weft_error *weft_input_descriptor(struct weft_input *input, int *fd);

/*
 * Goes to the first event at or after `time`; in a pipe or a recording, only forwards. Not from a
 * hook. Names and attributes that were read before end here. After the end, `init` is called anew.
 */
WEFT_PUBLIC struct weft_error *weft_input_seek(struct weft_input *input, uint64_t time);

/*
 * Ends the input for good, without an error. One from weft_input_record first gives what it has
 * recorded until now. Safe in a hook, in any thread and in a signal handler.
 */
WEFT_PUBLIC void weft_input_stop(struct weft_input *input);

/* What the weft command would have warned of so far, from 0; NULL past the last. */
WEFT_PUBLIC const char *weft_input_warning(struct weft_input *input, size_t index);

/* When the recording began, in nanoseconds on the trace's clock. */
WEFT_PUBLIC uint64_t weft_input_start(const struct weft_input *input);

/* A fact about the recording, as `weft info` lists them, or NULL. */
WEFT_PUBLIC const char *weft_input_attribute(const struct weft_input *input, const char *key);

/* Hooks */

/* Any function may be NULL. Name the members that you initialise, as in `.event = count`. */
struct weft_hooks {
    size_t size; /* sizeof(struct weft_hooks) */
    /* Once an input, before its first event. Anything but 0 is a failure, and nothing follows. */
    int (*init)(struct weft_input *input, void **state);
    /* Replaces the default display. 0 goes on, more ends the input, and less is a failure. */
    int (*event)(const struct weft_event *event, void *state);
    /* Once after `init`, however the input ends. */
    void (*finish)(void *state);

    /* An error from these ends the run. The input is about to wait: the time to flush output. */
    struct weft_error *(*idle)(void *state);
    /* A damaged stretch was skipped here, so state carried across events no longer holds. */
    struct weft_error *(*gap)(void *state);
    /* After the last event and before `finish`, unless the run has failed. */
    struct weft_error *(*end)(void *state);
    const char *pattern; /* a glob for the names of the events wanted; NULL for all */
    void *context;       /* the state, unless `init` sets another */
};

/*
 * Copies the hooks, in place of any others; NULL removes them. Once events have begun, the pattern
 * cannot change, and the new `init` and the old `finish` are not called.
 */
WEFT_PUBLIC struct weft_error *weft_input_set_hooks(struct weft_input *input,
                                                    const struct weft_hooks *hooks);

/* Set `size` first. The context that it gives is the present state. */
WEFT_PUBLIC void weft_input_get_hooks(const struct weft_input *input, struct weft_hooks *hooks);

/* For `init` or `event` to return: fails with this message. Returns -1. */
WEFT_PUBLIC int weft_input_fail(struct weft_input *input, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * Passes the event in hand on to the default display: the lines of `weft print`. Returns what a
 * hook should: 0, or -1 if they cannot be written.
 */
WEFT_PUBLIC int weft_input_display(struct weft_input *input, const struct weft_event *event);

enum weft_display {
    WEFT_DISPLAY_TEXT = 0,
    WEFT_DISPLAY_JSON = 1
};

/*
 * Before the first event: where the default display writes, instead of text on standard output.
 * From then on it shows every event, unless an `event` hook replaces it.
 */
WEFT_PUBLIC struct weft_error *weft_input_set_display(struct weft_input *input, FILE *stream,
                                                      enum weft_display form);

/* Events */

/* Unlike the rest of an event, its name stays valid until the input is closed or seeks. */
WEFT_PUBLIC const char *weft_event_name(const struct weft_event *event);

/* Nanoseconds on the trace's clock. */
WEFT_PUBLIC uint64_t weft_event_time(const struct weft_event *event);

/* The name of the machine it is from, if traces are merged; else NULL. */
WEFT_PUBLIC const char *weft_event_host(const struct weft_event *event);

/* -1 if it is not known. */
WEFT_PUBLIC int32_t weft_event_cpu(const struct weft_event *event);

/* -1, -1 and NULL for an event that belongs to no thread. */
WEFT_PUBLIC int32_t weft_event_pid(const struct weft_event *event);
WEFT_PUBLIC int32_t weft_event_tid(const struct weft_event *event);
WEFT_PUBLIC const char *weft_event_comm(const struct weft_event *event);

/* A fact about the event's type, such as a counter's "unit", or NULL. */
WEFT_PUBLIC const char *weft_event_attribute(const struct weft_event *event, const char *key);

/* What a descriptor that the event mentions stood for, without a terminator; or NULL. */
WEFT_PUBLIC const char *weft_event_file(const struct weft_event *event, int32_t fd, size_t *length);

/* Values */

/* A handle that is passed by value. Its members are private. */
struct weft_value {
    const void *opaque[2];
};

/* Later releases may add kinds. */
enum weft_kind {
    WEFT_KIND_NONE = -1, /* there is no such field or item */
    WEFT_KIND_UNSIGNED = 0,
    WEFT_KIND_SIGNED = 1,
    WEFT_KIND_BOOL = 2,
    WEFT_KIND_FLOAT = 3,
    WEFT_KIND_STRING = 4,
    WEFT_KIND_BYTES = 5,
    WEFT_KIND_ENUM = 6,
    WEFT_KIND_FLAGS = 7,
    WEFT_KIND_STRUCT = 8,
    WEFT_KIND_SEQUENCE = 9
};

/* From WEFT_STATE_ABSENT on there is no value. Later releases may add reasons for that. */
enum weft_state {
    WEFT_STATE_PRESENT = 0,
    WEFT_STATE_TRUNCATED = 1,  /* the start of a longer string, byte string or sequence */
    WEFT_STATE_ABSENT = 2,     /* does not apply to this event, or there is no such field */
    WEFT_STATE_NULL = 3,       /* the program passed a null pointer */
    WEFT_STATE_UNREADABLE = 4, /* the memory could not be read */
    WEFT_STATE_UNKNOWN = 5     /* it could not be worked out with certainty */
};

/* An event's field by name, and by position from 0. Where there is none, WEFT_KIND_NONE. */
WEFT_PUBLIC struct weft_value weft_event_field(const struct weft_event *event, const char *name);
WEFT_PUBLIC struct weft_value weft_event_field_at(const struct weft_event *event, size_t index);
WEFT_PUBLIC size_t weft_event_field_count(const struct weft_event *event);

/*
 * The faster way to a field: a handle that serves all the input's events, whatever their type, and
 * lasts until it is closed. NULL without memory, which reads as no such field.
 */
WEFT_PUBLIC struct weft_field *weft_input_field(struct weft_input *input, const char *name);
WEFT_PUBLIC struct weft_value weft_event_value(const struct weft_event *event,
                                               struct weft_field *field);

/* The name of its field or member; "" for WEFT_KIND_NONE. */
WEFT_PUBLIC const char *weft_value_name(struct weft_value value);
WEFT_PUBLIC enum weft_kind weft_value_kind(struct weft_value value);
WEFT_PUBLIC enum weft_state weft_value_state(struct weft_value value);

/*
 * Integers, bools, enums and flags as integers; floats as floats. Each is false, and leaves
 * `result` alone, if there is no value, or it is of another kind, or it does not fit.
 */
WEFT_PUBLIC bool weft_value_signed(struct weft_value value, int64_t *result);
WEFT_PUBLIC bool weft_value_unsigned(struct weft_value value, uint64_t *result);
WEFT_PUBLIC bool weft_value_float(struct weft_value value, double *result);

/* The contents of a string or byte string, without a terminator; or NULL. */
WEFT_PUBLIC const char *weft_value_bytes(struct weft_value value, size_t *length);

/* The name of an enum's value, or NULL. */
WEFT_PUBLIC const char *weft_value_label(struct weft_value value);

/* The members of a struct, or the elements of a sequence. Any other value has none. */
WEFT_PUBLIC size_t weft_value_count(struct weft_value value);
WEFT_PUBLIC struct weft_value weft_value_at(struct weft_value value, size_t index);
WEFT_PUBLIC struct weft_value weft_value_member(struct weft_value value, const char *name);

/* Stacks */

/* The frames of the event's stack, with the leaf at 0; NULL past the last. */
WEFT_PUBLIC const struct weft_frame *weft_event_frame(const struct weft_event *event, size_t index);

/* Whether it has a stack that reaches the root. */
WEFT_PUBLIC bool weft_event_stack_is_complete(const struct weft_event *event);

/* The binary's path, and the address in it, as `weft print --json` gives them. */
WEFT_PUBLIC const char *weft_frame_module(const struct weft_frame *frame);
WEFT_PUBLIC uint64_t weft_frame_address(const struct weft_frame *frame);

/* NULL, NULL and 0 where they are not known. */
WEFT_PUBLIC const char *weft_frame_function(const struct weft_frame *frame);
WEFT_PUBLIC const char *weft_frame_file(const struct weft_frame *frame);
WEFT_PUBLIC uint32_t weft_frame_line(const struct weft_frame *frame);

/* Writing */

/*
 * Creates a trace; "-" is standard output. It has the start and the attributes of `model`. If that
 * is NULL, it starts with its first event, and its times are this machine's CLOCK_MONOTONIC.
 */
WEFT_PUBLIC struct weft_error *weft_writer_open(const char *path, const struct weft_input *model,
                                                struct weft_writer **writer);

/* Adds the event in hand of an input that is not merged. All events must come in time order. */
WEFT_PUBLIC struct weft_error *weft_writer_copy(struct weft_writer *writer,
                                                const struct weft_input *input,
                                                const struct weft_event *event);

struct weft_field_definition {
    const char *name;
    enum weft_kind kind; /* from WEFT_KIND_UNSIGNED to WEFT_KIND_BYTES */
};

/* A type of event, which lasts as long as the writer. */
WEFT_PUBLIC struct weft_error *weft_writer_define(struct weft_writer *writer, const char *name,
                                                  const struct weft_field_definition *fields,
                                                  size_t count, const struct weft_type **type);

union weft_datum {
    uint64_t as_unsigned; /* also a bool */
    int64_t as_signed;
    double as_float;
    struct {
        const void *data; /* NULL is a null value */
        size_t length;
    } as_bytes; /* also a string */
};

struct weft_new_event {
    size_t size; /* sizeof(struct weft_new_event) */
    const struct weft_type *type;
    const union weft_datum *values; /* one for each field */
    uint64_t time;
    const char *comm; /* NULL for an event of no thread; 15 bytes are kept */
    int32_t pid;
    int32_t tid;
    int64_t cpu; /* -1 if it is not known */
};

WEFT_PUBLIC struct weft_error *weft_writer_add(struct weft_writer *writer,
                                               const struct weft_new_event *event);

/* Sends what was added on its way, for a reader that is waiting. */
WEFT_PUBLIC struct weft_error *weft_writer_flush(struct weft_writer *writer);

/* Completes the trace, and frees the writer whatever the result. Accepts NULL. */
WEFT_PUBLIC struct weft_error *weft_writer_close(struct weft_writer *writer);

/* Plugins */

/* A plugin for `weft print --plugin` and `weft trace --plugin` defines this. */
WEFT_PUBLIC extern const struct weft_hooks weft_plugin;

/* What each --plugin-arg gave, from 0; NULL past the last. */
WEFT_PUBLIC const char *weft_plugin_argument(const struct weft_input *input, size_t index);

#ifdef __cplusplus
}
#endif

#endif
