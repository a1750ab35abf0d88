#include <inttypes.h>
#include <math.h>

#include "base/escape.h"
#include "base/put.h"
#include "output/events/json.h"
#include "output/events/text.h"
#include "unit.h"

#define assert_puts(wanted, function, ...)                                                         \
    do {                                                                                           \
        AUTO_BUFFER struct buffer made = {0};                                                      \
        function(&made, __VA_ARGS__);                                                              \
        assert_string_equal(buffer_text(&made), wanted);                                           \
    } while (0)

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(escapes_disarm_every_kind_of_control)
{
    assert_puts("\"plain ascii, \\\"q\\\" \\\\ \\x1b[2J\\x7f\\n\\0x\\x001\"", escape_quoted,
                BYTES("plain ascii, \"q\" \\ \033[2J\177\n\0x\0001"));
    assert_puts("é😀\"\\u009b\\x9b\\u200f\\U000e0041", escape_terminal,
                BYTES("é😀\"\xc2\x9b\x9b\xe2\x80\x8f\xf3\xa0\x81\x81"));
    /* Too long a form, a surrogate, beyond Unicode, and cut short. */
    assert_puts("\\xc0\\x9b\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80\\xe2\\x82", escape_terminal,
                BYTES("\xc0\x9b\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82"));
    assert_puts("\"\\u0000\\u001b\\u007fé\\uefff\\udb40\\udc41\\uefee\\uefbf\\uefbf\"", escape_json,
                BYTES("\0\033\177é\xff\xf3\xa0\x81\x81\xee\xbf\xbf"));
}

TEST(no_byte_slips_through_the_fast_path)
{
    for (int byte = 0; byte < 256; byte++) {
        for (int place = 0; place < 16; place++) {
            AUTO_BUFFER struct buffer out = {0};
            char text[] = "abcdefgh ~!#[]ij";
            text[place] = (char)byte;
            escape_quoted(&out, text, 16);
            bool is_plain = byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
            assert_int_equal(out.size == 18, is_plain);
        }
    }
}

TEST(integers_match_printf)
{
    uint64_t seed = 3;
    uint64_t power = 1;
    for (int round = 0; round < 200000; round++) {
        uint64_t number = random_next(&seed) >> (round % 64);
        if (round < 40)
            number = round % 2 ? (power *= 10) : power - 1;
        char wanted[40];
        snprintf(wanted, sizeof wanted, "%" PRIu64, number);
        assert_puts(wanted, put_unsigned, number);
        snprintf(wanted, sizeof wanted, "%#" PRIx64, number);
        assert_puts(wanted, put_hex, number);
        snprintf(wanted, sizeof wanted, "%#" PRIo64, number);
        assert_puts(wanted, put_octal, number);
        snprintf(wanted, sizeof wanted, "%3" PRIu64 ".%09" PRIu64, number / 1000000000,
                 number % 1000000000);
        assert_puts(wanted, put_seconds, number);
    }
    assert_puts("-9223372036854775808", put_signed, INT64_MIN);
}

TEST(durations_have_three_digits)
{
    assert_puts("999 ns", put_duration, 999);
    assert_puts("1.00 us", put_duration, 1000);
    assert_puts("10.0 us", put_duration, 9995);
    assert_puts("12.1 us", put_duration, 12149);
    assert_puts("999 us", put_duration, 999499);
    assert_puts("1.00 ms", put_duration, 999500);
    assert_puts("1.05 s", put_duration, 1050000000);
    assert_puts("18446744074 s", put_duration, UINT64_MAX);
}

TEST(floats_read_back)
{
    assert_puts("0.1", put_float, 0.1, false);
    assert_puts("0.1", put_float, 0.1F, true);
    assert_puts("-0.0", put_float, -0.0, false);
    assert_puts("9007199254740992", put_float, 0x1p53, false);
    assert_puts("1e+300", put_float, 1e300, false);
    uint64_t seed = 4;
    for (int round = 0; round < 50000; round++) {
        AUTO_BUFFER struct buffer out = {0};
        struct value value = value_unsigned(random_next(&seed));
        double number = round % 2 ? value.f : (double)(value.i >> (round % 64)) / 1000;
        bool single = round % 3 == 0;
        number = single ? (float)number : number;
        put_float(&out, number, single);
        double back = single ? strtof(buffer_text(&out), NULL) : strtod(buffer_text(&out), NULL);
        if (back != number && !isnan(number))
            fail_msg("%a became %s", number, buffer_text(&out));
    }
}

static const struct label colours[] = {{"red", 1}};
static const struct label bits[] = {{"READ", 0, 3}, {"WRITE", 1, 3}, {"BOTH", 12}, {"ONE", 4}};
static const struct field pair_members[] = {{"a", KIND_SIGNED}, {"b", KIND_STRING}};
static const struct field pair = {"pair", KIND_STRUCT, MEMBERS(pair_members)};
static const struct field rich_fields[] = {
    {"gone", KIND_SIGNED},
    {"colour", KIND_ENUM, LABELS(colours)},
    {"unnamed", KIND_ENUM, LABELS(colours)},
    {"bits", KIND_FLAGS, LABELS(bits)},
    {"id", KIND_BYTES, DISPLAY_HEX},
    {"pairs", KIND_SEQUENCE, ELEMENT(pair)},
    {"pointer", KIND_STRING},
    {"odd\033", KIND_FLOAT},
    {"fd", KIND_SIGNED, DISPLAY_DESCRIPTOR},
    {"hidden", KIND_BOOL, DISPLAY_HIDDEN},
};
static const struct attribute rich_attributes[] = {{"file", "src/a.c"}, {"line", "12"}};
static const struct event_type rich_type = {"a:b", FIELDS(rich_fields), 2, rich_attributes};

TEST(every_kind_of_value_is_written)
{
    const struct value members[] = {value_signed(-1), value_missing(VALUE_UNREADABLE)};
    const struct value pairs[] = {value_items(members, 2)};
    const struct value values[] = {
        value_missing(VALUE_ABSENT),
        value_signed(1),
        value_signed(-7),
        value_unsigned(0x10c),
        value_bytes("\x01\xfe", 2),
        {.items = pairs, .length = 1, .state = VALUE_TRUNCATED},
        value_missing(VALUE_NULL),
        value_float(-INFINITY),
        value_signed(3),
        value_unsigned(1),
    };
    const struct module module = {"/bin/x"};
    const struct frame frames[] = {{&module, 16, "in", "x.c", 3, FRAME_INLINED}, {&module, 16}};
    const struct stack stack = {frames, 2, STACK_NO_RULE};
    const struct event_file files[] = {{3, 3, "/t\n"}, {3, 3, "/t\n"}};
    const struct event event = {1500, &rich_type, values, NULL, &stack, files, 2, CPU_UNKNOWN};

    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(json_lines_destroy_scoped) struct json_lines *json = json_lines_create();
    json_lines_add(json, &out, &event);
    assert_string_equal(
        buffer_text(&out),
        "{\"ts\": 1500, \"cpu\": null, \"pid\": null, \"tid\": null, \"comm\": null, "
        "\"event\": \"a:b\", \"fields\": {\"colour\": \"red\", \"unnamed\": -7, \"bits\": 268, "
        "\"id\": \"01fe\", \"pairs\": [{\"a\": -1, \"b\": null}], \"pointer\": null, "
        "\"odd\\u001b\": \"-Infinity\", \"fd\": 3, \"hidden\": true}, "
        "\"attributes\": {\"file\": \"src/a.c\", \"line\": 12}, \"files\": {\"3\": \"/t\\n\"}, "
        "\"stack\": [{\"function\": \"in\", \"module\": \"/bin/x\", \"address\": 16, "
        "\"file\": \"x.c\", \"line\": 3, \"inlined\": true}, {\"function\": null, "
        "\"module\": \"/bin/x\", \"address\": 16, \"file\": null, \"line\": null}], "
        "\"stack_incomplete\": \"no unwind rule\", "
        "\"notes\": {\"pairs\": \"truncated\", \"pairs[0].b\": \"unreadable\"}}\n");

    out.size = 0;
    CLEANUP(text_lines_destroy_scoped) struct text_lines *text = text_lines_create(1000, false);
    text_lines_add(text, &out, &event, true);
    assert_string_equal(buffer_text(&out),
                        "  0.000000500 [-] -                  a:b colour=red unnamed=-7 "
                        "bits=READ|BOTH|0x100 id=01fe pairs=[{a=-1, b=<unreadable>}, ...] "
                        "pointer=NULL odd\\x1b=-Infinity fd=3</t\\n> (a.c:12)\n"
                        "        in (inlined) at x.c:3\n"
                        "        /bin/x+0x10\n"
                        "        [incomplete: no unwind rule]\n");
}

static const struct field entry_fields[] = {{"fd", KIND_SIGNED},
                                            {"buf", KIND_UNSIGNED, DISPLAY_POINTER}};
static const struct field exit_fields[] = {{"ret", KIND_SIGNED}, {"buf", KIND_STRING}};
static const struct field lost_fields[] = {{"duration", KIND_UNSIGNED}};
static const struct field exec_fields[] = {{"old_tid", KIND_SIGNED}};
static const struct field end_fields[] = {{"tid", KIND_SIGNED}};
static const struct attribute arguments[] = {{"arguments", "fd,buf"}, {"returns", "never"}};

/*
 * Plays events a nanosecond apart, and compares the lines from the event's name on. An event is a
 * letter, its thread (0 for none) and its first field; after a ~ it is unwanted. _ is an idle
 * input, # a gap.
 */
static void expect_lines(const char *script, const char *wanted)
{
    static const struct event_type types[] = {
        ['r'] = {"syscall_entry_read", FIELDS(entry_fields), 1, arguments},
        ['R'] = {"syscall_exit_read", FIELDS(exit_fields)},
        ['W'] = {"syscall_exit_write", FIELDS(exit_fields)},
        ['q'] = {"syscall_entry_quit", FIELDS(entry_fields), 2, arguments},
        ['l'] = {EVENT_LOST, FIELDS(lost_fields)},
        ['x'] = {"sched_process_exec", FIELDS(exec_fields)},
        ['e'] = {"sched_process_exit", FIELDS(end_fields)},
    };
    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(text_lines_destroy_scoped) struct text_lines *lines = text_lines_create(0, false);
    uint64_t ts = 0;
    for (char *next = (char *)script; *next; next += *next == ' ') {
        if (*next == '_' || *next == '#') {
            (*next++ == '_' ? text_lines_release : text_lines_gap)(lines, &out);
            continue;
        }
        bool is_wanted = *next != '~';
        const struct event_type *type = &types[(int)next[!is_wanted]];
        const struct task task = {1, next[1 + !is_wanted] - '0', "t"};
        struct value values[2] = {value_signed(strtol(next + 2 + !is_wanted, &next, 10))};
        if (type->fields == exit_fields)
            values[1] = values[0].i > 0 ? value_text("ok") : value_missing(VALUE_ABSENT);
        text_lines_add(lines, &out, &(struct event){++ts, type, values, task.tid ? &task : NULL},
                       is_wanted);
    }
    text_lines_release(lines, &out);
    AUTO_BUFFER struct buffer bare = {0};
    for (char *rest = (char *)buffer_text(&out), *line; *(line = strsep(&rest, "\n"));)
        buffer_printf(&bare, "%s\n", *line == '-' ? "gap" : line + 37);
    assert_string_equal(buffer_text(&bare), wanted);
}

#define UNFINISHED(fd) "read(" #fd ", NULL <unfinished ...>\n"
#define RESUMED "<... read resumed>) = 0"

TEST(a_call_is_one_line_unless_something_comes_between)
{
    expect_lines("r13 R12", "read(3, \"ok\") = 2 <1 ns>\n");
    expect_lines("r13 R1-2 r13 R1-512 r13 R1-4000",
                 "read(3, NULL) = -1 ENOENT (No such file or directory) <1 ns>\n"
                 "read(3, NULL) = ? ERESTARTSYS (To be restarted if SA_RESTART is set) <1 ns>\n"
                 "read(3, NULL) = -1 (errno 4000) <1 ns>\n");
    expect_lines("r13 r24 R12 R20",
                 UNFINISHED(3) UNFINISHED(4) "<... read resumed>) = 2 buf=\"ok\" <2 ns>\n" RESUMED
                                             " <2 ns>\n");
    expect_lines("r13 _ R10", UNFINISHED(3) RESUMED " <1 ns>\n");
    expect_lines("q17", "quit(7, NULL) = ?\n");
}

TEST(no_pair_is_made_across_missing_events)
{
    expect_lines("R10", RESUMED "\n");
    expect_lines("r13 ~l00 R10", UNFINISHED(3) RESUMED "\n");
    expect_lines("r13 ~l10 R10", UNFINISHED(3) RESUMED "\n");
    expect_lines("r13 ~l20 R10", "read(3, NULL) = 0 <2 ns>\n");
    expect_lines("r13 # R10", UNFINISHED(3) "gap\n" RESUMED "\n");
    expect_lines("~l03 r13 R10 r14 R10", UNFINISHED(3) RESUMED "\nread(4, NULL) = 0 <1 ns>\n");
    expect_lines("r13 W10 R10", UNFINISHED(3) "<... write resumed>) = 0\n" RESUMED "\n");
    expect_lines("r13 ~e11 R10", UNFINISHED(3) RESUMED "\n");
}

TEST(exec_carries_a_call_to_the_leader)
{
    expect_lines("r13 r24 ~x12 R10", UNFINISHED(3) "read(4, NULL) = 0 <2 ns>\n");
    expect_lines("r24 r13 ~x12 R10", UNFINISHED(4) UNFINISHED(3) RESUMED " <3 ns>\n");
}

TEST(a_call_is_shown_if_either_half_is_wanted)
{
    expect_lines("r13 ~r24 ~R20 ~R10 ~r15 ~R10 ~r16 R10",
                 "read(3, NULL) = 0 <3 ns>\nread(6, NULL) = 0 <1 ns>\n");
    expect_lines("r13 ~r14 R10", UNFINISHED(3) "read(4, NULL) = 0 <1 ns>\n");
    expect_lines("~r13 r24 R10 ~R20",
                 UNFINISHED(4) "read(3, NULL) = 0 <2 ns>\n" RESUMED " <2 ns>\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_disarm_every_kind_of_control),
        cmocka_unit_test(no_byte_slips_through_the_fast_path),
        cmocka_unit_test(integers_match_printf),
        cmocka_unit_test(durations_have_three_digits),
        cmocka_unit_test(floats_read_back),
        cmocka_unit_test(every_kind_of_value_is_written),
        cmocka_unit_test(a_call_is_one_line_unless_something_comes_between),
        cmocka_unit_test(no_pair_is_made_across_missing_events),
        cmocka_unit_test(exec_carries_a_call_to_the_leader),
        cmocka_unit_test(a_call_is_shown_if_either_half_is_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
