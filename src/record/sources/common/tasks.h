/* The traced threads' names, and which traced processes still run. */
#pragma once

#include "base/map.h"
#include "base/proc.h"
#include "model/event.h"
#include "model/task_state.h"

struct known_task {
    struct task task;
    uint64_t exit_time; /* 0 while it lives */
};

/* Is shown a thread just before it is replaced or renamed. */
struct name_observer {
    void (*see)(void *context, const struct task *former); /* or NULL */
    void *context;
};

/* Knows the names of threads that /proc has already forgotten. Any thread may ask. */
struct name_archive {
    void (*look_up)(void *context, int32_t pid, int32_t tid, char comm[COMM_SIZE]); /* or NULL */
    void *context;
};

/* Zero is an empty table. */
struct task_table {
    struct map threads;   /* tid to struct known_task */
    struct map processes; /* the set of the pids that live */
    struct known_task *latest;
    struct known_task spare; /* stands in when there is no memory */
    struct name_observer observer;
    struct name_archive archive;
};

void task_table_deinit(struct task_table *table);

/* Adds or replaces a thread. An empty name stands for an unknown one. */
struct known_task *task_table_put(struct task_table *table, int32_t pid, int32_t tid,
                                  const char *comm);

struct known_task *task_table_find_slowly(struct task_table *table, int32_t pid, int32_t tid);

/* Never NULL: a thread that is not in the table is added, with its name from /proc. */
static inline struct known_task *task_table_find(struct task_table *table, int32_t pid, int32_t tid)
{
    struct known_task *known = table->latest;
    if (known && known->task.tid == tid && known->task.pid == pid)
        return known;
    return task_table_find_slowly(table, pid, tid);
}

/* Each is false if that was known already. */
bool task_table_begin_process(struct task_table *table, int32_t pid);
bool task_table_end_process(struct task_table *table, int32_t pid);

/* A thread has events for a moment after its exit, so it is forgotten only later. */
void task_table_forget_exited(struct task_table *table, uint64_t before);

/* Reads every living thread's name again, for when renames may have been missed. */
void task_table_reread(struct task_table *table, uint64_t now);

struct thread_status {
    char comm[COMM_SIZE];
    enum task_state state;
};

/* From /proc. False if the thread is gone. */
bool thread_read_status(int32_t pid, int32_t tid, struct thread_status *status);

/* Whether any thread of it has not yet exited. */
bool process_is_alive(int32_t pid);
