/*
 * Weft often runs inside its target's memory cgroup, as after `docker exec`. The kernel does not
 * refuse memory there: it kills the largest process, which is the target. So a recording plans to
 * take only a part of the room that is left, and refuses to start if that is too little. The target
 * may still grow, so the recording ends if the room is nearly gone; and should that come too late,
 * weft has asked to be the one that is killed.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "record/sources/settings.h"

struct memory_plan {
    struct memory_limits limits;
    struct memory_room room; /* at the start */
    uint64_t
        spare; /* beyond what any recording needs: half for rings, half for caches and threads */
    uint64_t next_check;
};

/* Also sets the part that memory_fit gives. After a failure, memory_plan_deinit is still due. */
struct error *memory_plan_init(struct memory_plan *plan, const struct settings *settings);
void memory_plan_deinit(struct memory_plan *plan);

/* Whether rings and caches have to be smaller than usual. */
bool memory_plan_is_tight(const struct memory_plan *plan);

/* How many decoding threads, each with an encoding one, fit beside the rings and the caches. */
unsigned memory_plan_thread_pairs(const struct memory_plan *plan);

/* "only 98.5 MiB of memory is left in the cgroup PATH" */
struct memory_words {
    char text[512];
};
struct memory_words memory_describe(struct memory_room room);

/* Call it often. An error means that the recording must end now. */
struct error *memory_plan_check(struct memory_plan *plan, uint64_t now);

/* Makes this process, and children that it starts from now on, the OOM killer's first choice. */
void memory_offer_self(void);
