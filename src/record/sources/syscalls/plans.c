#include "record/sources/syscalls/plans.h"

static struct plan *set_plan(struct call_plans *plans, size_t index,
                             const struct call_layout *layout, bool is_selected)
{
    plans->layouts[index] = layout;
    plans->plans[index] = layout->plan;
    plans->plans[index].flags |= is_selected ? PLAN_SELECTED : 0;
    return &plans->plans[index];
}

static struct error *add_call(struct call_plans *plans, struct arena *arena,
                              const struct call_entry *entry, bool has_contents)
{
    const struct call_layout *layout = call_layout_create(arena, entry->row, NULL, has_contents);
    if (!layout)
        return error_no_memory();
    struct plan *plan = set_plan(plans, call_number(entry->row), layout, true);
    plan->first_variant = plans->count;
    for (unsigned i = 1; i <= entry->variant_count; i++) {
        const struct call_row *variant = entry->row + i;
        layout = call_layout_create(arena, entry->row, variant, has_contents);
        if (!layout)
            return error_no_memory();
        if (plans->count + variant->value_count > PLANS ||
            plan->variant_count + variant->value_count > VARIANTS_MAX)
            return error_failed("the table of system calls has too many variants");
        plan->selector = layout->plan.selector;
        plan->mask = layout->plan.mask;
        plan->variant_count += variant->value_count;
        /* An exit looks for its note before it chooses a variant. */
        plan->flags |= layout->plan.flags & PLAN_NOTED;
        for (uint32_t j = 0; j < variant->value_count; j++)
            set_plan(plans, plans->count++, layout, true)->value = variant->values[j];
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

struct error *call_plans_init(struct call_plans *plans, struct arena *arena,
                              const struct text_list *lists, bool has_contents)
{
    struct call_table table;
    struct call_selection selection;
    call_table_init(&table);
    TRY(call_selection_parse(&table, lists, &selection));
    const struct call_layout *unknown = unknown_layout_create(arena);
    if (!unknown)
        return error_no_memory();

    plans->count = PLAN_FIRST_VARIANT;
    bool follows_epoll = false;
    for (size_t number = 0; number < PLAN_UNKNOWN; number++) {
        const struct call_row *row = table.calls[number].row;
        if (!row) {
            set_plan(plans, number, unknown, selection.has[PLAN_UNKNOWN]);
        } else if (selection.has[number]) {
            TRY(add_call(plans, arena, &table.calls[number], has_contents));
            follows_epoll |= waits_on_epoll(row);
        } else {
            plans->plans[number].flags = row->traits;
        }
    }
    for (size_t index = PLAN_UNKNOWN; index < PLAN_FIRST_VARIANT; index++)
        set_plan(plans, index, unknown, selection.has[PLAN_UNKNOWN]);
    for (size_t index = 0; !follows_epoll && index < plans->count; index++)
        plans->plans[index].flags &= ~PLAN_REGISTERS;
    return NULL;
}
