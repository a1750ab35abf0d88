/* The longest waits of a trace, with their stacks, in bounded memory. */
#pragma once

#include "replay/replay.h"

enum {
    WAITS_KEPT = 50,
};

struct kept_wait {
    uint64_t end, duration;
    struct task task, waker; /* the second has a tid of -1 if there was none */
    const char *state;       /* or NULL */
    bool is_open;
    const struct stack *stack; /* or NULL; equal ones have one address */
};

/* Zero is empty. */
struct longest_waits {
    uint64_t count;
    size_t kept;
    struct kept_wait longest[WAITS_KEPT]; /* the longest first */
    struct stack_table stacks;
};

void waits_add(struct longest_waits *waits, const struct long_wait *wait);
void waits_deinit(struct longest_waits *waits);

/* Whether the same thread waited in the same place. */
static inline bool wait_repeats(const struct kept_wait *wait, const struct kept_wait *other)
{
    return wait->task.tid == other->task.tid && wait->stack && wait->stack == other->stack;
}
