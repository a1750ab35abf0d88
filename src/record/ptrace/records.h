/* The records and pieces that both ptrace and perf events give rise to. */
#pragma once

#include "base/maps.h"
#include "kernel/stack_wire.h"
#include "record/ptrace/draft.h"
#include "record/sources/process/records.h"

/* The thread that a record is of, and its time. */
struct moment {
    int32_t pid;
    int32_t tid;
    uint64_t ts;
};

/* Each of these begins a draft. Threads' names are left to the recorder's table. */
struct fork_record *draft_fork(struct draft *draft, struct moment parent, int32_t child_pid,
                               int32_t child_tid, int32_t own_tid);
void draft_rename(struct draft *draft, struct moment moment, const char *name);
/* `filename` may be NULL, and `old_tid` OLD_TID_UNKNOWN. */
void draft_exec(struct draft *draft, struct moment moment, int32_t old_tid, const char *filename);
/* Adds to an exec the command line that the process has now. */
void draft_add_command(struct draft *draft, int32_t pid);
/* `filename` may be NULL. */
void draft_release(struct draft *draft, struct moment moment, enum release_cause cause,
                   const char *filename);
/* `status` may be EXIT_STATUS_UNKNOWN. */
void draft_exit(struct draft *draft, struct moment moment, uint32_t status);
void draft_sample(struct draft *draft, struct moment moment, uint64_t period, uint32_t count);
void draft_code_range(struct draft *draft, struct moment moment, uint64_t start, uint64_t end,
                      uint32_t flags);

/* Adds to a range. */
void draft_add_mapping(struct draft *draft, int32_t tid, const struct listed_mapping *mapping);

/* A stack is its registers, and then any number of stretches of memory. */
void draft_add_registers(struct draft *draft, const __u64 saved[SAVED_COUNT]);
void draft_add_stack_memory(struct draft *draft, uint64_t address, const void *bytes, size_t size);
