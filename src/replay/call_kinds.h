/* What a system call waits for, as far as its name and arguments say. */
#pragma once

#include "model/event.h"

enum call_kind {
    CALL_OTHER,
    CALL_SLEEP,
    CALL_POLL, /* returns 0 when its time is up */
    CALL_IDLE, /* waits by design, for a signal or a connection */
    CALL_CHILD,
    CALL_SYNC,
    CALL_FUTEX,
};

enum call_kind call_kind_of(const char *name);

/* Whether no other thread can tell that the call was made, unless it wakes one. */
bool call_is_quiet(const char *name);

/* Where a futex call's entry has its arguments; -1 for one that it lacks. */
struct futex_fields {
    int address, operation, value;
};

struct futex_wait {
    uint64_t address; /* 0 if the call does not wait, or its arguments are not known */
    bool is_lock;     /* it waits as a mutex does */
    bool is_private;  /* to its process */
};

/* A condition variable has two words side by side, on which its waiters take turns. */
static inline uint64_t condition_of(struct futex_wait wait)
{
    return wait.address / (2 * sizeof(uint32_t));
}

struct futex_fields futex_fields_of(const struct event_type *entry);
struct futex_wait futex_wait_of(const struct event *entry, struct futex_fields fields);
