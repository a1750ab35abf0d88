/* An input gives typed events, in time order, to hooks. Every consumer is a set of hooks. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/filter.h"
#include "model/folding.h"

struct input;

struct input_summary {
    uint64_t start; /* known from the time the input is open, like the attributes */
    const struct attribute *attributes;
    size_t attribute_count;
    const struct host *hosts; /* none unless traces are merged */
    size_t host_count;
    bool can_rewind;
    uint64_t end; /* this and the rest are final once input_run has returned */
    uint64_t bytes;
    bool complete; /* the end mark was there and nothing was damaged */
};

/* A hook's error ends the run, and input_run returns it. Any member may be NULL. */
struct hooks {
    const char *pattern; /* a glob for the names of the events wanted; NULL for all */
    void *context;
    struct error *(*event)(void *context, const struct event *event);
    /* No data has come for a moment, and the input will wait: the time to flush output. */
    struct error *(*idle)(void *context);
    /* A damaged stretch was skipped here, so state carried across events no longer holds. */
    struct error *(*gap)(void *context);
    /* After the last event, also of an input that was cut short. */
    struct error *(*end)(void *context);
    /* In place of `pattern` and `event`: sets who gets the events of a type, if anyone does. */
    struct error *(*choose)(void *context, const struct event_type *type,
                            struct receiver *receiver);
};

/* What an input has to tell the user. Either function may be NULL. */
struct input_listener {
    void *context;
    void (*warn)(void *context, const char *message);
    void (*progress)(void *context, uint64_t done, uint64_t total); /* a total of 0 is unknown */
};

/* The first steps of input_open: what messages call the path, and a descriptor for it. */
const char *input_name_of(const char *path);
struct error *input_open_path(const char *path, int *fd);

/* A file or a folder; "-" is standard input. Fails if it is not a trace, or is of a newer format.
 */
struct error *input_open(const char *path, struct input **input);

/* Takes the descriptor, which may be a pipe, even if it fails; `name` is for messages. */
struct error *input_open_fd(int fd, const char *name, struct input **result);

/* Several traces as one timeline. `open` is called for each. */
struct error *input_open_merged(struct error *(*open)(void *context, size_t index,
                                                      struct input **input),
                                void *context, size_t count, struct input **result);

void input_destroy(struct input *input);
DEFINE_CLEANUP(struct input, input_destroy)

/* The listener is first given the warnings that came before it. */
void input_set_listener(struct input *input, struct input_listener listener);

/*
 * For an analysis, before it lists types or runs: another tool's scheduler, system call and sample
 * events come in Weft's own names and shapes. Of merged traces, ids are set apart (model/host.h),
 * and counters are named HOST:NAME.
 */
struct error *input_use_native_shapes(struct input *input);

/* Before the run: also the types with the attribute "side_band", which are otherwise hidden. */
void input_want_side_band(struct input *input);

/* Copies the hooks. Types that no hook wants cost next to nothing. */
struct error *input_add_hooks(struct input *input, const struct hooks *hooks);

/* Zeroed memory that lasts as long as the input, for a hook's context; or NULL. */
void *input_allocate(struct input *input, size_t size);

/* Only events with from <= ts <= to, both on the trace's clock. A file seeks by its index. */
void input_set_range(struct input *input, uint64_t from, uint64_t to);

/* Every type in the trace, before the run. Where that cannot be known, as in a pipe, none. */
struct error *input_list_types(struct input *input, const struct event_type *const **types,
                               size_t *count);

/* The types that the run has met so far. They live as long as the input. */
const struct event_type *const *input_types_seen(const struct input *input, size_t *count);

/* Gives frames that were stored without a name or a line to `namer`. */
void input_set_namer(struct input *input, struct frame_namer namer);

/* Leaves the machinery of language runtimes out of stacks. */
void input_fold_stacks(struct input *input, enum stack_folding folding);

/* ERROR_DAMAGED, with what and where, if parts were unreadable; the hooks have had the rest. */
struct error *input_run(struct input *input);

/*
 * Makes the run end soon, as if the trace did. Hooks may still get the events of the chunk in hand.
 * Safe in any thread, and in a signal handler.
 */
void input_stop(struct input *input);
bool input_is_stopped(const struct input *input);

/* After the run: closes a pipe, so that its writer learns that no one reads. */
void input_hang_up(struct input *input);

/* A descriptor that is readable once the input is stopped. */
int input_stop_signal(const struct input *input);

/* For a hook to return: ends the run at once, and is no error if the input is stopped. */
RETURNS_ERROR struct error *input_stop_error(void);

/* Takes the place of waiting until a pipe is readable. */
struct input_waiter {
    void *context;
    struct error *(*wait)(void *context, int fd);
};

void input_set_waiter(struct input *input, struct input_waiter waiter);

/*
 * Lets an input whose summary has `can_rewind` run again, with the same hooks, and undoes a stop.
 * Its types and its attributes end here. After a failure it can only be destroyed.
 */
struct error *input_rewind(struct input *input);

/* What messages call it. */
const char *input_name(const struct input *input);

const struct input_summary *input_summary(const struct input *input);
