/*
 * The threads' names as of any place in a round. By the time that the decoders run, the session's
 * table has the names of the round's end, so each name that was replaced is kept here.
 */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "record/sources/common/tasks.h"
#include "record/spread/runs.h"

/* Zero, with a table, is ready. */
struct former_names {
    struct task_table *table;
    struct map by_tid;
    struct arena arena;
    /* The threads that the table lacks, which decoders look up in /proc. */
    pthread_mutex_t lock;
    struct task_table strangers;
};

/* A decoder's last answer. Zero it at the start of each run. */
struct name_memo {
    struct task task;
    struct place until;
};

/* The thread had this name until `place`. False without memory. */
bool former_names_add(struct former_names *names, const struct task *task, struct place place);

void former_names_look_up(struct former_names *names, int32_t pid, int32_t tid, struct place place,
                          struct name_memo *memo);

/* For any thread, while the table does not change. Valid until the memo is next used. */
static inline const struct task *former_names_find(struct former_names *names, int32_t pid,
                                                   int32_t tid, struct place place,
                                                   struct name_memo *memo)
{
    if (memo->task.tid != tid || memo->task.pid != pid || !place_is_before(place, memo->until))
        former_names_look_up(names, pid, tid, place, memo);
    return &memo->task;
}

/* Forgets the round's names, and moves the strangers into the table. */
void former_names_end_round(struct former_names *names);
void former_names_deinit(struct former_names *names);
