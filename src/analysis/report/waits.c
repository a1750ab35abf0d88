#include "analysis/report/waits.h"

enum {
    STACKS_SIZE_MAX = 4 << 20,
};

/* Waits that were once among the longest leave their stacks behind, so those are cleared out. */
static void compact(struct longest_waits *waits)
{
    struct stack_table kept = {0};
    for (struct kept_wait *wait = waits->longest; wait < waits->longest + waits->kept; wait++)
        wait->stack = stack_table_expand(&kept, stack_table_add(&kept, wait->stack));
    stack_table_forget_input(&kept);
    stack_table_deinit(&waits->stacks);
    waits->stacks = kept;
}

void waits_add(struct longest_waits *waits, const struct long_wait *wait)
{
    uint64_t duration = wait->end - wait->start;
    size_t place = COUNT_WHILE(waits->kept, i, waits->longest[i].duration >= duration);
    waits->count++;
    if (place == WAITS_KEPT)
        return;
    if (stack_table_size(&waits->stacks) > STACKS_SIZE_MAX)
        compact(waits);
    waits->kept += waits->kept < WAITS_KEPT;
    struct kept_wait *kept = &waits->longest[place];
    memmove(kept + 1, kept, (waits->kept - 1 - place) * sizeof *kept);
    *kept = (struct kept_wait){
        wait->end,
        duration,
        *wait->event->task,
        wait->waker,
        wait->state,
        wait->is_open,
        stack_table_expand(&waits->stacks, stack_table_add(&waits->stacks, wait->event->stack))};
}

void waits_deinit(struct longest_waits *waits)
{
    stack_table_deinit(&waits->stacks);
}
