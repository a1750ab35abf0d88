/* How long each traced thread ran, waited for a CPU and was blocked, from scheduler events. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

enum thread_state {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_BLOCKED,
    THREAD_UNKNOWN, /* events are missing; the time is never given to another state */
    THREAD_STATE_COUNT,
};

struct thread {
    struct task task; /* with its latest name */
    uint64_t times[THREAD_STATE_COUNT];
    uint64_t switches; /* off the CPU */
    uint64_t samples;

    enum thread_state state;
    uint64_t since;
    int32_t cpu;       /* that it was last switched to, until it is seen to leave */
    bool is_undecided; /* attached as runnable, which may mean running: its next event tells */
    bool woken_early;  /* while still on its way off the CPU, so no other wake-up will come */
    bool has_exited;
};

enum thread_change {
    CHANGE_NONE,
    CHANGE_SWITCH,
    CHANGE_WAKE,
    CHANGE_ATTACH,
    CHANGE_FORK,
    CHANGE_EXEC,
    CHANGE_EXIT,
    CHANGE_RENAME,
};

/* What a type means here. The caller keeps it with its own facts about the type. */
struct thread_event_type {
    enum thread_change change;
    int tid, detail, comm; /* indexes of fields, or -1 */
};

struct thread_event_type thread_event_type_describe(const struct event_type *type);

/* Zero is the state at the start of a trace. */
struct thread_times {
    ARRAY(struct thread *) all;
    struct map living;     /* by tid */
    struct map on_cpu;     /* of tids, by CPU */
    uint64_t trusted_from; /* the end of the latest loss */
    bool failed;           /* memory ran out */
    /* Optional. Told of each stretch, which starts at `thread->since`, as it is counted. */
    void (*on_stretch)(void *context, const struct thread *thread, uint64_t until,
                       enum thread_state spent);
    void *context;
};

void thread_times_add(struct thread_times *times, const struct thread_event_type *type,
                      const struct event *event);

/* For an event that only a thread on a CPU causes. Returns the thread, or NULL without memory. */
struct thread *thread_times_saw_running(struct thread_times *times, const struct event *event);

/* Scheduler events between the two times may be missing. */
void thread_times_lose(struct thread_times *times, uint64_t from, uint64_t until);

/* Counts up to the end of the trace, and puts the threads that ran longest first. */
void thread_times_finish(struct thread_times *times, uint64_t end, bool has_switches);

void thread_times_deinit(struct thread_times *times);
