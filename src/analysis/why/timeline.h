/*
 * What every thread did during some windows of time. Private to this folder.
 *
 * Slices, calls and turns are kept whole if they overlap a window, however long before it they
 * began or after it they end. Of the others only the latest is held.
 */
#pragma once

#include "analysis/why/call_kinds.h"
#include "analysis/why/locks.h"
#include "analysis/why/path.h"
#include "model/cpu_context.h"
#include "model/task_state.h"
#include "replay/stacks.h"

/* Each kind of item starts with one, so that one search serves them all. */
struct interval {
    uint64_t start, end; /* TIME_NEVER until it has ended */
};

enum slice_state {
    SLICE_UNKNOWN,
    SLICE_RUNNING,
    SLICE_RUNNABLE,
    SLICE_BLOCKED,
    SLICE_LOST,
    SLICE_DEAD,
};

enum waking {
    WOKEN_UNSEEN,
    WOKEN_BY_THREAD,
    WOKEN_BY_PACKET, /* in a soft interrupt, within the waker's call on the socket's other end */
    WOKEN_BY_INTERRUPT,
    WOKEN_UNSURE, /* the trace does not say whether the waker was only interrupted */
};

struct slice {
    struct interval time;
    const struct task *task;
    const struct stack *stack; /* of a long wait, or NULL */
    struct thread *waker;      /* or NULL */
    int32_t cpu;               /* that it runs on or waits for */
    uint8_t state;             /* enum slice_state */
    uint8_t sleep;             /* enum task_state */
    uint8_t waking;            /* enum waking */
};

enum ending {
    ENDED_UNSEEN,
    ENDED_WELL,
    ENDED_BY_TIMEOUT,
    ENDED_BY_SIGNAL,
};

struct call {
    struct interval time;
    const char *name;   /* NULL where there is no call */
    const char *file;   /* of its first descriptor, or NULL */
    const char *ready;  /* for a poll, of the first descriptor that was ready; or NULL */
    const char *symbol; /* of the futex, if the recording has it */
    struct futex_wait futex;
    const struct call *last_try; /* a later one that went on with this wait, and ended well */
    uint32_t acts;               /* its thread's, when it began */
    uint8_t kind;                /* enum call_kind */
    uint8_t ending;              /* enum ending */
};

struct sample {
    struct interval time;
    const struct stack *stack;
};

struct thread {
    const struct task *task;
    struct thread *earlier; /* that had the same id */
    struct thread *creator; /* or NULL */
    uint64_t birth;         /* 0 if it was not seen */
    bool is_traced;
    bool shows_calls; /* it has made one, and the trace has every kind */
    bool is_exiting;
    bool was_woken; /* since it last got a CPU */
    ARRAY(struct slice) slices;
    ARRAY(struct call) calls; /* those in which it left the CPU */
    ARRAY(struct sample) samples;
    struct call call; /* the open one, whose file is in `file` */
    struct buffer file;
    struct buffer sender; /* the socket whose packet ended the latest wait in that call */
    uint32_t acts;        /* counts what it has done that another thread might answer */
    uint64_t last_call_end;
    uint64_t last_switch;
};

/* One thread's turn on a CPU. */
struct turn {
    struct interval time;
    struct thread *thread; /* NULL while it is idle */
    bool is_certain;       /* false if other untraced threads had some of the time */
};

struct processor {
    ARRAY(struct turn) turns;
};

/* The end of a wait for a lock. */
struct release {
    struct interval time;
    struct thread *by, *woken;
};

struct lock {
    ARRAY(struct release) releases;
};

/* What is known of a type of event, and where its fields are. */
struct handler {
    void (*handle)(struct timeline *timeline, const struct handler *handler,
                   const struct event *event);
    const char *call;
    enum call_kind kind;
    struct futex_fields futex;
    int tid, comm, state, cpu, context, result, path;
    bool names_locks, is_quiet;
};

struct timeline {
    ARRAY(struct interval) windows; /* by their starts */
    size_t next_window;
    uint64_t keep_until; /* the latest end of a window that has begun; 0 before the first */
    uint64_t now;
    const struct host *host; /* of the event in hand: a copy, or NULL */
    uint64_t lost_until;
    uint64_t full_at; /* when the memory allowed ran out, or TIME_NEVER */
    size_t footprint;
    bool has_no_memory;
    bool traces_all;
    bool has_all_calls;
    bool has_switches;
    bool has_wakings;
    bool has_waits;       /* with stacks, if they are long */
    bool has_resumptions; /* a blocked thread has got a CPU again */

    struct map handlers, threads, processors, locks;
    struct stack_store pool;
    struct lock_names lock_names;
    struct arena arena;
};

/* The index of the first item that ends after `ts`. */
size_t interval_search(const void *items, size_t count, size_t size, uint64_t ts);
#define FIRST_AFTER(array, ts)                                                                     \
    interval_search((array).items, (array).count, sizeof *(array).items, ts)

/* The thread that had the id at that time, or NULL. */
struct thread *timeline_thread_at(const struct timeline *timeline, int32_t tid, uint64_t ts);

static inline uint64_t lock_key(const struct thread *thread, struct futex_wait futex)
{
    return futex.address ^ (futex.is_private ? (uint64_t)thread->task->pid << 42 : 0);
}

/* The last time that the thread blocked within the call, or NULL. */
struct slice *last_wait_in(const struct thread *thread, const struct call *call);

/* The rest is for the hooks. */

/* Sets each call's `last_try`, once there are no more. */
void link_retries(struct thread *thread);

static inline bool timeline_keeps(const struct timeline *timeline, uint64_t start)
{
    return start < timeline->keep_until;
}

#define TIMELINE_PUSH(timeline, array, ...)                                                        \
    ((timeline)->footprint += sizeof *(array)->items,                                              \
     ARRAY_PUSH(array, __VA_ARGS__) || !((timeline)->has_no_memory = true))

/* Both are NULL for the idle task and without memory. `comm` may be NULL. */
struct thread *timeline_thread(struct timeline *timeline, int32_t tid, const struct value *comm);
struct thread *timeline_actor(struct timeline *timeline, const struct event *event);

/* Forgets that the id was another thread's. */
struct thread *timeline_new_thread(struct timeline *timeline, struct task task);

static inline struct slice *current_slice(const struct thread *thread)
{
    return &thread->slices.items[thread->slices.count - 1];
}

/* Ends the current slice now, and begins another. */
struct slice *timeline_enter(struct timeline *timeline, struct thread *thread,
                             enum slice_state state, int32_t cpu);

/* The actor of an event that only a running, traced thread can cause. */
struct thread *timeline_runner(struct timeline *timeline, const struct event *event);

/* Keeps the open call if it matters, and forgets it. */
void timeline_end_call(struct timeline *timeline, struct thread *thread, uint64_t end);

/* Each fills in the handler if the type is one of its own. */
void timeline_study_sched(const struct event_type *type, struct handler *handler);
void timeline_study_call(struct timeline *timeline, const struct event_type *type,
                         struct handler *handler);
