/* The longest waits of a trace, with their stacks, in bounded memory. */
#pragma once

#include "base/arena.h"
#include "model/event.h"

enum {
    WAITS_KEPT = 50,
};

struct wait {
    uint64_t end, duration;
    struct task task;
    const char *state;      /* or NULL */
    int32_t waker_tid;      /* or -1 */
    const char *waker_comm; /* or NULL */
    bool is_open;
    const struct stack *stack; /* or NULL */
    struct arena arena;        /* holds all that the above point to */
};

/* Zero is empty. */
struct waits {
    uint64_t count;
    size_t kept;
    struct wait longest[WAITS_KEPT]; /* the longest first */
};

/* False without memory. */
bool waits_add(struct waits *waits, const struct event *event);
void waits_deinit(struct waits *waits);

/* Whether the same thread waited in the same place. */
bool wait_repeats(const struct wait *wait, const struct wait *other);
