/* What a replay knows of a trace. A fact, and all that it points to, holds only during its hook. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "model/losses.h"
#include "model/request.h"
#include "model/task_state.h"
#include "replay/meaning.h"

struct replay_step;

struct replay_type {
    /* The replay's own. They come first, as every event reads them. */
    struct replay *replay;
    struct error *(*receive)(void *type, const struct event *event);
    void (*handle)(struct replay *replay, struct replay_step *step);
    bool is_filtered_plainly;
    bool follows_actor;

    /* The consumer may set these four in its `type` hook. */
    bool keeps_arguments; /* of an entry, for replay_matches */
    bool skips_event_hook, skips_call_begin;
    bool is_left_out; /* an input that is attached does not even decode its events */

    const struct event_type *type;
    void *data; /* the consumer's: `type_size` bytes, zero at first */
    struct event_meaning meaning;
    struct joined_type *joined; /* the replay's own */
};

/* How much of a call or a span the trace has. Only one that is whole has a duration. */
enum extent {
    EXTENT_WHOLE,
    EXTENT_NO_START,   /* only its end was seen; it is not counted as a call */
    EXTENT_NO_END,     /* events are missing, and the end may be among them */
    EXTENT_UNFINISHED, /* its thread or the trace ended first */
};

/* What a consumer writes down at a start, and gets back at the end. */
struct memo {
    struct buffer text;
    uint64_t number;
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_BLOCKED,
    THREAD_UNKNOWN, /* events are missing; the time is never given to another state */
    THREAD_STATE_COUNT,
};

extern const char *const thread_state_names[THREAD_STATE_COUNT];

struct replay_process {
    int32_t pid;
    int32_t parent_pid; /* 0 if it is not known */
    const struct host *host;
    uint64_t start;        /* its fork; 0 if it is older than the trace */
    uint64_t end;          /* when its last thread exited, or TIME_NEVER */
    struct buffer command; /* the latest command line, with blanks between the words; or empty */
    void *data;            /* the consumer's */
    uint32_t living_threads;

    uint32_t threads;
    uint64_t key;
};

struct open_call {
    const struct replay_type *type; /* of its entry; NULL while the thread is in no call */
    uint64_t start;
    uint32_t stack;
    /* With REPLAY_FILES: its path argument, or else its descriptor's name; and that descriptor. */
    struct buffer file;
    struct descriptor descriptor;
    struct memo memo;

    bool is_chosen;
    struct value *arguments; /* or NULL */
    struct arena arena;
};

enum wake_cause {
    WOKEN_UNSEEN,
    WOKEN_BY_THREAD,
    WOKEN_BY_PACKET, /* in a soft interrupt, within the waker's call on the socket's other end */
    WOKEN_BY_INTERRUPT,
    WOKEN_UNSURE, /* the trace does not say whether the waker was only interrupted */
    WOKEN_AT_BIRTH,
};

struct wakeup {
    struct replay_thread *thread;
    struct replay_thread *waker; /* NULL for an interrupt */
    uint64_t ts;
    enum wake_cause cause;
    uint32_t stack; /* the waker's */
};

struct thread_totals {
    uint64_t times[THREAD_STATE_COUNT]; /* up to the thread's `since` */
    uint64_t switches;                  /* off the CPU */
    uint64_t samples, calls;
};

/* A time off the CPU, from leaving it to running again. */
struct absence {
    uint64_t start;                     /* TIME_NEVER if it was not seen */
    uint64_t woken_at;                  /* or TIME_NEVER */
    bool is_start_sure, is_waking_sure; /* no event since then can be missing */
    uint32_t stack, waker_stack;
};

enum {
    SLEEP_UNKNOWN = -1
};

/* It keeps its identity through an exec, and a reused id makes a new one. */
struct replay_thread {
    struct task task; /* with its latest id and name */
    void *data;       /* the consumer's */
    bool is_traced;   /* otherwise it is only seen when it takes turns with one that is */
    bool has_exited;  /* but it runs on until its last switch */
    bool is_dead;
    uint64_t birth;                 /* 0 if it was not seen */
    struct replay_process *process; /* NULL unless it is traced */
    struct open_call call;

    /* With REPLAY_STATES, if it is traced. */
    enum thread_state state;
    uint64_t since;
    int32_t cpu;           /* that it runs on or waits for, or CPU_UNKNOWN */
    int32_t sleep;         /* the enum task_state in which it last left a CPU, or SLEEP_UNKNOWN */
    struct task preempter; /* who then got the CPU, if it was still runnable; else a tid of 0 */
    struct thread_totals totals;

    /* The replay's own. */
    uint64_t key;
    uint32_t holders;
    bool is_lost;        /* its state is unknown because of a loss */
    bool is_undecided;   /* it is runnable or running, and its next event tells which */
    bool woken_early;    /* while still on its way off the CPU, so no other wake-up will come */
    uint64_t resumed_at; /* as a `wait` says, in case the switch does not come; or 0 */
    struct absence absence;
    struct wakeup doubtful; /* by a soft interrupt, until later events tell whose it was */
    struct descriptor sender;
};

struct state_interval {
    struct replay_thread *thread; /* its `cpu`, `sleep` and `preempter` are the interval's */
    uint64_t start, end;
    enum thread_state state;
    bool is_lost; /* it is unknown because of a loss */
    bool is_open; /* the trace ended first */
};

/* One thread's turn on a CPU. */
struct cpu_turn {
    struct replay_thread *thread; /* NULL while the CPU is idle */
    struct replay_thread *last;   /* who gave it up: another, if untraced threads took turns */
    uint64_t start, end;
    int32_t cpu;
    bool is_certain;
};

struct system_call {
    struct replay_thread *thread;   /* NULL if the event has none */
    const struct replay_type *type; /* of the entry, if that was seen; else of the exit */
    enum extent extent;
    uint64_t start, end;
    const struct open_call *entry; /* NULL for EXTENT_NO_START */
    const struct event *exit;      /* or NULL */
    const struct value *result;    /* or NULL */
    const struct replay_type *exit_type;
    int error;           /* or 0 */
    bool is_interrupted; /* that error is an ERESTART*, which the program never sees */
    bool is_chosen;
};

static inline bool call_has_failed(const struct system_call *call)
{
    return call->error && !call->is_interrupted;
}

/* An application's span, or a call of a function that has a return probe. */
struct replay_span {
    struct replay_thread *thread; /* that it ended on; or NULL */
    const struct replay_type *type;
    enum extent extent;
    uint64_t start, end;
    const struct event *event; /* its end; NULL for EXTENT_UNFINISHED, whose type is its begin's */
    const struct memo *memo;   /* from its begin, or NULL */
    uint32_t stack;            /* its begin's */
    bool is_chosen;
};

/* One that a traced process served or made. See model/request.h for its ends. */
struct replay_request {
    struct replay_thread *thread; /* that sent or read the end of the reply; or NULL */
    int32_t first_tid;            /* that read or sent its first byte; 0 if none has */
    const struct event *event;
    enum extent extent; /* EXTENT_WHOLE, or EXTENT_UNFINISHED if it had no reply */
    uint64_t start, end;
    uint64_t queued; /* at most its length; 0 also if that is not known */
    enum request_protocol protocol;
    enum request_role role;
    struct value name; /* for one that has none, such as "tcp exchange" */
    bool has_name, has_queued, has_failed;
    const struct descriptor *connection; /* never NULL */
    bool is_chosen;
};

/* Requests that a light recording has only counted. All were answered, and none failed. */
struct request_summary {
    /* What they have in common. They ended between its `start` and `end`, and `queued` is a sum. */
    struct replay_request kind;
    uint64_t total, shortest, longest;
    const struct value *buckets; /* for summary_bucket */
    size_t bucket_count;
};

/* So many took that long, or under 1/16 less. */
struct summary_bucket {
    uint64_t up_to, count;
};

static inline struct summary_bucket summary_bucket(const struct request_summary *summary, size_t i)
{
    const struct value *bucket = &summary->buckets[i];
    if (!value_exists(bucket) || !value_exists(&bucket->items[0]) ||
        !value_exists(&bucket->items[1]))
        return (struct summary_bucket){0};
    return (struct summary_bucket){bucket->items[0].u, bucket->items[1].u};
}

/* In a light recording: a thread ran from `start`, blocked at `left`, and ran again at `end`. */
struct replay_stint {
    const struct event *event; /* with the thread, and the CPU that it got */
    uint64_t start, left, woken, end;
    uint64_t preempted; /* in short pieces, before `left` */
    int32_t sleep;
    enum wake_cause waking;
    struct task waker;  /* a tid of 0 if there was none */
    struct task holder; /* that had the CPU for `held` of the time after `woken` */
    uint64_t held;
    struct value call; /* the name of the one that it blocked in, or empty */
    struct futex_wait futex;
    uint64_t deadline; /* of a poll: 0 if it is not known, TIME_NEVER for never */
    bool is_open, has_timed_out, is_signalled, is_for_io;
};

/* A long time off the CPU, with the stack in which it was spent. */
struct long_wait {
    struct replay_thread *thread;
    const struct event *event;
    uint64_t start, end;
    int32_t sleep;
    const char *state; /* the name of that, or NULL */
    bool is_open;      /* the recording ended first */
    struct task waker; /* a tid of -1 if there was none */
    /* Each is 0 or empty unless it waited for a lock, and the recording could tell. */
    uint64_t lock;
    struct value lock_name, lock_file;
    int32_t owner_tid;
};

/* A time for which a cgroup's CPU quota kept a thread waiting. It lies within its runnable time. */
struct throttling {
    struct replay_thread *thread;
    uint64_t start, end;
    struct value cgroup; /* empty if it is not known */
};

struct counter_reading {
    const struct event *event;
    const struct replay_type *type;
    struct value name;
    double amount;   /* finite */
    uint64_t period; /* in which a delta came about; 0 if the counter has none */
};

/* A loss, or a damaged part of the file. */
struct replay_gap {
    struct loss loss;
    const struct event *event; /* NULL for damage */
};
