/* The plans and layouts of all calls, as a recording's settings shape them. */
#pragma once

#include "record/sources/syscalls/layout.h"
#include "record/sources/syscalls/selection.h"

/* Both are indexed alike. Every plan that is selected has a layout. */
struct call_plans {
    struct plan plans[PLANS];
    const struct call_layout *layouts[PLANS];
    uint32_t count;
};

/* `plans` starts zeroed. `lists` are the arguments of -s. */
struct error *call_plans_init(struct call_plans *plans, struct arena *arena,
                              const struct text_list *lists, bool has_contents);
