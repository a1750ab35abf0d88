/* The recorded machine's threads and mappings, replayed from the records that tell of them. */
#pragma once

#include "input/perf_data/images.h"
#include "input/perf_data/sample.h"
#include "record/sources/mappings/space.h"

struct perf_thread {
    struct task task;
    int32_t kernel_tid; /* as tracepoints have it, which differs if perf ran in a PID namespace */
};

struct perf_process {
    /* A range's module is that of an image, and its bias leads to file offsets. */
    struct space space;
    int64_t other_threads;
    bool has_leader_exited;
};

enum {
    ENDED_KEPT = 1024, /* samples of a process still come while it is being torn down */
};

struct perf_machine {
    int32_t ended[ENDED_KEPT]; /* pids, in a ring */
    size_t ended_count;
    struct map threads;   /* by tid */
    struct map processes; /* by pid */
    struct space kernel_modules;
    size_t range_count;
    struct perf_images images;
};

/* NULL without memory. */
struct perf_thread *perf_machine_thread(struct perf_machine *machine, int32_t pid, int32_t tid);

/* The body of a FORK or EXIT record. */
struct perf_lineage {
    int32_t pid, parent_pid, tid, parent_tid;
};

struct perf_lineage lineage_of(const struct perf_record *record);

/* Takes the records of mappings and threads, after sample_parse_identity, and ignores others.
 */
struct error *perf_machine_replay(struct perf_machine *machine, const struct perf_record *record);
void perf_machine_deinit(struct perf_machine *machine);
