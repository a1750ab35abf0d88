/* Who owns the lock that a thread waits for. */
#pragma once

#include "record/sources/waits/owners.h"
#include "record/sources/waits/records.h"

/* Completes the sight of a futex that was made from outside its thread. */
void lock_read_memory(struct lock_sight *sight, int32_t tid);

/* The thread that owned the futex at that time, or 0 if the futex is not certain to be a lock. */
int32_t futex_owner(const struct wait_record *record, struct owner_table *owners, uint64_t time);

/* The last search for the holder of a file lock whose taker is gone. Zero is none. */
struct heir_search {
    int32_t locker;
    int32_t heir;
    uint64_t time;
};

/* The process that holds the file lock, or 0. Ask soon after the sight was made. */
int32_t file_lock_owner(const struct wait_record *record, struct session *session,
                        struct heir_search *last);
