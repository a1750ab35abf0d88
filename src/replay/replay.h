/*
 * Replay is the one place that gives events meaning. In one streaming pass it turns them into the
 * facts of facts.h: processes and threads, the intervals of their states, system calls with entry
 * and exit joined, spans, wake-ups, and the gaps that make any of these uncertain.
 *
 * A consumer sets the hooks for the facts that it needs, and pays for no others. It pairs no events
 * and judges no loss by itself, so no two consumers can disagree. Memory is bounded by what is open
 * at the time.
 */
#pragma once

#include "base/map.h"
#include "replay/coverage.h"
#include "replay/facts.h"
#include "replay/stacks.h"

/* What to keep track of. The hooks ask for most of this by themselves. */
enum replay_needs {
    REPLAY_THREADS = 1,
    REPLAY_CALLS = 2,
    REPLAY_FILES = 4, /* of calls */
    REPLAY_STATES = 8,
};

/* The event in hand. */
struct replay_step {
    const struct event *event;
    const struct replay_type *type;
    struct replay_thread *thread; /* NULL if it has none, or if threads are not followed */
    struct replay_thread *object; /* that it acts on, for the scheduler's and a fork; or NULL */
    bool is_chosen;               /* by the filter, as an event to show or to pass on */
};

/*
 * Any member may be NULL. Hooks for facts return nothing: a consumer that runs out of memory in one
 * calls replay_fail. With a filter, they get only the calls, spans, requests, samples, waits and
 * readings that match it.
 */
struct replay_hooks {
    void (*type)(void *context, struct replay_type *type); /* before the first event of it */
    void (*thread_begin)(void *context,
                         struct replay_thread *thread);              /* it is found to be traced */
    void (*thread_end)(void *context, struct replay_thread *thread); /* any is forgotten */
    void (*process_end)(void *context, struct replay_process *process);
    void (*state)(void *context, const struct state_interval *interval);
    void (*resume)(void *context, struct replay_thread *thread, const struct absence *absence,
                   uint64_t ts);
    void (*turn)(void *context, const struct cpu_turn *turn);
    /* After the interval that it ended, and sometimes after later ones too. */
    void (*wakeup)(void *context, const struct wakeup *wakeup);
    void (*call_begin)(void *context, const struct replay_step *entry, struct open_call *call);
    /* Once for each entry, and once for each exit that has none. */
    void (*call)(void *context, const struct system_call *call);
    void (*span_begin)(void *context, const struct replay_step *begin, struct memo *memo);
    void (*span)(void *context, const struct replay_span *span);
    void (*request)(void *context, const struct replay_request *request);
    /* Whoever counts requests needs this one too. */
    void (*request_summary)(void *context, const struct request_summary *summary);
    /*
     * The detail that a light recording keeps around a slow request. It comes late, in any order
     * and without a replay_thread. A counted request is in a summary too.
     */
    void (*detail)(void *context, const struct task *task, uint64_t start, uint64_t end);
    void (*counted_request)(void *context, const struct replay_request *request);
    void (*stint)(void *context, const struct replay_stint *stint);
    void (*sample)(void *context, const struct replay_step *sample);
    void (*wait)(void *context, const struct long_wait *wait);
    void (*throttling)(void *context, const struct throttling *throttling);
    void (*reading)(void *context, const struct counter_reading *reading);
    /* After the calls and intervals that it cuts short. */
    void (*gap)(void *context, const struct replay_gap *gap);
    /* Every event, after the facts that it gave. */
    struct error *(*event)(void *context, const struct replay_step *step);
    /* After the last event, and after all that was open has ended, threads too. */
    struct error *(*end)(void *context);
};

/* Zero is safe to deinit. The consumer sets the members down to `stacks`; it must then not move. */
struct replay {
    struct replay_hooks hooks;
    void *context;
    unsigned needs; /* enum replay_needs */
    size_t type_size;
    struct filter *filter;  /* or NULL */
    bool tells_of_unchosen; /* calls, spans, requests and readings come whatever the filter says */
    struct stack_table *stacks; /* for the stacks of facts, which are otherwise 0 */

    struct coverage coverage;
    uint64_t now;
    uint64_t events; /* of the trace's own, so far; all of them if there is an `event` hook */
    struct losses lost;
    bool has_switches; /* so states mean something */
    bool has_wakings;
    struct replay_step step;
    struct map threads; /* those that live, and some that have just exited */

    /* The rest is the replay's own. */
    const struct input_summary *summary;
    struct error *failure;
    struct map types, processes, cpus;
    struct replay_thread *latest_thread;
    struct recent_exits *exits;
    size_t sweep_at;
    uint64_t trusted_from[HOSTS_MAX]; /* the end of the latest loss of any events */
    bool has_damage;                  /* since `now` */
    bool needs_care;                  /* before the next event: for damage, or a sweep */
    struct map open_spans;
    struct open_span *spare_spans;
    size_t open_span_size;
    bool filter_names_additions;
    struct joined_event *joined;
    struct arena arena;
};

/* Follows the input, which must outlive it. Events that no hook needs are not even decoded. */
struct error *replay_attach(struct replay *replay, struct input *input);

/*
 * In place of that, for a consumer that passes on the events itself. It must pass all of them. The
 * summary may be NULL if it needs no states.
 */
void replay_start(struct replay *replay, const struct input_summary *summary);
struct error *replay_add(struct replay *replay, const struct event *event);
void replay_add_damage(struct replay *replay);
struct error *replay_finish(struct replay *replay);

/* Calls `thread_end` and `process_end` for those that are left, and no other hook. */
void replay_deinit(struct replay *replay);

/* Ends the run with this error, which it takes. */
void replay_fail(struct replay *replay, struct error *error);

/* Fails for want of memory unless the condition holds, which it returns. */
static inline bool replay_require(struct replay *replay, bool has_memory)
{
    if (UNLIKELY(!has_memory))
        replay_fail(replay, error_no_memory());
    return has_memory;
}

/* The thread that has this id now, or NULL. */
struct replay_thread *replay_find_thread(const struct replay *replay, const struct host *host,
                                         int32_t tid);

/* Its time in a state up to `ts`, with the interval that is still open. */
uint64_t replay_time_until(const struct replay_thread *thread, enum thread_state state,
                           uint64_t ts);

/*
 * Whether the event in hand matches, as part of its call. An exit has the call's `dur`, `file` and
 * arguments; an entry, a sample and a wait have its `file`; and a wait has its own length as `dur`.
 */
bool replay_matches(struct replay *replay, struct filter *filter);

/* Like filter_check, for a filter that may use those. */
struct error *replay_check_filter(const struct filter *filter,
                                  const struct event_type *const *types, size_t count);

/* False if filter_matches alone chooses the same events as a replay would. */
bool filter_needs_replay(const struct filter *filter);
