/* A system call as one event, for a filter: its exit's fields, its plain arguments and `dur`. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "model/event.h"

enum {
    TIMED_FIELDS_MAX = 32, /* of an entry, and of an exit */
};

/* Zero is empty. */
struct timed_calls {
    struct map open; /* by thread */
    struct arena arena;
};

/* What has been made of one type of exit. Zero at first. */
struct timed_types {
    struct timed_type *first;
};

struct timed_event {
    struct event event;
    struct value values[2 * TIMED_FIELDS_MAX + 1];
};

/* False without memory. */
bool timed_calls_enter(struct timed_calls *calls, const struct event *entry);

/*
 * The result holds until that thread's next entry, and its type as long as `calls`. `is_new` says
 * that no earlier result had that type. False without memory.
 */
bool timed_calls_leave(struct timed_calls *calls, struct timed_types *types,
                       const struct event *exit, struct timed_event *result, bool *is_new);

void timed_calls_forget_thread(struct timed_calls *calls, const struct event *last);
void timed_calls_forget_all(struct timed_calls *calls);
void timed_calls_deinit(struct timed_calls *calls);
