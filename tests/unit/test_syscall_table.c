#include "unit.h"

#include "record/sources/syscalls/plans.h"

static const struct call_parameter *parameter_named(const struct call_row *row, const char *name)
{
    for (size_t i = 0; i < call_parameter_count(row); i++)
        if (strcmp(row->parameters[i].name, name) == 0)
            return &row->parameters[i];
    return NULL;
}

static void check_counts(const struct call_row *call, const struct call_row *row)
{
    for (size_t i = 0; i < call_parameter_count(row); i++) {
        const char *count = row->parameters[i].counted_by;
        if (!parameter_named(call, row->parameters[i].name) ||
            (count && strcmp(count, "ret") != 0 && !parameter_named(call, count)))
            fail_msg("%s: %s", call->name, row->parameters[i].name);
    }
}

TEST(rows_refer_to_parameters_that_exist)
{
    struct call_table table;
    call_table_init(&table);
    for (size_t number = 0; number < COUNT_OF(table.calls); number++) {
        const struct call_row *call = table.calls[number].row;
        for (size_t i = 0; call && i <= table.calls[number].variant_count; i++) {
            check_counts(call, call + i);
            if (!i)
                continue;
            /* A plan has one selector for all of its variants. */
            assert_non_null(parameter_named(call, call[i].selector));
            assert_string_equal(call[i].selector, call[1].selector);
            assert_int_equal(call[i].mask, call[1].mask);
        }
    }
}

TEST(every_plan_fits_what_the_kernel_programs_expect)
{
    AUTO_FREE struct call_plans *plans = calloc(1, sizeof *plans);
    CLEANUP(arena_deinit) struct arena arena = {0};
    assert_ok(call_plans_init(plans, &arena, &(struct text_list){0}, true));
    for (size_t index = 0; index < plans->count; index++) {
        for (size_t side = 0; side < SIDES; side++) {
            const struct plan *plan = &plans->plans[index];
            const struct call_layout *layout = call_plans_layout(plans, (uint32_t)index);
            const struct event_type *type = &layout->sides[side].type;
            assert_memory_equal(plan->steps, layout->plan.steps, sizeof plan->steps);
            assert_in_range(plan->words[side], 0, ARGUMENTS_MAX + 2);
            assert_in_range(plan->step_count[side], 0, ARGUMENTS_MAX);
            for (size_t i = 0; i < plan->step_count[side]; i++)
                assert_in_range(plan->steps[side][i].unit * plan->steps[side][i].most, 0,
                                CHUNK_SIZE);
            for (uint32_t i = 0; i < type->field_count; i++)
                assert_int_equal(event_type_field(type, type->fields[i].name), i);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_refer_to_parameters_that_exist),
        cmocka_unit_test(every_plan_fits_what_the_kernel_programs_expect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
