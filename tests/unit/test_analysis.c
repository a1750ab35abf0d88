#include "analysis/report/thread_times.h"
#include "analysis/report/waits.h"
#include "output/flame/graph.h"
#include "unit.h"

static const struct field switch_fields[] = {{"prev_state", KIND_ENUM}, {"next_tid", KIND_SIGNED}};
static const struct field waking_fields[] = {{"tid", KIND_SIGNED}};
static const struct field attach_fields[] = {{"state", KIND_ENUM}};
static const struct field exec_fields[] = {{"old_tid", KIND_SIGNED}};
static const struct event_type switch_type = {"sched_switch", FIELDS(switch_fields)};
static const struct event_type waking_type = {"sched_waking", FIELDS(waking_fields)};
static const struct event_type attach_type = {"sched_process_attach", FIELDS(attach_fields)};
static const struct event_type exec_type = {"sched_process_exec", FIELDS(exec_fields)};
static const struct event_type exit_type = {"sched_process_exit"};

#define TIMES CLEANUP(thread_times_deinit) struct thread_times

static void add(struct thread_times *times, uint64_t ts, const struct event_type *type, int32_t tid,
                int64_t first, int64_t second)
{
    const struct value values[] = {value_signed(first), value_signed(second)};
    struct thread_event_type described = thread_event_type_describe(type);
    thread_times_add(times, &described, &(struct event){ts, type, values, &(struct task){1, tid}});
}

static void expect_times(const struct thread *thread, uint64_t running, uint64_t runnable,
                         uint64_t blocked, uint64_t unknown)
{
    assert_int_equal(thread->times[THREAD_RUNNING], running);
    assert_int_equal(thread->times[THREAD_RUNNABLE], runnable);
    assert_int_equal(thread->times[THREAD_BLOCKED], blocked);
    assert_int_equal(thread->times[THREAD_UNKNOWN], unknown);
}

TEST(time_is_split_by_state)
{
    TIMES times = {0};
    add(&times, 0, &attach_type, 1, 0, 0);
    add(&times, 10, &switch_type, 1, 1, 99);
    add(&times, 110, &waking_type, 99, 1, 0);
    add(&times, 113, &switch_type, 99, 0, 1);
    /* Woken before it was quite off the CPU. */
    add(&times, 120, &waking_type, 99, 1, 0);
    add(&times, 123, &switch_type, 1, 1, 99);
    add(&times, 127, &switch_type, 99, 0, 1);
    add(&times, 130, &exit_type, 1, 0, 0);
    add(&times, 132, &switch_type, 1, 64, 99);
    thread_times_finish(&times, 1000, true);
    assert_int_equal(times.all.count, 1);
    expect_times(times.all.items[0], 25, 7, 100, 0);
}

TEST(time_that_a_loss_hides_is_unknown)
{
    TIMES times = {0};
    add(&times, 0, &attach_type, 1, 1, 0);
    thread_times_lose(&times, 10, 50);
    add(&times, 20, &switch_type, 99, 0, 1);
    add(&times, 60, &switch_type, 1, 0, 99);
    add(&times, 65, &switch_type, 99, 0, 1);
    thread_times_finish(&times, 100, true);
    expect_times(times.all.items[0], 35, 5, 10, 50);
}

TEST(a_thread_keeps_its_time_through_exec)
{
    for (int old_tid = -1; old_tid <= 2; old_tid += 3) {
        TIMES times = {0};
        add(&times, 0, &attach_type, 1, 0, 0);
        add(&times, 0, &attach_type, 2, 0, 0);
        add(&times, 5, &exit_type, 1, 0, 0);
        add(&times, 20, &exec_type, 1, old_tid, 0);
        add(&times, 30, &switch_type, 1, 1, 99);
        thread_times_finish(&times, 100, true);
        assert_int_equal(times.all.count, 2);
        expect_times(times.all.items[0], 30, 0, 70, 0);
        expect_times(times.all.items[1], 5, 0, 0, 0);
    }
}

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
    CLEANUP(profile_deinit) struct profile profile = {0};
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks, &whole}, 2));
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks, &whole}, 3));
    assert_true(profile_add(&profile, SIDE_MAIN, &(struct event){.task = tasks + 1, &part}, 1));
    /* Another input gives its serials to other stacks. */
    assert_true(profile_add(&profile, SIDE_BASELINE, &(struct event){.task = tasks, &other}, 7));
    profile_finish(&profile);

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
    static const struct field fields[] = {{"duration", KIND_UNSIGNED}, {"waker_comm", KIND_STRING}};
    static const struct event_type type = {"wait", FIELDS(fields)};
    CLEANUP(waits_deinit) struct waits waits = {0};
    char name[16];
    for (unsigned i = 0; i < 1000; i++) {
        snprintf(name, sizeof name, "%u", i * 7 % 1000);
        const struct value values[] = {value_unsigned(i * 7 % 1000), value_text(name)};
        assert_true(waits_add(&waits, &(struct event){i, &type, values, &(struct task){0}}));
    }
    assert_int_equal(waits.kept, WAITS_KEPT);
    for (unsigned i = 0; i < WAITS_KEPT; i++) {
        snprintf(name, sizeof name, "%u", 999 - i);
        assert_int_equal(waits.longest[i].duration, 999 - i);
        assert_string_equal(waits.longest[i].waker_comm, name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_is_split_by_state),
        cmocka_unit_test(time_that_a_loss_hides_is_unknown),
        cmocka_unit_test(a_thread_keeps_its_time_through_exec),
        cmocka_unit_test(stacks_fold_and_recursion_counts_once),
        cmocka_unit_test(only_the_longest_waits_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
