/*
 * How much more memory a process may take before the kernel kills or throttles someone for it.
 * That is the least that is left in the machine and under the limit of any cgroup (v1 or v2) that
 * the process is in, at any level that can be seen from here.
 */
#pragma once

#include "base/buffer.h"

struct memory_cgroup {
    char *folder;
    bool is_unified; /* v2 */
};

/* Zero stands for a process that only the machine limits. */
struct memory_limits {
    ARRAY(struct memory_cgroup) cgroups; /* its own and those above it */
};

struct memory_room {
    uint64_t bytes;
    const char *cgroup; /* the folder of the one that leaves least, or NULL for the machine */
};

void memory_limits_add_process(struct memory_limits *limits, int32_t pid);
void memory_limits_add_cgroup(struct memory_limits *limits, const char *folder, bool is_unified);
void memory_limits_deinit(struct memory_limits *limits);

/* As of now. Cached files that nobody has mapped count as room. Valid as long as `limits`. */
struct memory_room memory_limits_room(const struct memory_limits *limits);

/*
 * The bound for a cache or a queue: `usual`, or a part of it where a recording has found memory
 * short. Like the cgroup, the part is the whole process's, and any thread may ask.
 */
size_t memory_fit(size_t usual);
void memory_fit_set(uint64_t available, uint64_t usual_total);
