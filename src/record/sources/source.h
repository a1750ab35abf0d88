/*
 * A source turns something that happens into typed events. This is what the recorder asks of a
 * source; session.h is what it offers in return. Every call is on the recorder's own thread, and so
 * is every handler of records, unless the source says otherwise: see common/spreading.h.
 */
#pragma once

#include "base/error.h"
#include "record/sources/session.h"

enum process_change_kind {
    PROCESS_ATTACHED, /* it ran before it was traced: read what you need from /proc, now */
    PROCESS_FORKED,   /* a new process; a new thread is THREAD_CREATED */
    PROCESS_EXECED,
    PROCESS_EXITED, /* its last thread is exiting */
    THREAD_CREATED,
    THREAD_EXITED, /* for every thread; it may still run in the kernel for a moment */
};

struct process_change {
    enum process_change_kind kind;
    uint64_t ts;
    const struct task *task;
    const struct task *parent; /* for PROCESS_FORKED and THREAD_CREATED */
    int32_t old_tid;           /* for PROCESS_EXECED: an exec in a thread takes the leader's id */
    int32_t own_tid;    /* for those with a parent: the id in the thread's own PID namespace */
    bool shares_memory; /* for PROCESS_FORKED, as after vfork */
};

/* In the order of their calls. Only `create` and `destroy` are required. */
struct source_class {
    const char *name;
    bool always;        /* part of every recording, and not a name for --only */
    bool needs_kernel;  /* otherwise it must cope with session_has_kernel being false */
    unsigned stand_ins; /* the enum rootless_means, any one of which will do in its place */
    bool shares_ptrace; /* unless it is asked for, it uses ptrace only if an earlier source does */
    /* For a source that is off unless its own option turns it on, whatever --only says. */
    bool (*is_asked_for)(const struct settings *settings);
    /* Whether that option asks only for what may be left out, so that its want is no failure. */
    bool (*is_optional)(const struct settings *settings);

    /* Checks the settings, loads and attaches. No process is a target yet. */
    struct error *(*create)(struct session *session, void **state);
    /* The trace's time has begun, and the targets are about to be marked. */
    void (*begin)(void *state);
    /* The targets are marked; a command is forked and has not yet called exec. */
    struct error *(*start)(void *state);
    /* Before each round of draining, at most 30 ms apart. It may queue events but not emit them. */
    void (*poll)(void *state, uint64_t now);
    /* These two come in time order with the events, so they may emit. */
    void (*process_changed)(void *state, const struct process_change *change);
    /* Kernel records, of any source, are missing from some time between `from` and `until`. */
    void (*records_lost)(void *state, uint64_t from, uint64_t until);
    /* What came before may not be kept. Emit again, at `ts`, what a reader needs of it. */
    void (*restate)(void *state, uint64_t ts);
    /* A snapshot ends at `ts`. Emit what is still open, which no other file will have. */
    void (*snapshot)(void *state, uint64_t ts);
    /* The end has come. Kernel records are delivered up to the moment when this returns. */
    void (*stopping)(void *state);
    /* Produce nothing new, and be quick. What the source's own streams hold is still drained. */
    void (*stop)(void *state);
    /* All is drained. Emit what is still open, at `end`. */
    void (*finish)(void *state, uint64_t end);
    /* After the writer is gone, so the source's types and modules may go too. */
    void (*destroy)(void *state);
};
