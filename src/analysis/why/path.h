/*
 * The critical path of a request, a span or a stretch of one thread's time: each wait is followed
 * to the request or the thread that ended it, and so on, to what really took the time. See
 * docs/why.md.
 *
 * One pass with a span_finder chooses the spans; a second, with a timeline of those, gathers what
 * critical_path_find needs. Both inputs must have native shapes.
 */
#pragma once

#include "analysis/why/spans.h"
#include "base/arena.h"
#include "base/buffer.h"

enum path_state {
    PATH_RUNNING,
    PATH_RUNNABLE,  /* waiting for a CPU */
    PATH_THROTTLED, /* by a cgroup's CPU quota */
    PATH_QUEUED,    /* a request, while its thread did something else */
    PATH_DEADLOCK,
    PATH_TIMER,
    PATH_DISK,
    PATH_NETWORK,
    PATH_PAGE_FAULT,
    PATH_STOPPED,
    PATH_OUTSIDE, /* waiting for a thread that is not traced */
    PATH_BLOCKED, /* for a reason that the trace does not give */
    PATH_LOST,
    PATH_UNKNOWN,
};

/* As in JSON: "running", "runnable", "timer" and so on. */
const char *path_state_name(enum path_state state);

/* One of the threads in a deadlock. It waits for the next, and the last for the first. */
struct deadlock_member {
    struct task task;
    const char *process;
    const char *lock; /* or NULL */
    const struct stack *stack;
};

/* All the segments in which one thread, or several alike, did one thing. */
struct path_share {
    uint64_t ts, dur; /* the first one's start, and their sum */
    struct task task;
    const char *process; /* what the sentence calls it: "cc1 huge.c" */
    uint32_t threads;    /* that are summed here; `task` is the one with the longest segment */
    enum path_state state;
    enum path_state instead;   /* for PATH_QUEUED: the state of the thread */
    const struct stack *stack; /* for a running thread, the hottest; or NULL */
    /* Safe for a terminal: "waiting on table_lock, held by flusher, which was in fsync(...) ..." */
    const char *sentence;

    /* Each of these is NULL where it does not apply. */
    const char *call, *file; /* the system call that it was in and what that was on */
    const char *lock;        /* that the span's own thread was waiting on */
    const char *request;     /* the last that the path went into */
    const char *behind;      /* the request that this one was queued behind */
    const char *cgroup;
    const struct deadlock_member *cycle;
    size_t cycle_length;
    uint32_t retransmissions;
    double reclaim;            /* the part of it, from 0 to 1, that went to reclaiming memory */
    double garbage_collection; /* likewise */
    bool is_unsure;

    struct task cpu_holder; /* for PATH_RUNNABLE: who had most of the CPU; tid -1 if none had */
    const struct stack *cpu_holder_stack;
    struct hot_stack {
        const struct stack *stack;
        uint32_t samples;
    } hottest[3];
    uint32_t samples;
    const struct frame *common_frame; /* the innermost of `stack` that most samples have, or NULL */

    uint64_t usual; /* in a tail: what as many typical instances spend on it */
};

/* What shares are ranked by. */
static inline uint64_t share_cost(const struct path_share *share)
{
    return share->dur - MIN(share->dur, share->usual);
}

struct path_segment {
    uint64_t ts, dur;
    struct task task;
    enum path_state state;
    const struct stack *stack; /* or NULL */
    const struct path_share *share;
};

/* Zero is safe to deinit. It points into the timeline. */
struct critical_path {
    struct span_instance span; /* for a tail: its slowest, with the sum of all as `dur` */
    const char *process;
    const struct span_tail *tail;        /* or NULL */
    bool is_unsure;                      /* of the cause; a note says why */
    ARRAY(struct path_segment) segments; /* in time order; they tile the span exactly */
    ARRAY(struct path_share *) shares;   /* the largest first, which is the cause */
    ARRAY(const char *) notes;           /* what the trace cannot tell */
    struct arena arena;
};

struct timeline;

/* Adds hooks that keep what every thread did during the spans. */
struct error *timeline_create(struct input *input, const struct span_instance *spans, size_t count,
                              struct timeline **result);
void timeline_destroy(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline, timeline_destroy)

/* Where else to look for the symbols of locks. The name must outlive the timeline. */
void timeline_set_debug_dir(struct timeline *timeline, const char *directory);

/*
 * After the run: completes the task of a span that has only a tid, and with `clips` cuts the span
 * to that thread's life. False if no such thread was traced.
 */
bool timeline_find_thread(const struct timeline *timeline, struct span_instance *span, bool clips);

/* After the run, for one of the timeline's spans. The input may be gone. */
struct error *critical_path_find(struct timeline *timeline, const struct span_instance *span,
                                 struct critical_path *path);

/* The same for all the instances of a tail together. It has no segments. */
struct error *critical_path_of_tail(struct timeline *timeline, const struct span_tail *tail,
                                    struct critical_path *path);
void critical_path_deinit(struct critical_path *path);
