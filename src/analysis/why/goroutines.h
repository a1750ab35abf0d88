/* What the goroutines of Go programs did, where they were recorded with --goroutines. */
#pragma once

#include "analysis/why/times.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/stack.h"

struct timeline;
struct timeline_thread;
struct replay_step;

struct goroutine_wakeup {
    uint64_t ts;
    struct timeline_thread *thread; /* NULL if no one was seen to do it */
    const struct stack *stack;
    bool is_by_scheduler;
};

/* A goroutine's turn on a thread, and the wait before it. */
struct goroutine_run {
    struct time_span time; /* up to the thread's next turn, though it may have stopped earlier */
    uint64_t id;           /* 0 for no turn */
    struct timeline_thread *thread;
    uint64_t parked_at;        /* or the start */
    const struct stack *stack; /* of a long wait, or NULL */
    uint64_t lock;             /* or 0 */
    struct goroutine_wakeup wakeup;
    const struct goroutine_run *earlier; /* of the same goroutine, or NULL */
};

/* A thread's. */
struct goroutine_turns {
    ARRAY(struct goroutine_run) runs;
    struct goroutine_run current, next; /* while the trace is read */
};

/* Zero is empty. */
struct goroutine_table {
    struct map wakeups;      /* by goroutine, until it runs */
    struct map main_runs;    /* by process: the last turn of its first goroutine */
    struct map parked_mains; /* the processes whose first goroutine's wait never ended */
    ARRAY(const struct goroutine_run *) lock_waits; /* by process, lock and the time of waking */
    bool has_losses;
};

void goroutine_table_deinit(struct goroutine_table *table);

/* For the timeline's hooks. */
void timeline_add_goroutine_event(struct timeline *timeline, const struct replay_step *step);
void timeline_link_goroutines(struct timeline *timeline);

/* Both are NULL where the trace does not tell. The second is for a process that has ended. */
const struct goroutine_run *goroutine_at(const struct timeline *timeline,
                                         const struct timeline_thread *thread, uint64_t ts);
const struct goroutine_run *main_goroutine(const struct timeline *timeline,
                                           const struct timeline_thread *thread);

/* Whether the wait is for a sync.Mutex or a sync.RWMutex. */
bool goroutine_awaits_mutex(const struct goroutine_run *run);

/* "waiting on a sync.Mutex", "receiving from a channel" and so on. */
const char *goroutine_wait_text(const struct goroutine_run *run);
