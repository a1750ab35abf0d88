/* What loops.c and jobs.c share. */
#pragma once

#include "analysis/why/walk.h"

/* Polls count in milliseconds, and runtimes round either way. */
#define TIMER_SLACK (2 * MILLISECOND)

struct loop_walk {
    struct timeline_thread *thread; /* in hand */
    struct timeline_thread *home;   /* on which the request went on */
    uint64_t from, to;              /* what is left to explain */
    uint64_t resumed_by;            /* the request had gone on by then */
    uint64_t end;                   /* of the whole wait */
    bool has_sought_job;
};

/* Whether the thread waits for any work at all, and not in the course of some. */
bool slice_is_idle(const struct timeline_thread *thread, const struct timeline_slice *slice);

struct job_part {
    struct time_span time;
    struct timeline_thread *thread;
};

/* Zero is empty; free(parts.items) releases it. */
struct job {
    ARRAY(struct job_part) parts; /* the latest first */
    bool is_sure;
};

/* Whether one fills most of what is left to explain. */
bool job_find(struct path_walk *walk, const struct loop_walk *loop, struct job *job);
void job_walk(struct path_walk *walk, const struct job *job, struct loop_walk *loop);
