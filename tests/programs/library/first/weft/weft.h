/*
 * libweft: reads traces and gives their events to hooks. Link with `pkg-config --libs weft`.
 *
 * A function that can fail returns an error, which the caller owns, or NULL for success. The
 * library never prints or exits. An input, and all that comes from it, is for one thread at a time.
 * Text from a trace is untrusted: it need not be UTF-8, and may hold control characters.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_PUBLIC __attribute__((visibility("default")))

struct weft_error;
struct weft_input;
struct weft_event; /* valid, with all that it leads to, only during the hook that was given it */
struct weft_frame;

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

/* Zero the members that you do not use. Later releases add members only at the end. */
struct weft_hooks {
    size_t size;         /* sizeof(struct weft_hooks) */
    const char *pattern; /* a glob for the names of the events wanted; NULL for all */
    void *context;
    /* An error from any hook ends the run, and weft_input_run returns it. */
    struct weft_error *(*event)(void *context, const struct weft_event *event);
    /* The input is about to wait for more data: the time to flush output. */
    struct weft_error *(*idle)(void *context);
    /* A damaged stretch was skipped here, so state carried across events no longer holds. */
    struct weft_error *(*gap)(void *context);
    /* After the last event, also of an input that was cut short. */
    struct weft_error *(*end)(void *context);
};

/* Opens a file or a named pipe; "-" is standard input. */
WEFT_PUBLIC struct weft_error *weft_input_open(const char *path, struct weft_input **input);

/* Accepts NULL. */
WEFT_PUBLIC void weft_input_close(struct weft_input *input);

/* Copies the hooks. Only before the run. Sets of hooks are called in the order they were added. */
WEFT_PUBLIC struct weft_error *weft_input_add_hooks(struct weft_input *input,
                                                    const struct weft_hooks *hooks);

/* Before the run: only events with from <= time <= to, both on the trace's clock. */
WEFT_PUBLIC void weft_input_set_range(struct weft_input *input, uint64_t from, uint64_t to);

/* Gives every event to the hooks, in time order. An input runs once. */
WEFT_PUBLIC struct weft_error *weft_input_run(struct weft_input *input);

/* When the recording began, in nanoseconds on the trace's clock. */
WEFT_PUBLIC uint64_t weft_input_start(const struct weft_input *input);

/* A fact about the recording, as `weft info` lists them, or NULL. */
WEFT_PUBLIC const char *weft_input_attribute(const struct weft_input *input, const char *key);

/* Events */

/* Unlike the rest of an event, its name stays valid until the input is closed. */
WEFT_PUBLIC const char *weft_event_name(const struct weft_event *event);

/* Nanoseconds on the trace's clock. */
WEFT_PUBLIC uint64_t weft_event_time(const struct weft_event *event);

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

/* Plugins */

/*
 * A plugin for `weft print --plugin` and `weft trace --plugin` defines this, and adds its hooks in
 * it. It must not run or close the input.
 */
WEFT_PUBLIC struct weft_error *weft_plugin_init(struct weft_input *input);

#ifdef __cplusplus
}
#endif

#endif
