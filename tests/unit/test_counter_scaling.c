#include "record/sources/counters/scaling.h"

#include "unit.h"

static bool update(struct scaled_count *scaled, uint64_t count, uint64_t enabled, uint64_t running)
{
    return scaled_count_update(scaled, (struct perf_totals){count, enabled, running});
}

TEST(a_counter_that_always_runs_is_exact)
{
    struct scaled_count scaled = {0};
    assert_true(update(&scaled, (UINT64_C(1) << 53) - 1, 3, 3));
    assert_int_equal(scaled.estimate, (UINT64_C(1) << 53) - 1);
}

TEST(each_period_is_scaled_by_its_own_share)
{
    struct scaled_count scaled = {0};
    assert_true(update(&scaled, 100, 1000, 250));
    assert_int_equal(scaled.estimate, 400);
    /* Scaling the totals instead would give 1,760. */
    assert_true(update(&scaled, 1100, 2000, 1250));
    assert_int_equal(scaled.estimate, 1400);
}

TEST(a_period_without_a_turn_is_not_zero)
{
    struct scaled_count scaled = {0};
    assert_false(update(&scaled, 0, 1000, 0));
    assert_true(update(&scaled, 50, 2000, 500));
    assert_int_equal(scaled.estimate, 200);
}

TEST(a_sleeping_thread_counts_zero)
{
    struct scaled_count scaled = {0};
    assert_true(update(&scaled, 10, 100, 50));
    assert_true(update(&scaled, 10, 100, 50));
    assert_int_equal(scaled.estimate, 20);
}

TEST(a_total_that_falls_is_ignored)
{
    struct scaled_count scaled = {0};
    assert_true(update(&scaled, 100, 100, 100));
    assert_false(update(&scaled, 90, 110, 110));
    assert_true(update(&scaled, 120, 120, 120));
    assert_int_equal(scaled.estimate, 120);
}

TEST(large_totals_do_not_overflow)
{
    struct scaled_count scaled = {0};
    assert_true(update(&scaled, UINT64_C(1) << 45, UINT64_C(1) << 44, UINT64_C(1) << 43));
    assert_int_equal(scaled.estimate, UINT64_C(1) << 46);
}

TEST(time_on_another_kind_of_core_is_not_multiplexing)
{
    struct perf_totals sum = {0};
    perf_totals_merge(&sum, (struct perf_totals){900, 1000, 300});
    perf_totals_merge(&sum, (struct perf_totals){700, 1000, 700});
    struct scaled_count scaled = {0};
    assert_true(scaled_count_update(&scaled, sum));
    assert_int_equal(scaled.estimate, 1600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_counter_that_always_runs_is_exact),
        cmocka_unit_test(each_period_is_scaled_by_its_own_share),
        cmocka_unit_test(a_period_without_a_turn_is_not_zero),
        cmocka_unit_test(a_sleeping_thread_counts_zero),
        cmocka_unit_test(a_total_that_falls_is_ignored),
        cmocka_unit_test(large_totals_do_not_overflow),
        cmocka_unit_test(time_on_another_kind_of_core_is_not_multiplexing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
