/* Critical paths through made-up traces, for the orders of events that a real run gives by chance.
 */
#include <errno.h>
#include <sys/mman.h>

#include "analysis/why/path.h"
#include "model/cpu_context.h"
#include "model/task_state.h"
#include "store/writer.h"
#include "unit.h"

enum {
    VICTIM = 1,
    HOLDER,
    EARLIER_VICTIM,
    PASSER_BY,
    LOCK = 0x1000,
    FUTEX_WAIT_PRIVATELY = 128,
};

static const struct field switch_fields[] = {{"prev_state", KIND_SIGNED},
                                             {"next_tid", KIND_SIGNED}};
static const struct field waking_fields[] = {{"tid", KIND_SIGNED}, {"context", KIND_SIGNED}};
static const struct field futex_fields[] = {
    {"uaddr", KIND_UNSIGNED}, {"op", KIND_UNSIGNED}, {"val", KIND_UNSIGNED}};
static const struct field attach_fields[] = {{"state", KIND_SIGNED}};
static const struct field exit_fields[] = {{"ret", KIND_SIGNED}};
static const struct field lost_fields[] = {{"count", KIND_UNSIGNED}, {"duration", KIND_UNSIGNED}};

static const struct event_type switch_type = {"sched_switch", FIELDS(switch_fields)};
static const struct event_type waking_type = {"sched_waking", FIELDS(waking_fields)};
static const struct event_type futex_type = {"syscall_entry_futex", FIELDS(futex_fields)};
static const struct event_type futex_exit_type = {"syscall_exit_futex", FIELDS(exit_fields)};
static const struct event_type write_type = {"syscall_entry_write", FIELDS(exit_fields)};
static const struct event_type write_exit_type = {"syscall_exit_write", FIELDS(exit_fields)};
static const struct event_type poll_type = {"syscall_entry_poll", FIELDS(exit_fields)};
static const struct event_type poll_exit_type = {"syscall_exit_poll", FIELDS(exit_fields)};
static const struct event_type loss_type = {EVENT_LOST, FIELDS(lost_fields)};

static const struct event_type attach_type = {"sched_process_attach", FIELDS(attach_fields)};

static struct writer *writer;
static int trace;
static const char *next_file; /* behind the descriptor of the next event, or NULL */

/* Each thread has a CPU of its own. */
static void add(uint64_t ts, int32_t tid, const struct event_type *type, const int64_t numbers[3])
{
    struct value values[] = {value_signed(numbers[0]), value_signed(numbers[1]),
                             value_signed(numbers[2])};
    struct event_file file = {
        .fd = 3, .name = next_file, .length = next_file ? (uint32_t)strlen(next_file) : 0};
    writer_add(writer, &(struct event){ts, type, values, tid ? &(struct task){1, tid, "t"} : NULL,
                                       .cpu = tid ?: (int32_t)numbers[1], .files = &file,
                                       .file_count = next_file != NULL});
    next_file = NULL;
}
#define ADD(ts, tid, type, ...) add(ts, tid, &(type), (const int64_t[3]){__VA_ARGS__})

static void begin(void)
{
    static const struct attribute facts[] = {
        {"sources", "sched"}, {"target", "-a"}, {"syscalls", "all"}};
    trace = memfd_create("trace", 0);
    assert_ok(writer_create(
        &(struct writer_options){trace, .attributes = facts, .attribute_count = COUNT_OF(facts)},
        &writer));
    for (int32_t tid = VICTIM; tid <= PASSER_BY; tid++)
        ADD(1, tid, attach_type, STATE_RUNNABLE);
}

static void block(uint64_t ts, int32_t tid)
{
    ADD(ts, tid, switch_type, STATE_SLEEPING, 0);
}

static void wait_for_lock(uint64_t ts, int32_t tid)
{
    ADD(ts, tid, futex_type, LOCK, FUTEX_WAIT_PRIVATELY, 2);
    block(ts, tid);
}

static void wake(uint64_t ts, int32_t waker, int32_t tid, enum cpu_context context)
{
    ADD(ts, waker, waking_type, tid, context);
    ADD(ts, 0, switch_type, STATE_RUNNABLE, tid);
}

/* The victim's path from 100 to 200, as "TID STATE FROM-TO, ...". */
static void assert_path(const char *expected)
{
    assert_ok(writer_finish(writer, 300));
    writer_destroy(writer);
    lseek(trace, 0, SEEK_SET);
    struct span_instance span = {"span", 100, 100, {1, VICTIM}};
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    CLEANUP(timeline_destroy_scoped) struct timeline *timeline = NULL;
    CLEANUP(critical_path_deinit) struct critical_path path = {0};
    assert_ok(input_open_fd(trace, "the trace", &input));
    assert_ok(timeline_create(input, &span, 1, &timeline));
    assert_ok(input_run(input));
    assert_ok(critical_path_find(timeline, &span, &path));
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < path.segments.count; i++) {
        const struct path_segment *segment = &path.segments.items[i];
        buffer_printf(&text, "%s%d %s %d-%d", i ? ", " : "", segment->task.tid,
                      path_state_name(segment->state), (int)segment->ts,
                      (int)(segment->ts + segment->dur));
    }
    assert_string_equal(buffer_text(&text), expected);
}

TEST(a_thread_that_only_passes_a_lock_on_is_not_blamed_for_the_whole_wait)
{
    begin();
    ADD(10, 0, switch_type, STATE_RUNNABLE, HOLDER);
    block(20, PASSER_BY);
    wait_for_lock(50, EARLIER_VICTIM);
    wait_for_lock(110, VICTIM);
    wake(170, 0, PASSER_BY, CONTEXT_IRQ);
    wake(180, HOLDER, EARLIER_VICTIM, CONTEXT_THREAD);
    ADD(181, EARLIER_VICTIM, futex_exit_type, 0);
    wait_for_lock(182, EARLIER_VICTIM);
    wake(190, PASSER_BY, VICTIM, CONTEXT_THREAD);
    assert_path("1 running 100-110, 2 running 110-180, 4 running 180-190, 1 running 190-200");
}

TEST(a_signal_releases_no_lock)
{
    begin();
    ADD(10, 0, switch_type, STATE_RUNNABLE, HOLDER);
    wait_for_lock(50, EARLIER_VICTIM);
    wait_for_lock(110, VICTIM);
    wake(150, PASSER_BY, EARLIER_VICTIM, CONTEXT_THREAD);
    ADD(150, EARLIER_VICTIM, futex_exit_type, -EINTR);
    wake(170, PASSER_BY, VICTIM, CONTEXT_THREAD);
    ADD(170, VICTIM, futex_exit_type, -EINTR);
    wait_for_lock(171, VICTIM);
    wake(190, HOLDER, VICTIM, CONTEXT_THREAD);
    ADD(190, VICTIM, futex_exit_type, 0);
    assert_path("1 running 100-110, 2 running 110-170, 1 running 170-171, 2 running 171-190, "
                "1 running 190-200");
}

TEST(a_wait_that_a_signal_ends_for_good_is_not_followed)
{
    begin();
    wait_for_lock(110, VICTIM);
    wake(170, PASSER_BY, VICTIM, CONTEXT_THREAD);
    ADD(170, VICTIM, futex_exit_type, -EINTR);
    assert_path("1 running 100-110, 1 blocked 110-170, 1 running 170-200");
}

TEST(a_timeout_is_the_cause_only_if_the_thread_acts_on_it)
{
    for (int acts = 0; acts < 2; acts++) {
        begin();
        ADD(10, 0, switch_type, STATE_RUNNABLE, HOLDER);
        ADD(110, VICTIM, poll_type, 0);
        block(110, VICTIM);
        wake(170, 0, VICTIM, CONTEXT_IRQ);
        ADD(170, VICTIM, poll_exit_type, 0);
        ADD(170, VICTIM, write_type, 0);
        ADD(170, VICTIM, write_exit_type, acts ? 1 : -EAGAIN);
        ADD(171, VICTIM, poll_type, 0);
        block(171, VICTIM);
        wake(190, HOLDER, VICTIM, CONTEXT_THREAD);
        ADD(190, VICTIM, poll_exit_type, 1);
        assert_path(acts ? "1 running 100-110, 1 timer 110-170, 1 running 170-171, "
                           "2 running 171-190, 1 running 190-200"
                         : "1 running 100-110, 2 running 110-170, 1 running 170-171, "
                           "2 running 171-190, 1 running 190-200");
    }
}

TEST(a_packet_is_from_the_thread_that_was_sending_only_if_the_sockets_match)
{
    for (int matches = 0; matches < 2; matches++) {
        begin();
        ADD(10, 0, switch_type, STATE_RUNNABLE, PASSER_BY);
        ADD(110, VICTIM, poll_type, 0);
        block(110, VICTIM);
        next_file = "tcp:127.0.0.1:80->127.0.0.1:5000";
        ADD(189, PASSER_BY, write_type, 0);
        wake(190, PASSER_BY, VICTIM, CONTEXT_SOFTIRQ);
        next_file =
            matches ? "tcp:127.0.0.1:5000->127.0.0.1:80" : "tcp:192.0.2.1:6000->192.0.2.2:80";
        ADD(190, VICTIM, poll_exit_type, 1);
        assert_path(matches ? "1 running 100-110, 4 running 110-190, 1 running 190-200"
                            : "1 running 100-110, 1 network 110-190, 1 running 190-200");
    }
}

TEST(an_interrupted_thread_is_no_waker)
{
    for (enum cpu_context context = CONTEXT_SOFTIRQ; context <= CONTEXT_IRQ; context++) {
        begin();
        block(110, VICTIM);
        wake(190, PASSER_BY, VICTIM, context);
        assert_path("1 running 100-110, 1 blocked 110-190, 1 running 190-200");
    }
}

TEST(a_wake_up_just_before_the_switch_leaves_the_thread_runnable)
{
    begin();
    ADD(10, 0, switch_type, STATE_RUNNABLE, VICTIM);
    ADD(109, HOLDER, waking_type, VICTIM, CONTEXT_THREAD);
    block(110, VICTIM);
    ADD(150, 0, switch_type, STATE_RUNNABLE, VICTIM);
    assert_path("1 running 100-110, 1 runnable 110-150, 1 running 150-200");
}

TEST(lost_events_are_not_guessed_across)
{
    begin();
    ADD(10, 0, switch_type, STATE_RUNNABLE, HOLDER);
    block(110, VICTIM);
    ADD(120, 0, loss_type, 5, 20);
    wake(190, HOLDER, VICTIM, CONTEXT_THREAD);
    assert_path("1 running 100-110, 1 blocked 110-120, 1 lost 120-190, 1 running 190-200");
}

TEST(a_missing_switch_makes_the_time_unknown)
{
    begin();
    block(110, VICTIM);
    block(150, VICTIM);
    wake(190, 0, VICTIM, CONTEXT_IRQ);
    assert_path("1 running 100-110, 1 unknown 110-150, 1 blocked 150-190, 1 running 190-200");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_only_passes_a_lock_on_is_not_blamed_for_the_whole_wait),
        cmocka_unit_test(a_signal_releases_no_lock),
        cmocka_unit_test(a_wait_that_a_signal_ends_for_good_is_not_followed),
        cmocka_unit_test(a_timeout_is_the_cause_only_if_the_thread_acts_on_it),
        cmocka_unit_test(a_packet_is_from_the_thread_that_was_sending_only_if_the_sockets_match),
        cmocka_unit_test(an_interrupted_thread_is_no_waker),
        cmocka_unit_test(a_wake_up_just_before_the_switch_leaves_the_thread_runnable),
        cmocka_unit_test(lost_events_are_not_guessed_across),
        cmocka_unit_test(a_missing_switch_makes_the_time_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
