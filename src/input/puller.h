/* Takes an input's events one at a time, and never waits for a pipe. */
#pragma once

#include "input/input.h"

enum pull_result {
    PULL_EVENT,
    PULL_GAP,
    PULL_BLOCKED, /* pull again once `blocked_on` is readable */
    PULL_END,
};

/* Zero is safe to deinit. It must not move. */
struct puller {
    enum pull_result result;
    const struct event *event; /* valid until the next pull */
    int blocked_on;
    struct error *error; /* at the end, what input_run returned; the caller may take it */

    struct input *input;
    struct fiber *fiber;
    bool is_running;
    bool is_abandoned;
};

/* The input must outlive the puller, and is run by it alone. */
struct error *puller_init(struct puller *puller, struct input *input);

/* Ends a run that is under way. After input_rewind, the puller may then be used again. */
void puller_abandon(struct puller *puller);
void puller_deinit(struct puller *puller);

enum pull_result puller_next(struct puller *puller);

/* Hooks, with the puller as their context. The caller adds them for the events that it wants. */
struct error *puller_give_event(void *context, const struct event *event);
struct error *puller_give_gap(void *context);
