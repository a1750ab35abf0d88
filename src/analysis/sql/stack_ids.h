/*
 * A row holds its stack as an id, by which `frames` is joined. The same stack must have the same id
 * in every pass over a trace, whatever part that pass reads, so an id is a hash of the frames and
 * not a count. The hash is salted for each trace, so that exports which are added up in one folder
 * never list one id twice.
 */
#pragma once

#include "model/event.h"
#include "replay/stacks.h"

struct named_stack {
    int64_t id; /* positive */
    const struct kept_stack *kept;
    const char *host;
};

/* Zero is empty. */
struct stack_ids {
    uint64_t salt;
    struct stack_table table;
    ARRAY(struct named_stack *) all; /* in the order of their coming */

    struct map by_number, by_id;
    uint64_t pass;
};

/* `pass` tells apart the inputs that stacks come from. `host` is copied. NULL without memory. */
const struct named_stack *stack_ids_add(struct stack_ids *ids, uint64_t pass,
                                        const struct event *event, const char *host);

static inline const struct named_stack *stack_ids_find(const struct stack_ids *ids, int64_t id)
{
    return map_get(&ids->by_id, (uint64_t)id);
}

/* Leaves it empty, with another salt. So it may be used again, and gives no id a second time. */
void stack_ids_deinit(struct stack_ids *ids);
