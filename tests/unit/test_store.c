#include "store_sample.h"

static void assert_round_trip(const struct sample *sample)
{
    AUTO_OUTCOME outcome;
    outcome_read(&outcome, sample->bytes.data, sample->bytes.size);
    assert_ok(outcome.error);
    assert_all_but(&outcome, sample, 0, 0);
    const struct input_summary *summary = input_summary(outcome.input);
    assert_true(summary->complete);
    assert_int_equal(summary->start, SAMPLE_START);
    assert_int_equal(summary->end, sample->ts + 1);
    assert_int_equal(summary->bytes, sample->bytes.size);
    assert_int_equal(summary->attribute_count, COUNT_OF(sample_attributes));
    assert_int_equal(outcome.gaps, 0);
    assert_int_equal(outcome.ends, 1);
}

TEST(random_events_come_back_exactly)
{
    static const size_t sizes[] = {0, 1, 2, 9, 100, 1500};
    for (uint64_t seed = 0; seed < 120; seed++) {
        AUTO_SAMPLE sample;
        sample_create(&sample, seed, 3, sizes[seed % COUNT_OF(sizes)]);
        assert_round_trip(&sample);
    }
}

TEST(chunks_that_are_cut_by_size_come_back_exactly)
{
    for (uint64_t seed = 200; seed < 202; seed++) {
        AUTO_SAMPLE sample;
        sample_create(&sample, seed, 1, 120000);
        assert_round_trip(&sample);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_events_come_back_exactly),
        cmocka_unit_test(chunks_that_are_cut_by_size_come_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
