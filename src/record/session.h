/* The inside of a recording, for the files of this folder. */
#pragma once

#include "base/arena.h"
#include "record/memory_plan.h"
#include "record/merge.h"
#include "record/ptrace/rootless.h"
#include "record/recorder.h"
#include "record/sources/common/spreading.h"
#include "record/sources/common/tasks.h"
#include "record/sources/source.h"
#include "record/spread/spread.h"
#include "record/targets.h"
#include "store/writer.h"

struct active_source {
    const struct source_class *class;
    void *state;
    bool created;
    bool is_asked_for; /* and not just on by default */
};

struct stack_request {
    const char *pattern;
    bool matched;
};

/* Sees events in the trace's order, on the recorder's thread, before they reach the file. */
struct event_observer {
    void (*see)(void *context, const struct event *event); /* or NULL */
    /* It may be spared the events of other types. Asked on any thread. */
    bool (*needs)(void *context, const struct event_type *type);
    void *context;
};

struct session {
    struct writer *writer;
    struct round *round; /* takes the events while the work is spread; otherwise NULL */
    struct event_observer observer;
    uint64_t latest; /* no event may be added before this time */
    uint64_t lag;    /* see session_stay_behind */
    uint64_t events;
    uint64_t task_events; /* those of the events that have a thread */
    _Atomic uint64_t lost;
    _Atomic uint64_t uncounted_losses;
    bool has_gaps; /* a kernel record was dropped, whether or not it was an event */
    struct task_table tasks;

    const struct settings *settings;
    struct recorder_listener listener;
    struct targets *targets;
    const struct memory_plan *memory;
    int32_t command_pid;
    struct error *failure;
    struct kernel *kernel; /* NULL without the privilege */
    struct rootless rootless;
    ARRAY(struct active_source) sources;
    struct merge merge; /* the kernel's rings come first in it */
    struct spread spread;
    struct stack_service stacks;
    ARRAY(struct stack_request) stack_requests;
    ARRAY(struct attribute) attributes;
    ARRAY(struct attribute) environment;
    struct arena texts;
    int wakers; /* an epoll descriptor */
};

/* Chooses the sources and creates them. On failure, session_deinit is still due. */
struct error *session_init(struct session *session, const struct settings *settings,
                           struct recorder_listener listener, struct targets *targets,
                           const struct memory_plan *memory);
void session_deinit(struct session *session);

/* Once there is a writer: marks the targets, and starts the sources. */
struct error *session_start(struct session *session);

/* Has full rings reported as losses. Once the kernel, or its absence, is settled. */
void session_watch_for_gaps(struct session *session);

#define SESSION_CALL_SOURCES(session, method, ...)                                                 \
    for (size_t index_ = 0; index_ < (session)->sources.count; index_++) {                         \
        const struct active_source *source_ = &(session)->sources.items[index_];                   \
        if (source_->created && source_->class->method)                                            \
            source_->class->method(source_->state, ##__VA_ARGS__);                                 \
    }

/* Appends the items of comma-separated lists to `words`, with their text in `arena`. */
struct error *split_lists(const struct text_list *lists, struct arena *arena,
                          struct text_list *words);

/*
 * Fills `sources` from the settings, but for those that are named in `unavailable`. With a
 * `refusal` of BPF, also chooses other means.
 */
struct error *session_choose_sources(struct session *session, const struct error *refusal,
                                     const struct text_list *unavailable);
