#include "record/sources/syscalls/plans.h"

/* Keeps the call's variants in order of their values, as the kernel programs search them. */
static void insert_variant(struct call_plans *plans, uint32_t first, const struct plan *variant,
                           struct plan_origin origin)
{
    uint32_t place = plans->count++;
    for (; place > first && plans->plans[place - 1].value > variant->value; place--) {
        plans->plans[place] = plans->plans[place - 1];
        plans->origins[place] = plans->origins[place - 1];
    }
    plans->plans[place] = *variant;
    plans->origins[place] = origin;
}

static struct error *add_call(struct call_plans *plans, uint16_t index)
{
    const struct call_entry *entry = &plans->table.calls[index];
    struct plan *plan = &plans->plans[index];
    call_plan_init(plan, entry, NULL, plans->has_contents);
    plan->flags |= PLAN_SELECTED;
    plan->first_variant = plans->count;
    for (uint16_t i = 1; i <= entry->variant_count; i++) {
        const struct call_row *row = entry->row + i;
        if (plans->count + row->value_count > PLANS ||
            plan->variant_count + row->value_count > VARIANTS_MAX)
            return error_failed("the table of system calls has too many variants");
        struct plan variant;
        call_plan_init(&variant, entry, row, plans->has_contents);
        variant.flags |= PLAN_SELECTED;
        plan->selector = variant.selector;
        plan->mask = variant.mask;
        plan->variant_count += row->value_count;
        /* An exit looks for its note before it chooses a variant. */
        plan->flags |= variant.flags & PLAN_NOTED;
        for (uint32_t j = 0; j < row->value_count; j++) {
            variant.value = row->values[j];
            insert_variant(plans, plan->first_variant, &variant, (struct plan_origin){index, i});
        }
    }
    return NULL;
}

static bool waits_on_epoll(const struct call_row *row)
{
    for (size_t i = 0; i < call_parameter_count(row); i++)
        if (row->parameters[i].shape && row->parameters[i].shape->action == ACTION_EPOLL)
            return true;
    return false;
}

/*
 * On arm64, an exec that changes the width of the program keeps its number, which at the exit is
 * then that of some other call. x86-64 gives it the new program's number for execve.
 */
static void expect_execs_of_other_width(struct call_plans *plans)
{
#if defined(__aarch64__)
    for (size_t number = 0; number < PLAN_UNKNOWN; number++) {
        struct plan *wide = &plans->plans[number], *narrow = wide + PLAN_FIRST_NARROW;
        if ((wide->flags | narrow->flags) & PLAN_EXEC) {
            wide->flags |= PLAN_RENUMBERED;
            narrow->flags |= PLAN_RENUMBERED;
        }
    }
#else
    (void)plans;
#endif
}

struct error *call_plans_init(struct call_plans *plans, struct arena *arena,
                              const struct text_list *lists, bool has_contents)
{
    struct call_selection selection;
    call_table_init(&plans->table);
    TRY(call_selection_parse(&plans->table, lists, &selection));
    const struct call_layout *unknown = unknown_layout_create(arena);
    if (!unknown)
        return error_no_memory();

    plans->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    plans->arena = arena;
    plans->has_contents = has_contents;
    plans->has_io_uring = selection.has_io_uring;
    plans->count = PLAN_FIRST_VARIANT;
    bool follows_epoll = false;
    for (size_t index = 0; index < PLAN_FIRST_VARIANT; index++) {
        const struct call_row *row = plans->table.calls[index].row;
        plans->origins[index].call = (uint16_t)index;
        if (!row) {
            plans->layouts[index] = unknown;
            plans->plans[index] = unknown->plan;
            plans->plans[index].flags |= selection.has[PLAN_UNKNOWN] ? PLAN_SELECTED : 0;
        } else if (selection.has[index]) {
            TRY(add_call(plans, (uint16_t)index));
            follows_epoll |= waits_on_epoll(row);
        } else {
            plans->plans[index].flags = row->traits;
        }
    }
    expect_execs_of_other_width(plans);
    for (size_t index = 0; !follows_epoll && index < plans->count; index++)
        plans->plans[index].flags &= ~PLAN_REGISTERS;
    return NULL;
}

const char *call_plans_name(const struct call_plans *plans, uint32_t index)
{
    const struct call_entry *entry = &plans->table.calls[plans->origins[index].call];
    return entry->row ? entry->named_by->name : UNKNOWN_CALL;
}

const struct call_layout *call_plans_make_layout(struct call_plans *plans, uint32_t index)
{
    struct plan_origin origin = plans->origins[index];
    const struct call_entry *entry = &plans->table.calls[origin.call];
    const struct call_row *variant = origin.variant ? entry->row + origin.variant : NULL;
    pthread_mutex_lock(&plans->lock);
    const struct call_layout *layout =
        plans->layouts[index]
            ?: call_layout_create(plans->arena, entry, variant, plans->has_contents);
    __atomic_store_n(&plans->layouts[index], layout, __ATOMIC_RELEASE);
    const struct plan *call = &plans->plans[origin.call];
    for (uint32_t i = call->first_variant; i < call->first_variant + call->variant_count; i++)
        if (plans->origins[i].variant == origin.variant)
            __atomic_store_n(&plans->layouts[i], layout, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&plans->lock);
    return layout;
}
