/* Puts a share of a critical path into words. */
#pragma once

#include "analysis/why/phrases.h"

/* Who had the CPU that a thread waited for. One that is named is the step's `waker`. */
enum holding {
    HELD_UNSEEN,
    HELD_BY_NONE,
    HELD_BY_ONE,
    HELD_MOSTLY_BY_ONE,
    HELD_BY_NAMESAKES,
    HELD_BY_MANY,
};

struct share_story {
    const struct path_share *share;
    const struct path_step *step, *hops;
    size_t depth;
    enum holding holding;
    bool is_own_thread; /* the step's is the span's */
    bool is_one_process;
};

static inline const struct timeline_name *name_of_step(const struct path_step *step)
{
    return name_of_task(step->slice ? step->slice->task : step->thread->task);
}

/* The hops that lead to the step, and then what the step's thread was doing. */
void describe_share(struct path_walk *walk, const struct share_story *story, struct buffer *out);
void describe_hops(struct path_walk *walk, const struct share_story *story, struct buffer *out);
