/*
 * The ptrace back end. The tracer is a process of its own, so that the recorder, or a program that
 * embeds it, never sees the tracees' stops, and so that stopping the recorder stops no target.
 *
 * It leaves nothing in its tracees, and takes no signal's stop off the kernel's hands before
 * passing that signal on. So they survive even if it is killed, though only an end of its own
 * (ending.c) leaves every call undisturbed.
 */
#pragma once

#include "record/ptrace/timed_processes.h"
#include "record/ptrace/user_ring.h"
#include "record/sources/common/rootless.h"
#include "record/targets.h"

struct tracer_orders {
    struct rootless_wishes wishes; /* with a sample period only if a timer is to do the sampling */
    struct targets *targets;
    int32_t command;               /* or 0; it has yet to call exec, and counts from there */
    struct timed_processes *timed; /* NULL if the timer is to sample every process */
};

struct tracer_handle {
    struct user_ring ring;
    struct tracer_signs *signs;
    pid_t pid;
    int lifeline; /* the tracer dies when this is closed */
    uint64_t last_stop;
    uint64_t stuck_since;
    unsigned stuck_polls;
};

#define TRACER_NONE ((struct tracer_handle){.lifeline = -1})

/* NULL if ptrace can be used on that process, or with 0 on a new child; and otherwise why not. */
struct error *tracer_check(int32_t pid);

/* The ring must be ready. Returns once every thread is attached. */
struct error *tracer_start(struct tracer_handle *handle, const struct tracer_orders *orders);

/* An error if it was killed, or is stuck and so holds up its tracees. */
struct error *tracer_poll(struct tracer_handle *handle, uint64_t now);

/* The tracees run on. */
void tracer_stop(struct tracer_handle *handle);
void tracer_deinit(struct tracer_handle *handle);
