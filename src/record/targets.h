/* Targets that already run: pids, a cgroup, or the whole system. */
#pragma once

#include "base/buffer.h"
#include "record/sources/session.h"

struct targets {
    ARRAY(int32_t) pids;
    char *cgroup_path;
    uint64_t cgroup_id;
};

/* Checks that they exist. */
struct error *targets_find(struct targets *targets, const struct settings *settings);

/* From here on their events flow. Leaves the processes that were found in `pids`. */
struct error *targets_mark(struct targets *targets, struct session *session);

void targets_deinit(struct targets *targets);
