/* Thread states, for orders of events that a real run gives only by chance. */
#include "replay/replay.h"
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

static const struct field lost_fields[] = {{"duration", KIND_UNSIGNED}};
static const struct event_type loss_type = {EVENT_LOST, FIELDS(lost_fields)};

static struct replay replay;
static struct input_summary summary;
static struct thread_totals totals[3]; /* by the id that each thread had first */

static void note_id(void *context, struct replay_thread *thread)
{
    (void)context;
    thread->data = &totals[thread->task.tid];
}

static void note_totals(void *context, struct replay_thread *thread)
{
    (void)context;
    if (thread->data)
        *(struct thread_totals *)thread->data = thread->totals;
}

static void begin(void)
{
    static const struct attribute sources = {"sources", "sched"};
    summary = (struct input_summary){.attributes = &sources, .attribute_count = 1};
    replay = (struct replay){{.thread_begin = note_id, .thread_end = note_totals},
                             .needs = REPLAY_STATES};
    replay_start(&replay, &summary);
}

static void add(uint64_t ts, const struct event_type *type, int32_t tid, int64_t first,
                int64_t second)
{
    const struct value values[] = {value_signed(first), value_signed(second)};
    assert_ok(replay_add(&replay,
                         &(struct event){ts, type, values, tid ? &(struct task){1, tid} : NULL}));
}

static void finish(uint64_t end)
{
    summary.end = end;
    assert_ok(replay_finish(&replay));
    replay_deinit(&replay);
}

static void expect_times(int32_t tid, uint64_t running, uint64_t runnable, uint64_t blocked,
                         uint64_t unknown)
{
    assert_int_equal(totals[tid].times[THREAD_RUNNING], running);
    assert_int_equal(totals[tid].times[THREAD_RUNNABLE], runnable);
    assert_int_equal(totals[tid].times[THREAD_BLOCKED], blocked);
    assert_int_equal(totals[tid].times[THREAD_UNKNOWN], unknown);
}

TEST(time_is_split_by_state)
{
    begin();
    add(0, &attach_type, 1, 0, 0);
    add(10, &switch_type, 1, 1, 99);
    add(110, &waking_type, 99, 1, 0);
    add(113, &switch_type, 99, 0, 1);
    /* Woken before it was quite off the CPU. */
    add(120, &waking_type, 99, 1, 0);
    add(123, &switch_type, 1, 1, 99);
    add(127, &switch_type, 99, 0, 1);
    add(130, &exit_type, 1, 0, 0);
    add(132, &switch_type, 1, 64, 99);
    finish(1000);
    expect_times(1, 25, 7, 100, 0);
}

TEST(time_that_a_loss_hides_is_unknown)
{
    begin();
    add(0, &attach_type, 1, 1, 0);
    add(10, &loss_type, 0, 40, 0);
    add(20, &switch_type, 99, 0, 1);
    add(60, &switch_type, 1, 0, 99);
    add(65, &switch_type, 99, 0, 1);
    finish(100);
    expect_times(1, 35, 5, 10, 50);
}

TEST(a_thread_keeps_its_time_through_exec)
{
    for (int old_tid = -1; old_tid <= 2; old_tid += 3) {
        begin();
        add(0, &attach_type, 1, 0, 0);
        add(0, &attach_type, 2, 0, 0);
        add(5, &exit_type, 1, 0, 0);
        add(20, &exec_type, 1, old_tid, 0);
        add(30, &switch_type, 1, 1, 99);
        finish(100);
        expect_times(2, 30, 0, 70, 0);
        expect_times(1, 5, 0, 0, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_is_split_by_state),
        cmocka_unit_test(time_that_a_loss_hides_is_unknown),
        cmocka_unit_test(a_thread_keeps_its_time_through_exec),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
