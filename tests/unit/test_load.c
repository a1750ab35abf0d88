#include "record/spread/load.h"

#include "base/clock.h"
#include "unit.h"

struct machine {
    struct load load;
    uint64_t now, published;
    bool is_heavy;
    unsigned changes;
};

/* Rounds in which a byte takes 2 ns on one thread, and that thread would be so busy. */
static void run_for(struct machine *machine, uint64_t duration, double cpus)
{
    uint64_t period = 5 * MILLISECOND, bytes = (uint64_t)(cpus * (double)period / 2);
    for (uint64_t end = machine->now + duration; machine->now < end;) {
        load_note_arrivals(&machine->load, machine->now += period, machine->published += bytes);
        bool is_heavy = load_is_heavy(&machine->load, machine->is_heavy);
        machine->changes += is_heavy != machine->is_heavy;
        machine->is_heavy = is_heavy;
        if (is_heavy) {
            load_note_cost(&machine->load.decoding, 2 * bytes, bytes);
            load_note_cost(&machine->load.encoding, bytes, bytes);
        } else {
            load_note_cost(&machine->load.alone, 2 * bytes, bytes);
        }
    }
}

TEST(threads_come_with_the_first_heavy_round_and_go_with_the_load)
{
    struct machine machine = {0};
    load_init(&machine.load);
    run_for(&machine, SECOND, 0.1);
    assert_false(machine.is_heavy);
    run_for(&machine, 5 * MILLISECOND, 4.1);
    assert_true(machine.is_heavy);
    run_for(&machine, SECOND, 4.1);
    assert_int_equal(load_threads(&machine.load, &machine.load.decoding), 13);
    assert_int_equal(load_threads(&machine.load, &machine.load.encoding), 7);
    run_for(&machine, 4 * SECOND, 0.1);
    assert_false(machine.is_heavy);
    assert_int_equal(machine.changes, 2);
}

TEST(a_load_near_the_limit_does_not_start_and_end_threads_again_and_again)
{
    struct machine machine = {0};
    load_init(&machine.load);
    for (int i = 0; i < 10; i++) {
        run_for(&machine, SECOND, 0.5);
        run_for(&machine, SECOND, 0.7);
    }
    assert_int_equal(machine.changes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_come_with_the_first_heavy_round_and_go_with_the_load),
        cmocka_unit_test(a_load_near_the_limit_does_not_start_and_end_threads_again_and_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
