/*
 * The back end of perf events on the targets' own threads, which their children inherit: samples,
 * context switches and, where ptrace is not in use, the life cycle and the mappings.
 */
#pragma once

#include "record/ptrace/timed_processes.h"
#include "record/rings.h"

struct perf_orders {
    uint64_t sample_period; /* or 0 */
    bool switches;
    bool follows_processes;
    uint64_t
        ring_size; /* wanted, or 0 for the default; less is taken if the limit allows no more */
    const int32_t *pids;
    size_t pid_count;
    bool is_command; /* the one pid has yet to call exec, and counts from there */
    const struct timed_processes *timed; /* or NULL */
    const struct ring_consumer *consumer;
};

struct perf;

/* NULL if there can be perf events on that process, or with 0 on a child; and otherwise why not. */
struct error *perf_check(int32_t pid);

/* Adds its streams to the session. After a failure, perf_destroy is still due. */
struct error *perf_start(struct session *session, const struct perf_orders *orders,
                         struct perf **result);

/* Follows a process that may have inherited the events already. Nothing is recorded twice. */
struct error *perf_add_process(struct perf *perf, int32_t pid);

/* What was recorded up to now is still delivered. Both accept NULL. */
void perf_stop(struct perf *perf);
void perf_destroy(struct perf *perf);
