#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>

#include "store_sample.h"

static const struct field number_field[] = {{"number", KIND_UNSIGNED}};
static const struct event_type number_type = {"number", FIELDS(number_field)};

static void add_number(struct sample *sample, uint64_t number, const struct stack *stack)
{
    struct value value = value_unsigned(number);
    sample_add(sample, &(struct event){sample->ts, &number_type, &value, .stack = stack});
}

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

TEST(a_range_gives_what_filtering_everything_gives)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 1, 40, 5);
    const struct digest *written = sample.written.items;
    for (size_t round = 0; round < 400; round++) {
        uint64_t from = written[below(&sample, sample.written.count)].ts + below(&sample, 3) - 1;
        uint64_t to = written[below(&sample, sample.written.count)].ts + below(&sample, 3) - 1;
        AUTO_OUTCOME outcome = {0};
        assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &outcome.input));
        input_set_range(outcome.input, from, to);
        outcome_run(&outcome, NULL);
        assert_ok(outcome.error);
        size_t count = 0;
        for (size_t i = 0; i < sample.written.count; i++) {
            if (written[i].ts < from || written[i].ts > to)
                continue;
            assert_true(count < outcome.events.count);
            assert_memory_equal(&outcome.events.items[count++], &written[i], sizeof *written);
        }
        assert_int_equal(outcome.events.count, count);
        assert_int_equal(input_summary(outcome.input)->end, sample.ts + 1);
    }
}

/* Were anything far from the range read, its being overwritten would be reported. */
TEST(a_range_and_the_list_of_types_come_from_the_index_of_a_long_trace)
{
    static const struct event_type rare = {"rare"};
    AUTO_SAMPLE sample;
    sample_begin(&sample, 2, (struct frame_namer){0});
    for (size_t i = 0; i < 20000; i++, sample.ts++) {
        add_number(&sample, i, NULL);
        if (i == 2000)
            sample_add(&sample, &(struct event){sample.ts, &rare});
        writer_flush(sample.writer, sample.ts);
    }
    sample_finish(&sample);
    size_t size = sample.bytes.size;
    memset(sample.bytes.data + 1000, 0, size * 45 / 100);
    memset(sample.bytes.data + size * 55 / 100, 0, size * 40 / 100);
    AUTO_OUTCOME outcome = {0};
    assert_ok(open_bytes(sample.bytes.data, size, &outcome.input));
    const struct event_type *const *types;
    size_t type_count;
    assert_ok(input_list_types(outcome.input, &types, &type_count));
    assert_int_equal(type_count, 2);
    assert_string_equal(types[1]->name, "rare");
    input_set_range(outcome.input, SAMPLE_START + 10001, SAMPLE_START + 10100);
    outcome_run(&outcome, NULL);
    assert_ok(outcome.error);
    assert_int_equal(outcome.events.count, 100);
    assert_memory_equal(outcome.events.items, &sample.written.items[10002],
                        100 * sizeof(struct digest));
}

static struct error *note_if_type3(void *context, const struct event *event)
{
    return strcmp(event->type->name, "type3") == 0 ? note_event(context, event) : NULL;
}

TEST(a_pattern_selects_and_types_keep_their_addresses)
{
    size_t selected = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        AUTO_SAMPLE sample;
        sample_create(&sample, seed, 6, 200);
        AUTO_OUTCOME all = {0};
        AUTO_OUTCOME beside = {0};
        assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &all.input));
        assert_ok(input_add_hooks(all.input, &(struct hooks){NULL, &beside, note_if_type3}));
        outcome_run(&all, NULL);
        assert_all_but(&all, &sample, 0, 0);

        AUTO_OUTCOME some = {0};
        assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &some.input));
        const struct event_type *const *listed;
        size_t listed_count;
        assert_ok(input_list_types(some.input, &listed, &listed_count));
        outcome_run(&some, "*3");
        assert_int_equal(some.events.count, beside.events.count);
        assert_memory_equal(some.events.items, beside.events.items,
                            some.events.count * sizeof(struct digest));
        selected += some.events.count;

        size_t seen_count;
        const struct event_type *const *seen = input_types_seen(some.input, &seen_count);
        assert_in_range(seen_count, 2, SAMPLE_TYPES);
        assert_int_equal(seen_count, listed_count);
        assert_memory_equal(seen, listed, seen_count * sizeof(void *));
    }
    assert_true(selected > 100);
}

TEST(rare_events_with_stacks_are_the_same_when_read_alone)
{
    static const struct event_type rare[] = {
        {"rare:a", FIELDS(number_field)}, {"rare:b"}, {"rare:sometimes_without"}};
    static const char *const patterns[] = {"rare:a", "rare:[ab]", "rare:*"};
    for (size_t wanted = 0; wanted < COUNT_OF(patterns); wanted++) {
        AUTO_SAMPLE sample;
        sample_begin(&sample, wanted, (struct frame_namer){0});
        for (size_t i = 0; i < 100000; i++, sample.ts += below(&sample, 3)) {
            struct value value = value_unsigned(i);
            struct event event = {sample.ts, &number_type, &value,
                                  &sample.tasks[below(&sample, 3)]};
            event.cpu = (int32_t)below(&sample, 2);
            size_t kind = below(&sample, 300);
            if (kind < COUNT_OF(rare)) {
                event.type = &rare[kind];
                event.stack = kind == 2 && i % 2 ? NULL : random_stack(&sample);
            }
            if (kind <= wanted)
                sample_add(&sample, &event);
            else
                writer_add(sample.writer, &event);
        }
        sample_finish(&sample);
        AUTO_OUTCOME outcome = {0};
        assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &outcome.input));
        outcome_run(&outcome, patterns[wanted]);
        assert_ok(outcome.error);
        assert_all_but(&outcome, &sample, 0, 0);
    }
}

static size_t name_with_inlining(void *context, const struct frame *frame, struct frame *named)
{
    static char function[32];
    ++*(size_t *)context;
    snprintf(function, sizeof function, "at_%u", (unsigned)frame->address);
    named[0] = named[1] = *frame;
    named[0].function = "inlined";
    named[0].flags |= FRAME_INLINED;
    named[0].line = 3;
    named[1].function = function;
    named[1].file = "shop.c";
    named[1].line = 9;
    return 2;
}

static struct error *check_named(void *context, const struct event *event)
{
    const struct stack *stack = event->stack;
    ++*(size_t *)context;
    assert_int_equal(stack->count, 4);
    assert_string_equal(stack->frames[0].function, "inlined");
    assert_int_equal(stack->frames[0].flags, FRAME_INLINED);
    assert_string_equal(stack->frames[1].function, event->values[0].u ? "at_11" : "at_10");
    assert_string_equal(stack->frames[3].function, "at_20");
    assert_string_equal(stack->frames[3].file, "shop.c");
    assert_int_equal(stack->frames[3].address, 20);
    assert_int_equal(stack->frames[3].flags, FRAME_RETURN_ADDRESS);
    assert_int_equal(stack->serial, 1 + event->values[0].u);
    return NULL;
}

TEST(each_address_is_named_once_whether_on_writing_or_on_reading)
{
    for (int on_writing = 0; on_writing < 2; on_writing++) {
        size_t calls = 0;
        struct frame_namer namer = {name_with_inlining, &calls};
        AUTO_SAMPLE sample;
        sample_begin(&sample, 0, on_writing ? namer : (struct frame_namer){0});
        for (size_t i = 0; i < 50; i++) {
            struct frame frames[] = {{sample_modules, 10 + i % 2},
                                     {sample_modules, 20, .flags = FRAME_RETURN_ADDRESS}};
            add_number(&sample, i % 2, &(struct stack){frames, COUNT_OF(frames)});
        }
        sample_finish(&sample);
        CLEANUP(input_destroy_scoped) struct input *input = NULL;
        assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &input));
        input_set_namer(input, namer);
        size_t checked = 0;
        assert_ok(input_add_hooks(input, &(struct hooks){NULL, &checked, check_named}));
        assert_ok(input_run(input));
        assert_int_equal(checked, 50);
        assert_int_equal(calls, 3);
    }
}

static size_t name_when_released(void *context, const struct frame *frame, struct frame *named)
{
    sem_wait(context);
    named[0] = *frame;
    return 1;
}

/* The namer is released only after the last event, so a writer that waited for it would hang. */
TEST(a_stalled_namer_does_not_hold_up_the_caller)
{
    sem_t release;
    sem_init(&release, 0, 0);
    AUTO_SAMPLE sample;
    sample_begin(&sample, 3, (struct frame_namer){name_when_released, &release});
    add_number(&sample, 0, &(struct stack){&(struct frame){sample_modules}, 1});
    alarm(120);
    for (size_t i = 0; i < 1000000; i++, sample.ts += 300 + below(&sample, 100))
        add_number(&sample, i, NULL);
    alarm(0);
    sem_post(&release);
    sample_finish(&sample);
    assert_round_trip(&sample);
}

static struct error *check_cut_down(void *context, const struct event *event)
{
    const struct value *value = event->values;
    ++*(size_t *)context;
    assert_int_equal(value->state, VALUE_TRUNCATED);
    if (event->type->fields[0].kind == KIND_BYTES) {
        assert_in_range(value->length, 7 << 20, 10 << 20);
        assert_int_equal(value->data[12345], 7);
    } else {
        assert_in_range(value->length, 1000000, 1400000);
        assert_int_equal(value->items[12345].u, 7);
    }
    assert_int_equal(event->stack->count, 2048);
    assert_int_equal(event->stack->frames[2047].address, 2047);
    assert_int_equal(event->stack->end, STACK_TOO_DEEP);
    return NULL;
}

TEST(what_is_too_large_to_store_is_marked_as_cut_down)
{
    static const struct field fields[] = {{"bytes", KIND_BYTES},
                                          {"list", KIND_SEQUENCE, MEMBERS(number_field)}};
    static const struct event_type types[] = {{"a", 1, &fields[0]}, {"b", 1, &fields[1]}};
    static struct frame frames[3000];
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        frames[i] = (struct frame){sample_modules, i};
    struct stack stack = {frames, COUNT_OF(frames)};
    AUTO_FREE char *bytes = calloc(40 << 20, 1);
    AUTO_FREE struct value *items = calloc(3 << 20, sizeof *items);
    bytes[12345] = 7;
    items[12345].u = 7;
    struct value values[] = {value_bytes(bytes, 40 << 20), value_items(items, 3 << 20)};
    AUTO_SAMPLE sample;
    sample_begin(&sample, 0, (struct frame_namer){0});
    for (size_t i = 0; i < 2; i++)
        writer_add(sample.writer, &(struct event){1, &types[i], &values[i], .stack = &stack});
    sample_finish(&sample);
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &input));
    size_t checked = 0;
    assert_ok(input_add_hooks(input, &(struct hooks){NULL, &checked, check_cut_down}));
    assert_ok(input_run(input));
    assert_int_equal(checked, 2);
}

TEST(a_type_that_cannot_be_stored_fails_the_writer)
{
    static const struct field endless = {"self", KIND_STRUCT, ELEMENT(endless)};
    static const struct event_type type = {"knot", 1, &endless};
    AUTO_SAMPLE sample;
    sample_begin(&sample, 0, (struct frame_namer){0});
    writer_add(sample.writer, &(struct event){1, &type, &(struct value){.state = VALUE_NULL}});
    assert_error(writer_check(sample.writer), ERROR_FAILED, "'knot'");
    assert_error(writer_finish(sample.writer, 2), ERROR_FAILED, "'knot'");
}

TEST(an_empty_flush_writes_nothing)
{
    AUTO_SAMPLE idle;
    AUTO_SAMPLE empty;
    sample_create(&idle, 0, 100, 0);
    sample_create(&empty, 0, 0, 0);
    assert_int_equal(idle.bytes.size, empty.bytes.size);
}

TEST(a_writer_that_is_not_finished_leaves_an_incomplete_trace)
{
    AUTO_SAMPLE sample;
    sample_begin(&sample, 4, (struct frame_namer){0});
    for (size_t i = 0; i < 10; i++)
        sample_add_random(&sample);
    writer_flush(sample.writer, sample.ts + 500);
    writer_destroy(TAKE(sample.writer));
    assert_int_equal(read_file(&sample.bytes, "/proc/self/fd/%d", sample.fd), 0);
    AUTO_OUTCOME outcome;
    outcome_read(&outcome, sample.bytes.data, sample.bytes.size);
    assert_error(TAKE(outcome.error), ERROR_DAMAGED, "incomplete");
    assert_all_but(&outcome, &sample, 0, 0);
    assert_int_equal(input_summary(outcome.input)->end, sample.ts + 500);
}

TEST(a_full_disk_is_reported_and_what_was_written_is_readable)
{
    AUTO_CLOSE int full = open("/dev/full", O_WRONLY);
    struct writer *writer;
    assert_error(writer_create(&(struct writer_options){full, "out"}, &writer), ERROR_FAILED,
                 "cannot write to out: No space left");

    AUTO_SAMPLE sample;
    sample_begin(&sample, 5, (struct frame_namer){0});
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){50000, usual.rlim_max});
    struct error *error;
    while (!(error = writer_check(sample.writer))) {
        sample_add_random(&sample);
        writer_flush(sample.writer, sample.ts);
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(error->system_code, EFBIG);
    assert_error(error, ERROR_FAILED, "what was written is readable");
    assert_error(writer_finish(sample.writer, sample.ts), ERROR_FAILED, "too large");
    assert_int_equal(read_file(&sample.bytes, "/proc/self/fd/%d", sample.fd), 0);
    AUTO_OUTCOME outcome;
    outcome_read(&outcome, sample.bytes.data, sample.bytes.size);
    assert_error(TAKE(outcome.error), ERROR_DAMAGED, "incomplete");
    assert_true(outcome.events.count > 50);
    assert_all_but(&outcome, &sample, outcome.events.count, sample.written.count);
}

/* One thread plays both ends: each time that the input is idle, a few more bytes are sent. */
struct trickle {
    struct sample *sample;
    size_t sent;
    int fd;
};

static struct error *send_more(void *context)
{
    struct trickle *trickle = context;
    const struct buffer *bytes = &trickle->sample->bytes;
    size_t size = trickle->sent ? 1 + below(trickle->sample, 90) : 100;
    size = MIN(size, bytes->size - trickle->sent);
    assert_int_equal(write_all(trickle->fd, bytes->data + trickle->sent, size), 0);
    trickle->sent += size;
    if (trickle->sent == bytes->size)
        close(take_fd(&trickle->fd));
    return NULL;
}

TEST(a_pipe_is_read_as_its_bytes_arrive)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 6, 3, 5);
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    struct trickle trickle = {&sample, 0, ends[1]};
    assert_ok(send_more(&trickle));
    AUTO_OUTCOME outcome = {0};
    assert_ok(input_open_fd(ends[0], "pipe", &outcome.input));
    assert_int_equal(input_summary(outcome.input)->attribute_count, COUNT_OF(sample_attributes));
    const struct event_type *const *types;
    size_t type_count;
    assert_ok(input_list_types(outcome.input, &types, &type_count));
    assert_int_equal(type_count, 0);
    assert_ok(input_add_hooks(outcome.input, &(struct hooks){NULL, &trickle, .idle = send_more}));
    outcome_run(&outcome, NULL);
    assert_ok(outcome.error);
    assert_all_but(&outcome, &sample, 0, 0);
    assert_int_equal(trickle.fd, -1);
}

static struct error *refuse(void *context, const struct event *event)
{
    (void)context;
    return error_failed("no %s, thank you", event->type->name);
}

TEST(the_error_of_a_hook_ends_the_run)
{
    AUTO_SAMPLE sample;
    sample_create(&sample, 7, 2, 5);
    AUTO_OUTCOME outcome = {0};
    assert_ok(open_bytes(sample.bytes.data, sample.bytes.size, &outcome.input));
    assert_ok(input_add_hooks(outcome.input, &(struct hooks){.event = refuse}));
    outcome_run(&outcome, NULL);
    assert_error(TAKE(outcome.error), ERROR_FAILED, "thank you");
    assert_int_equal(outcome.events.count + outcome.ends, 0);
    assert_error(input_run(outcome.input), ERROR_USAGE, "only once");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_events_come_back_exactly),
        cmocka_unit_test(chunks_that_are_cut_by_size_come_back_exactly),
        cmocka_unit_test(a_range_gives_what_filtering_everything_gives),
        cmocka_unit_test(a_range_and_the_list_of_types_come_from_the_index_of_a_long_trace),
        cmocka_unit_test(a_pattern_selects_and_types_keep_their_addresses),
        cmocka_unit_test(rare_events_with_stacks_are_the_same_when_read_alone),
        cmocka_unit_test(each_address_is_named_once_whether_on_writing_or_on_reading),
        cmocka_unit_test(a_stalled_namer_does_not_hold_up_the_caller),
        cmocka_unit_test(what_is_too_large_to_store_is_marked_as_cut_down),
        cmocka_unit_test(a_type_that_cannot_be_stored_fails_the_writer),
        cmocka_unit_test(an_empty_flush_writes_nothing),
        cmocka_unit_test(a_writer_that_is_not_finished_leaves_an_incomplete_trace),
        cmocka_unit_test(a_full_disk_is_reported_and_what_was_written_is_readable),
        cmocka_unit_test(a_pipe_is_read_as_its_bytes_arrive),
        cmocka_unit_test(the_error_of_a_hook_ends_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
