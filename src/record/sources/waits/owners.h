/* A lock names its owner by the id in the owner's own PID namespace. This finds that thread. */
#pragma once

#include "base/map.h"
#include "record/sources/source.h"

/* Zero is an empty table. */
struct owner_table {
    struct map by_tid;    /* of struct thread_identity */
    struct map by_own_id; /* the same ones, by their process and their own id */
    size_t exits;         /* since the last purge */
    uint64_t purged_at;
    uint64_t next_reread;
};

/* Short of memory, some threads are not known. */
void owner_table_follow(struct owner_table *table, const struct process_change *change);

/* Adds the threads that /proc lists, for a process whose birth no change tells of. */
void owner_table_add_process(struct owner_table *table, int32_t pid);

/* The thread of the process that had that id of its own at that time, or 0. */
int32_t owner_table_find(struct owner_table *table, int32_t pid, int32_t own_id, uint64_t time);

/* The same, among all the processes of the PID namespace that the thread `neighbour` is in. */
int32_t owner_table_find_near(const struct owner_table *table, int32_t neighbour, int32_t own_id,
                              uint64_t time);

void owner_table_deinit(struct owner_table *table);
