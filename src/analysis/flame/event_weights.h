/*
 * Chooses events by name, and weighs each by one of its fields. A system call counts as one event,
 * with the stack of its entry, the fields of both its ends, and `dur`.
 */
#pragma once

#include "replay/replay.h"

/* The caller sets the members down to `context`, and zeroes the rest. */
struct event_weights {
    const char *pattern;
    const char *field; /* NULL to count each as 1 */
    /* Returns whether the event counts at all. */
    bool (*is_chosen)(void *context, const struct event *event);
    void (*add)(void *context, const struct event *event, uint64_t weight);
    void (*gap)(void *context, const struct replay_gap *gap);
    void *context;

    uint64_t unweighed; /* events whose field is missing, unknown or negative */
    bool is_time;       /* the field is in nanoseconds */
    bool has_events, has_field, has_stacks, has_overflowed;
    uint64_t total;
    struct buffer numeric_fields;
    struct stack_table stacks;
};

/* Sets the replay's hooks and its context. It is for one input. */
void event_weights_subscribe(struct event_weights *weights, struct replay *replay);

/* After the run: why there is nothing to draw, if that is for the name, the field or the stacks. */
struct error *event_weights_check(struct event_weights *weights, const char *trace);

void event_weights_deinit(struct event_weights *weights);
