/* The timeline of a light recording. See stints.c. */
#pragma once

#include "analysis/why/times.h"
#include "replay/replay.h"

struct timeline;
struct timeline_wait;

/* Zero is empty. */
struct stint_table {
    ARRAY(struct kept_stint) stints;
    ARRAY(struct kept_request) requests;
    ARRAY(struct kept_detail) details;
};

/* These three are hooks, whose context is the timeline. */
void timeline_add_stint(void *context, const struct replay_stint *stint);
void timeline_add_counted_request(void *context, const struct replay_request *request);
void timeline_add_detail(void *context, const struct task *task, uint64_t start, uint64_t end);

void timeline_add_light_wait(struct timeline *timeline, const struct long_wait *wait,
                             const struct timeline_wait *kept);

/* Once the trace has been read. */
void timeline_unfold_stints(struct timeline *timeline);

/* Whether the recorder kept the detail around a request of that process and time. */
bool timeline_has_detail(const struct timeline *timeline, int32_t pid, uint64_t start,
                         uint64_t end);

void stint_table_deinit(struct stint_table *table);
