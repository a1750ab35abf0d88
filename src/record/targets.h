/* Targets that already run: pids, a cgroup, or the whole system. */
#pragma once

#include "base/buffer.h"
#include "record/sources/session.h"

struct targets {
    ARRAY(int32_t) pids;
    bool is_tree;     /* `pids` is to hold their descendants too */
    int32_t recorder; /* which is left out of a tree, with its own descendants */
    char *cgroup_path;
    uint64_t cgroup_id;
};

/* Checks that they exist. */
struct error *targets_find(struct targets *targets, const struct settings *settings);

/* From here on their events flow. Leaves the processes that were found in `pids`. */
struct error *targets_mark(struct targets *targets, struct session *session);

/*
 * For ptrace and perf events, once they follow all of `pids`. In a tree, appends the new children
 * of the processes from index `first` on. Some of those may have been born followed.
 */
struct error *targets_add_late_children(struct targets *targets, size_t first);

void targets_deinit(struct targets *targets);
