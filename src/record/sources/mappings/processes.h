/* The code of every traced process, as of the event being delivered. */
#pragma once

#include "record/sources/mappings/loader.h"
#include "record/sources/mappings/moved_code.h"
#include "record/sources/source.h"
#include "runtimes/runtimes.h"

struct mapped_process {
    int32_t pid;
    struct space space;
    struct displaced_objects displaced;
    const struct module *jit; /* made when first needed */
    bool may_have_jit;        /* even if it has no such module yet */
    uint64_t digest;          /* of the last look at /proc */
    uint64_t scanned_at;
    uint64_t trusted_from; /* before this time, `space` may be that of a later one */
    bool is_loading;       /* its state dump is due once the exec has mapped everything */
    bool is_abandoned;     /* weft is stopping, and had no time to read its mappings again */
    uint64_t exited_at;    /* or 0 */
    struct process_runtimes *runtimes;
    bool has_sought_runtimes; /* since `space` last changed */
};

struct mapped_processes {
    struct session *session;
    struct mapping_loader loader;
    struct runtime_finder runtime_finder;
    struct map by_pid;
    code_range_list news;
    ARRAY(int32_t) exited; /* oldest first */
    bool told_of_lttng;
};

struct error *processes_init(struct mapped_processes *processes, struct session *session);
void processes_deinit(struct mapped_processes *processes);

/* These emit the state dump and the lib events, and fail the session when there is no memory. */
void processes_on_record(void *context, const struct kernel_record *record);
void processes_on_change(struct mapped_processes *processes, const struct process_change *change);

/* Reads /proc again, for one process or all: records were lost, or there are none. */
void processes_rescan(struct mapped_processes *processes, struct mapped_process *process,
                      uint64_t ts);
void processes_rescan_all(struct mapped_processes *processes, uint64_t ts);

/* Emits the state dump of every live process. */
void processes_dump_all(struct mapped_processes *processes, uint64_t ts);

/* One that is not known yet is read from /proc. NULL when there is no memory. */
struct mapped_process *processes_get(struct mapped_processes *processes, int32_t pid, uint64_t ts);

bool processes_find_code(struct mapped_processes *processes, struct mapped_process *process,
                         uint64_t address, struct code_range *range);

/* The language runtimes that the process has loaded, or NULL. */
struct process_runtimes *processes_find_runtimes(struct mapped_processes *processes,
                                                 struct mapped_process *process);
