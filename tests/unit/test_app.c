#include "unit.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/time_namespace.h"
#include "binary/app_definition.h"
#include "record/sources/app/callers.h"
#include "record/sources/app/timebase.h"

#define assert_offset(type, member, offset) assert_int_equal(offsetof(struct type, member), offset)

/* Programs in the field have these numbers compiled in. To change one is to break them. */
TEST(the_layout_is_as_released)
{
    assert_int_equal(sizeof(struct app_door), 8192);
    assert_offset(app_door, address, 8);
    assert_offset(app_door, gate, 16);
    assert_offset(app_door, mail[1], 64 + 1016);

    assert_offset(app_hello, request, 8);
    assert_offset(app_hello, error, 12);
    assert_offset(app_hello, key, 16);
    assert_offset(app_hello, clock_offset, 48);
    assert_offset(app_hello, pid_namespace, 56);
    assert_offset(app_hello, pid, 64);
    assert_offset(app_hello, geometry, 72);
    assert_offset(app_hello, geometry.block_count, 140);

    assert_int_equal(sizeof(struct app_region), 128);
    assert_offset(app_region, control, 8);
    assert_offset(app_region, stocked, 12);
    assert_offset(app_region, lost, 64);
    assert_offset(app_region, ring_count, 72);
    assert_offset(app_region, catalog_size, 76);
    assert_offset(app_region, abandoned, 80);

    assert_int_equal(sizeof(struct app_ring), 128);
    assert_offset(app_ring, lost, 8);
    assert_offset(app_ring, lost_time, 16);
    assert_offset(app_ring, first_block, 24);
    assert_offset(app_ring, tail, 64);

    assert_int_equal(sizeof(struct app_record), 16);
    assert_offset(app_record, type, 4);
    assert_offset(app_record, cpu, 6);
    assert_offset(app_thread, name, 8);
    assert_offset(app_stack, sp, 8);
    assert_offset(app_stack, size, 24);

    assert_int_equal(sizeof(struct weft_trace_site), 48);
    assert_offset(weft_trace_site, off_at, 8);
    assert_offset(weft_trace_site, on_at, 12);
    assert_offset(weft_trace_site, definition, 32);
    assert_offset(weft_trace_site, labels, 40);
    assert_offset(weft_trace_value, count, 8);
    assert_offset(weft_trace_label, value, 8);
}

TEST(the_numbers_are_as_released)
{
    const int kinds[] = {
        WEFT_TRACE_EVENT,     WEFT_TRACE_BEGIN,         WEFT_TRACE_END,
        WEFT_TRACE_BEGIN_ID,  WEFT_TRACE_END_ID,        WEFT_TRACE_SCOPE_BEGIN,
        WEFT_TRACE_SCOPE_END, WEFT_TRACE_CHANNEL_BEGIN, WEFT_TRACE_CHANNEL_END,
        WEFT_TRACE_COUNTER,   WEFT_TRACE_DELTA,         WEFT_TRACE_MARK,
        WEFT_TRACE_IMAGE,     WEFT_TRACE_FLOW,
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(kinds[i], i);
    const int types[] = {
        WEFT_TRACE_U8,  WEFT_TRACE_U16,     WEFT_TRACE_U32,  WEFT_TRACE_U64,    WEFT_TRACE_I8,
        WEFT_TRACE_I16, WEFT_TRACE_I32,     WEFT_TRACE_I64,  WEFT_TRACE_BOOL,   WEFT_TRACE_F32,
        WEFT_TRACE_F64, WEFT_TRACE_POINTER, WEFT_TRACE_ENUM, WEFT_TRACE_COLOUR,
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_int_equal(types[i], i + 1);
    const int others[] = {
        WEFT_TRACE_STRING, WEFT_TRACE_BYTES,   WEFT_TRACE_ARRAY, WEFT_LEVEL_DEBUG,
        WEFT_LEVEL_INFO,   WEFT_LEVEL_WARNING, WEFT_LEVEL_ERROR, APP_ASK,
        APP_JOIN,          APP_FAILED,         APP_USE_COUNTER,  APP_BLOCK,
        APP_CLOSED,        APP_RECORD_THREAD,  APP_RECORD_GAP,   APP_RECORD_TOO_LARGE,
        APP_HAS_STACK,
    };
    const int released[] = {32, 33, 64, 10, 20, 30, 40, 1, 2, 3, 1, 2, 4, 1, 2, 3, 1};
    assert_memory_equal(others, released, sizeof(released));
    assert_string_equal(APP_DOOR_SIGN APP_PUBLIC_SOCKET, "weft-trace-door:weft-trace.");
}

TEST(a_definition_is_refused_when_cut_and_never_overread)
{
    static const char whole[] = "\xf7wef\x74\x9d\xe5\x01"
                                "\x07\0\0\0"
                                "\x0d\0\x09\x14"
                                "\x07\0"
                                "p\0"
                                "0n\0"
                                "f\0"
                                "value";
    struct definition definition;
    assert_int_equal(definition_parse((const uint8_t *)whole, sizeof(whole), &definition),
                     sizeof(whole));
    assert_string_equal(definition.field_names[0], "value");
    assert_string_equal(definition_annotation(&definition), "counter");

    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t size = 1 + random_next(&seed) % sizeof(whole);
        AUTO_FREE uint8_t *copy = malloc(size);
        memcpy(copy, whole, size);
        assert_int_equal(definition_parse(copy, size, &definition),
                         size == sizeof(whole) ? size : 0);
        copy[random_next(&seed) % size] = (uint8_t)(random_next(&seed) % 20);
        size_t taken = definition_parse(copy, size, &definition);
        assert_true(taken <= size);
        for (size_t i = 0; taken && i < definition.field_count; i++)
            assert_true(strchr(definition.field_names[i], '\0') < (char *)copy + taken);
    }
}

TEST(globs)
{
    static const struct {
        const char *glob;
        bool matches;
    } cases[] = {
        {"*", true},       {"shop:order", true},  {"shop:*", true}, {"*o*o*", true},
        {"s?op:*r", true}, {"shop:order*", true}, {"shop", false},  {"shop:order?", false},
        {"*e", false},     {"", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(app_glob_matches(cases[i].glob, strlen(cases[i].glob), "shop:order"),
                         cases[i].matches);
}

TEST(clock_offsets)
{
    assert_int_equal(time_namespace_parse_offset("monotonic        5000         7\nboottime 1 0\n"),
                     5000 * SECOND + 7);
    assert_int_equal(time_namespace_parse_offset("monotonic -2 500000000\n"),
                     -1500 * (int64_t)MILLISECOND);
    assert_int_equal(time_namespace_parse_offset(""), 0);
}

/* Ten hours in which NTP keeps changing the clock's rate, by up to its limit of 500 ppm. */
TEST(conversion_stays_true_for_hours)
{
    static struct timebase timebase;
    uint64_t seed = 2;
    struct clock_anchor last = {UINT64_C(1) << 55, 1000 * SECOND};
    timebase_add(&timebase, last);
    while (last.ns < 37000 * SECOND) {
        /* Mostly a round of a 2.5 GHz counter; now and then a recorder that was stopped. */
        uint64_t ticks = random_next(&seed) % 5000 ? 25000000 : 50 * SECOND;
        double rate = 0.4 * (1 + ((double)(random_next(&seed) % 1001) - 500) / 1e6);
        struct clock_anchor next = {last.ticks + ticks, last.ns + (uint64_t)((double)ticks * rate)};
        timebase_add(&timebase, next);
        for (int i = 0; i < 2; i++) {
            uint64_t part = random_next(&seed) % ticks;
            uint64_t truth = last.ns + (uint64_t)((double)part * rate);
            assert_in_range(timebase_convert(&timebase, last.ticks + part), truth - 15, truth + 2);
        }
        last = next;
    }
    assert_int_equal(timebase_convert(&timebase, UINT64_MAX), last.ns);
    assert_true(timebase_convert(&timebase, 0) < last.ns);

    /* The counter starts again. */
    timebase_add(&timebase, (struct clock_anchor){100, last.ns + 10});
    timebase_add(&timebase, (struct clock_anchor){300, last.ns + 110});
    assert_int_equal(timebase_convert(&timebase, 200), last.ns + 60);
}

/* Takes connections from the slot, until it finds a negative one. */
static void *call_and_hang_up(void *slot)
{
    for (int fd; (fd = __atomic_exchange_n((int *)slot, 0, __ATOMIC_SEQ_CST)) >= 0;) {
        if (!fd)
            continue;
        send(fd, &(struct app_hello){.magic = APP_MAGIC}, sizeof(struct app_hello), 0);
        close(fd);
    }
    return NULL;
}

static void count_call(void *count, const struct incoming_call *call)
{
    (void)call;
    ++*(size_t *)count;
}

/* On two idle CPUs, a few of these calls come and end in the middle of one recv. */
TEST(a_caller_that_hangs_up_at_once_is_heard)
{
    struct callers callers;
    assert_null(callers_init(&callers));
    AUTO_CLOSE int always_ready = eventfd(1, 0);
    assert_int_equal(
        epoll_ctl(callers.events, EPOLL_CTL_ADD, always_ready, &(struct epoll_event){EPOLLIN}), 0);
    int slot = 0;
    pthread_t caller;
    assert_int_equal(pthread_create(&caller, NULL, call_and_hang_up, &slot), 0);
    size_t made = 0, heard = 0;
    for (uint64_t end = clock_now() + 2 * SECOND; clock_now() < end; made++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
        assert_true(ARRAY_PUSH(&callers.waiting, (struct incoming_call){ends[0]}));
        __atomic_store_n(&slot, ends[1], __ATOMIC_SEQ_CST);
        while (callers.waiting.count)
            callers_poll(&callers, count_call, &heard);
    }
    __atomic_store_n(&slot, -1, __ATOMIC_SEQ_CST);
    pthread_join(caller, NULL);
    callers_deinit(&callers);
    assert_int_equal(heard, made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_as_released),
        cmocka_unit_test(the_numbers_are_as_released),
        cmocka_unit_test(a_definition_is_refused_when_cut_and_never_overread),
        cmocka_unit_test(globs),
        cmocka_unit_test(clock_offsets),
        cmocka_unit_test(conversion_stays_true_for_hours),
        cmocka_unit_test(a_caller_that_hangs_up_at_once_is_heard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
