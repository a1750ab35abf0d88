/* The longest waits of a trace, with their stacks, in bounded memory. Idle ones are kept apart. */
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
    bool looks_idle;
    const struct stack *stack; /* or NULL; equal ones have one address */
};

struct wait_list {
    uint64_t count;
    size_t kept;
    struct kept_wait longest[WAITS_KEPT]; /* the longest first */
};

/* Zero is empty. The lists are whole once every thread has ended. */
struct longest_waits {
    struct wait_list held_up, idle;
    struct map threads;
    struct stack_table stacks;
    size_t size_when_compacted;
};

/* `is_on_mutex` is what the arguments of the thread's open call say. False without memory. */
bool waits_add(struct longest_waits *waits, const struct long_wait *wait, bool is_on_mutex);

/* The worker, which may be NULL, has ended a span or a request. False without memory. */
bool waits_add_work(struct longest_waits *waits, const struct replay_thread *worker, uint64_t start,
                    uint64_t end, bool is_served);

void waits_end_thread(struct longest_waits *waits, const struct replay_thread *ended);
void waits_deinit(struct longest_waits *waits);

/* Whether the same thread waited in the same place. */
static inline bool wait_repeats(const struct kept_wait *wait, const struct kept_wait *other)
{
    return wait->task.tid == other->task.tid && wait->stack && wait->stack == other->stack;
}
