#include "analysis/report/waits.h"
#include "output/flame/graph.h"
#include "unit.h"

static struct error *append(void *context, const void *data, size_t size)
{
    buffer_append(context, data, size);
    return NULL;
}

TEST(stacks_fold_and_recursion_counts_once)
{
    const struct module user = {"/bin/x"};
    const struct module kernel = {"[kernel]", MODULE_KERNEL};
    const struct frame frames[] = {
        {&kernel, 1, "f"}, {&user, 2, "f"}, {&user, 3, "a;b"}, {&user, 4, "f"}, {&user, 0x2a}};
    const struct stack whole = {frames, 5, STACK_ROOT, 1};
    const struct stack part = {frames + 1, 1, STACK_NO_RULE, 2};
    const struct stack other = {frames + 4, 1, STACK_ROOT, 1};
    const struct task tasks[] = {{1, 1, "one\n"}, {1, 2, "two"}};
    CLEANUP(profile_deinit) struct stack_profile profile = {0};
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks, &whole}, 2));
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks, &whole}, 3));
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks + 1, &part}, 1));
    /* Another input gives its serials to other stacks. */
    assert_true(profile_add(&profile, SIDE_BASELINE, &(struct event){.task = tasks, &other}, 7));
    assert_true(profile_finish(&profile));

    AUTO_BUFFER struct buffer out = {0};
    assert_ok(flame_write_folded(
        &profile, &(struct flame_options){.compares = true, .write = append, .context = &out}));
    assert_string_equal(buffer_text(&out), "one\\n;x+0x2a 7 0\n"
                                           "one\\n;x+0x2a;f;a:b;f;f_[k] 0 5\n"
                                           "two;[incomplete];f 0 1\n");
    size_t count;
    AUTO_FREE struct function_weight *functions = profile_functions(&profile, &count);
    assert_int_equal(count, 4);
    assert_int_equal(functions[0].symbol->kind, SYMBOL_KERNEL);
    assert_int_equal(functions[1].self, 1);
    assert_int_equal(functions[1].total, 6);
}

TEST(only_the_longest_waits_are_kept)
{
    CLEANUP(waits_deinit) struct longest_waits waits = {0};
    char name[16];
    for (unsigned i = 0; i < 1000; i++) {
        struct long_wait wait = {.event = &(struct event){.task = &(struct task){0}},
                                 .end = i * 7 % 1000};
        snprintf(wait.waker.comm, sizeof wait.waker.comm, "%u", i * 7 % 1000);
        assert_true(waits_add(&waits, &wait, false));
    }
    assert_int_equal(waits.held_up.kept, WAITS_KEPT);
    for (unsigned i = 0; i < WAITS_KEPT; i++) {
        snprintf(name, sizeof name, "%u", 999 - i);
        assert_int_equal(waits.held_up.longest[i].duration, 999 - i);
        assert_string_equal(waits.held_up.longest[i].waker.comm, name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_fold_and_recursion_counts_once),
        cmocka_unit_test(only_the_longest_waits_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
