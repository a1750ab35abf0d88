/*
 * Python's frames are on the heap, and have changed by the time that a perf event's sample is read.
 * So where there is a tracer, its timer samples the Python processes, each thread standing still,
 * and perf events' samples of them are passed over. This table is in memory that both share.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TIMED_SLOTS 4096U

/* Only the tracer writes. A process whose slot is taken stays with perf events. */
struct timed_processes {
    struct timed_process {
        _Atomic int32_t pid;
        _Atomic uint64_t since, until;
    } by_pid[TIMED_SLOTS];
};

/* The table may be NULL. */
static inline bool is_timed_at(const struct timed_processes *table, int32_t pid, uint64_t ts)
{
    const struct timed_process *slot = table ? &table->by_pid[(uint32_t)pid % TIMED_SLOTS] : NULL;
    return slot && slot->pid == pid && slot->since <= ts && ts < slot->until;
}
