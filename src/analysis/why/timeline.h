/*
 * What every thread did during some windows of time. Private to this folder.
 *
 * A replay tells of slices, calls and turns as they end. They are kept whole if they overlap a
 * window, however long before it they began or after it they end.
 */
#pragma once

#include "analysis/why/goroutines.h"
#include "analysis/why/locks.h"
#include "analysis/why/path.h"
#include "analysis/why/requests.h"
#include "analysis/why/stints.h"
#include "replay/replay.h"

/* A thread's ids and names, for as long as they stayed the same. */
struct timeline_name {
    struct task task;
    const char *program, *text; /* as in struct process_name */
};

static inline const struct timeline_name *name_of_task(const struct task *task)
{
    return (const struct timeline_name *)task;
}

/* What a `wait` event tells. */
struct timeline_wait {
    const struct stack *stack;
    struct timeline_thread *owner; /* of the lock, or NULL */
    const char *lock_file;         /* or NULL */
};

struct timeline_slice {
    struct time_span time;
    const struct task *task;          /* within a struct timeline_name */
    const struct timeline_wait *wait; /* NULL unless it is part of a long one */
    struct timeline_thread *waker;    /* or NULL */
    int16_t sleep;                    /* enum task_state */
    uint8_t state;                    /* enum thread_state */
    uint8_t waking : 5;               /* enum wake_cause */
    bool is_lost : 1, is_open : 1;    /* as in struct state_interval */
    bool is_for_io : 1;               /* as the kernel says, which only a light recording tells */
    int32_t cpu;                      /* that it runs on or waits for */
};

static inline const struct stack *slice_stack(const struct timeline_slice *slice)
{
    return slice && slice->wait ? slice->wait->stack : NULL;
}

/* Of a file lock only the process is known, which tells the thread if it has no other. */
struct timeline_thread *slice_owner(const struct timeline_slice *slice);

enum call_ending {
    ENDED_UNSEEN,
    ENDED_WELL,
    ENDED_BY_TIMEOUT,
    ENDED_BY_SIGNAL,
};

struct timeline_file {
    const char *name;                    /* NULL where there is none */
    const struct descriptor *descriptor; /* never NULL */
};

struct timeline_call {
    struct time_span time;
    const char *name; /* NULL where there is no call */
    const char *file; /* or NULL */
    /* That, or for a poll the one descriptor that was ready. */
    struct timeline_file awaited;
    const char *symbol; /* of the futex, if the recording has it */
    struct futex_wait futex;
    /* A later call that went on with this wait, and ended well. */
    const struct timeline_call *last_try;
    uint64_t deadline;    /* when a poll's time would be up: 0 if not known, TIME_NEVER for never */
    uint32_t acts, sends; /* its thread's, when it began */
    bool is_epoll;
    uint8_t kind;   /* enum call_kind */
    uint8_t ending; /* enum call_ending */
};

struct timeline_sample {
    struct time_span time;
    const struct stack *stack;
    bool is_reclaiming;
};

struct timeline_throttling {
    struct time_span time;
    const char *cgroup; /* or NULL */
};

struct timeline_thread {
    const struct task *task;                          /* within a struct timeline_name */
    struct timeline_thread *sibling;                  /* the next of its process, in a ring */
    struct timeline_thread *first_child, *next_child; /* the processes that it made */
    struct timeline_thread *earlier;                  /* that had the same id */
    struct timeline_thread *creator;                  /* or NULL */
    uint64_t birth;                                   /* 0 if it was not seen */
    uint64_t death;                                   /* or TIME_NEVER */
    uint64_t has_id_from;
    bool is_traced;
    bool shows_calls; /* it has made one, and the trace has every kind */
    ARRAY(struct timeline_slice) slices;
    ARRAY(struct timeline_call)
    calls; /* those in which it left the CPU, and for requests every epoll */
    ARRAY(struct timeline_sample) samples;
    ARRAY(struct timeline_throttling) throttlings;
    ARRAY(struct dealing) dealings;
    struct goroutine_turns goroutines;
    bool is_shared;                  /* it serves more than one client */
    bool polls_several;              /* its polls have been ended by more than one connection */
    const struct descriptor *polled; /* the first of those, or NULL */

    /* While the trace is read. */
    struct timeline_call call; /* the open one */
    uint32_t acts;             /* counts what it has done that another thread might answer */
    uint32_t sends;            /* counts its calls on sockets */
    uint64_t last_call_end;
    const struct timeline_wait *wait; /* its latest long one */
    uint64_t wait_end;
};

/* One thread's turn on a CPU. */
struct timeline_turn {
    struct time_span time;
    struct timeline_thread *thread; /* NULL while it is idle */
    bool is_certain;                /* false if other untraced threads had some of the time */
    bool is_by_namesakes;           /* the last of them had the same name as the first */
};

struct timeline_cpu {
    ARRAY(struct timeline_turn) turns;
};

/* The end of a wait for a lock. */
struct lock_release {
    struct time_span time;
    struct timeline_thread *by, *woken;
};

struct timeline_lock {
    ARRAY(struct lock_release) releases;
};

struct timeline {
    struct replay replay;
    ARRAY(struct time_span) windows; /* by their starts */
    size_t next_window;
    uint64_t keep_until; /* the latest end of a window that has begun; 0 before the first */
    uint64_t full_at;    /* when the memory allowed ran out, or TIME_NEVER */
    size_t footprint;
    bool has_resumptions; /* a blocked thread has got a CPU again */
    bool has_requests;    /* among the spans */
    bool has_waits;       /* with stacks, if they are long */

    ARRAY(struct timeline_thread *) all_threads;
    struct map threads, cpus, locks;
    struct request_table requests;
    struct goroutine_table goroutines;
    struct stint_table light;
    struct stack_table pool;
    struct lock_names lock_names;
    struct arena arena;
};

/* The thread that had the id at that time, or NULL. */
struct timeline_thread *timeline_thread_at(const struct timeline *timeline, int32_t tid,
                                           uint64_t ts);

/* One that has done nothing yet. NULL without memory. */
struct timeline_thread *timeline_new_thread(struct timeline *timeline, struct task task);

static inline uint64_t lock_key(const struct timeline_thread *thread, struct futex_wait futex)
{
    return futex.address ^ (futex.is_private ? (uint64_t)thread->task->pid << 42 : 0);
}

/* What the thread did at that moment, or NULL. */
const struct timeline_slice *slice_at(const struct timeline_thread *thread, uint64_t ts);

/* The call that the slice is part of, or NULL. */
const struct timeline_call *call_during(const struct timeline_thread *thread,
                                        const struct timeline_slice *slice);

/* The last time that the thread blocked within the call, or NULL. */
struct timeline_slice *last_wait_in(const struct timeline_thread *thread,
                                    const struct timeline_call *call);

/* The rest is for the hooks. */

/* Sets each call's `last_try`, once there are no more. False without memory. */
bool link_retries(struct timeline_thread *thread);

/* Whether something that began then, and ends now, overlaps a window. */
bool timeline_keeps(struct timeline *timeline, uint64_t start);

#define TIMELINE_PUSH(timeline, array, ...)                                                        \
    ((timeline)->footprint += sizeof *(array)->items,                                              \
     replay_require(&(timeline)->replay, ARRAY_PUSH(array, __VA_ARGS__)))

/* For a thread that is new, or has a new name or id. */
struct timeline_thread *timeline_meet_thread(struct timeline *timeline, struct replay_thread *seen);

/* These three are NULL for NULL, and without memory. */
static inline struct timeline_thread *timeline_thread_of(struct timeline *timeline,
                                                         struct replay_thread *seen)
{
    struct timeline_thread *thread = seen ? seen->data : NULL;
    if (LIKELY(thread && !memcmp(thread->task, &seen->task, offsetof(struct task, host))))
        return thread;
    return seen ? timeline_meet_thread(timeline, seen) : NULL;
}

const char *timeline_keep_text(struct timeline *timeline, const void *text, size_t length);
const struct stack *timeline_keep_stack(struct timeline *timeline, const struct stack *stack);

/* The thread that a field of the event in hand names, or NULL if it has not been seen. */
struct timeline_thread *timeline_thread_by_id(struct timeline *timeline, int32_t tid);

/* requests.c */
void timeline_add_request(void *context, const struct replay_request *request);
/* The two halves of that. The first leaves its threads to be set, and is false without memory. */
bool timeline_keep_request(struct timeline *timeline, const struct replay_request *request,
                           struct timeline_request *kept);
void timeline_list_request(struct timeline *timeline, const struct timeline_request *kept);
void timeline_add_retransmission(struct timeline *timeline, const struct event *event);
void timeline_index_requests(struct timeline *timeline);

/* timeline_calls.c */
struct timeline_type {
    struct timeline_call blank_call; /* with what all its calls have in common */
    struct futex_fields futex;
    int timeout; /* the field that has it in milliseconds, or -1 */
    bool names_locks, is_quiet;
};

void timeline_begin_call(void *context, const struct replay_step *entry, struct open_call *open);
void timeline_end_call(void *context, const struct system_call *ended);
void timeline_name_futex(struct timeline *timeline, struct timeline_thread *thread,
                         const struct long_wait *wait, uint64_t start);
void timeline_note_release(struct timeline *timeline, struct timeline_thread *thread,
                           struct timeline_thread *waker, uint64_t ts);
