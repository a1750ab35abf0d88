/*
 * Pairs the exit of a system call with its entry. Where events may be missing between the two it
 * makes no pair, since the exit could belong to a later call of the same name.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

enum call_role {
    CALL_UNRELATED,
    CALL_ENTRY,
    CALL_EXIT,
    CALL_LOSS,
    CALL_THREAD_START,
    CALL_THREAD_EXEC,
    CALL_THREAD_END,
};

/* What a type means for pairing. The caller keeps it with its own facts about the type. */
struct call_type {
    enum call_role role;
    const char *name; /* of the system call */
    uint64_t name_hash;
    /* The index of the integer that matters (ret, duration, child_tid or old_tid), or -1. */
    int field;
};

struct call_type call_type_describe(const struct event_type *type);

/* A thread's latest entry. */
struct call {
    uint64_t ts;
    uint64_t name_hash;
    bool is_open;
    /* The caller's own, kept from the entry to the exit. */
    const void *note;
    struct buffer memo;
};

/* Zero is the state at the start of a trace. */
struct calls {
    struct map threads;
    uint64_t trusted_from; /* entries before this time may have lost their exits */
};

/* A thread's key in `threads`: its id, set apart by host if the input has not done so. */
static inline uint64_t calls_key(const struct event *event, int64_t tid)
{
    const struct host *host = event->host;
    if (LIKELY(!host))
        return (uint32_t)tid;
    return (uint32_t)host_local_id(host, (int32_t)tid) + (uint64_t)host->index * HOST_ID_STRIDE;
}

/* Both need an event that has a task. A call lasts until the next use of `calls`. */
struct call *calls_enter(struct calls *calls, const struct call_type *type,
                         const struct event *event); /* NULL without memory */
struct call *calls_exit(struct calls *calls, const struct call_type *type,
                        const struct event *event); /* NULL if the entry is not known */

/* For events of the roles from CALL_LOSS on. False without memory. */
bool calls_observe(struct calls *calls, const struct call_type *type, const struct event *event);

/* Whether calls_observe would end `call`, for a caller that holds on to it. */
bool calls_may_end(const struct calls *calls, const struct call_type *type,
                   const struct event *event, const struct call *call);

/* For a gap in the input. */
void calls_forget(struct calls *calls);
void calls_deinit(struct calls *calls);
