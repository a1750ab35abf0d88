/* Running a command so that it can be marked as a target between its fork and its exec. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/error.h"
#include "model/type.h"
#include "record/account.h"

/* The statuses that a shell gives. */
enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};

/* What the recorder changes in its own process, and the command must not inherit. */
struct inheritance {
    sigset_t signal_mask;
    struct sigaction on_child;
    struct rlimit descriptors;
};

struct launch {
    char *path;
    struct account account; /* set before the fork, as is the next */
    bool admits_tracer;     /* one that is the recorder's child */
    int32_t pid;            /* 0 before the fork */
    int channel;
    bool has_ended;
    int status; /* as a shell gives it: once it has ended, or could not be run; -1 if unknown */
};

#define LAUNCH_NONE ((struct launch){.channel = -1})

/* Searches PATH, so that the trace begins with one execve rather than with the search. */
struct error *launch_find(struct launch *launch, const char *name);

/* The child waits for launch_release. If the recorder goes first, it exits without a word. */
struct error *launch_fork(struct launch *launch, char *const *command,
                          const struct attribute *environment, size_t environment_count,
                          const struct inheritance *inheritance, bool output_to_stderr);

/* Returns when the exec has succeeded or failed. */
struct error *launch_release(struct launch *launch);

/* Collects the command, or every child, if it has ended. Returns whether any of those is left. */
bool launch_reap(struct launch *launch, bool every_child);

void launch_deinit(struct launch *launch);
