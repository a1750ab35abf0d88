/* The plans and layouts of all calls, as a recording's settings shape them. */
#pragma once

#include <pthread.h>

#include "record/sources/syscalls/layout.h"
#include "record/sources/syscalls/selection.h"

/* What a plan was made from. A variant with several values has a plan for each. */
struct plan_origin {
    uint16_t call;    /* the plan of the call itself */
    uint16_t variant; /* how many rows below the call's; 0 for none */
};

/* The arrays are indexed alike. A program uses few calls, so layouts are made when first needed. */
struct call_plans {
    struct plan plans[PLANS];
    struct plan_origin origins[PLANS];
    const struct call_layout *layouts[PLANS];
    uint32_t count;
    struct call_table table;
    pthread_mutex_t lock; /* for making layouts, since several threads may decode */
    struct arena *arena;
    bool has_contents;
    bool has_io_uring; /* -s selects the work that is submitted through it */
};

/* `plans` starts zeroed. `lists` are the arguments of -s. */
struct error *call_plans_init(struct call_plans *plans, struct arena *arena,
                              const struct text_list *lists, bool has_contents);

/* The name of the call that a plan is for. */
const char *call_plans_name(const struct call_plans *plans, uint32_t index);

const struct call_layout *call_plans_make_layout(struct call_plans *plans, uint32_t index);

/* For a plan that is selected. NULL when there is no memory. */
static inline const struct call_layout *call_plans_layout(struct call_plans *plans, uint32_t index)
{
    const struct call_layout *layout = __atomic_load_n(&plans->layouts[index], __ATOMIC_ACQUIRE);
    return LIKELY(layout) ? layout : call_plans_make_layout(plans, index);
}
