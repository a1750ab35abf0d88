#include "../unit.h"

#include "kernel/ftrace/format.h"

#define FIELD(declaration, offset, size, is_signed)                                                \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"

static struct arena arena;
static struct ftrace_values values;
static const char *constant;

static const char *find_constant(void *context, uint64_t address)
{
    (void)context;
    return address == 1 ? constant : NULL;
}

static struct error *try_parse(const char *system, const char *name, const char *fields,
                               const char *printed, struct ftrace_format **format)
{
    static const struct ftrace_names names = {.constant = find_constant};
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "name: %s\nID: 7\nformat:\n%s\nprint fmt: %s\n", name, fields, printed);
    return ftrace_format_parse(&arena, (struct ftrace_machine){false, 8}, &names, system,
                               buffer_text(&text), format);
}

static const struct ftrace_format *parse(const char *fields, const char *printed)
{
    struct ftrace_format *format;
    assert_ok(try_parse("demo", "event", fields, printed, &format));
    return format;
}

static void assert_text(struct value value, const char *wanted)
{
    assert_int_equal(value.state, VALUE_PRESENT);
    assert_int_equal(value.length, strlen(wanted));
    assert_memory_equal(value.data, wanted, value.length);
}

TEST(labels_are_worked_out_as_c_would)
{
    const struct field *field =
        parse(FIELD("int x", 0, 4, 1),
              "\"%s\", __print_symbolic(REC->x, { (( gfp_t)(1UL << (3))) | 1 + 2 * 2, \"a\" }, "
              "{ -(2), \"b\" \"c\" }, { UNRESOLVED, \"d\" }, { (UNRESOLVED) - 1, \"e\" }, "
              "{ 8 / 2, \"f\" }, { 0xff & ~0x0f, \"g,)\" }, { 1ULL << 40, \"h\" }, { -1, NULL })")
            ->type.fields;
    assert_int_equal(field->kind, KIND_ENUM);
    assert_int_equal(field->count, 3);
    assert_string_equal(field_label(field, 13), "a");
    assert_string_equal(field_label(field, -2), "bc");
    assert_string_equal(field_label(field, 0xf0), "g,)");
}

TEST(what_is_not_sure_stays_raw)
{
    static const char *const arguments[] = {
        "__print_symbolic(REC->x >> 4, { 1, \"a\" })",
        "__print_symbolic(REC->x & 3, { 1, \"a\" })",
        "__print_symbolic((u8)REC->x, { 1, \"a\" })",
        "__print_symbolic(-REC->x, { 1, \"a\" })",
        "__print_flags(REC->x + 1, \"|\", { 1, \"a\" })",
        "REC->y == 2 ? __print_symbolic(REC->x, { 1, \"a\" }) : \"\"",
        "REC->y ? __print_flags(REC->x, \"|\", { 1, \"a\" }) : \"b\"",
        "__print_new_thing(REC->x, { 1, \"a\" })",
        "({ char *p = \"}\"; __print_symbolic(REC->x, { 1, \"a\" }); })",
        "__print_symbolic(REC->x, { 1, \"a\" }",
    };
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        AUTO_BUFFER struct buffer printed = {0};
        buffer_printf(&printed, "\"%%s\", %s", arguments[i]);
        const struct event_type *type =
            &parse(FIELD("u32 x", 0, 4, 0) FIELD("u32 y", 4, 4, 0), buffer_text(&printed))->type;
        assert_int_equal(type->field_count, 2);
        assert_int_equal(type->fields[0].kind, KIND_UNSIGNED);
    }
}

TEST(an_unknown_helper_spoils_only_its_own_field)
{
    const struct field *fields =
        parse(FIELD("u32 x", 0, 4, 0) FIELD("u32 y", 4, 4, 0) FIELD("u32 z", 8, 4, 0),
              "\"100%% %.*s %x %d\", 3, new(REC->x, (1, 2)), REC->y, REC->z")
            ->type.fields;
    assert_int_equal(fields[0].display, DISPLAY_PLAIN);
    assert_int_equal(fields[1].display, DISPLAY_HEX);
    assert_int_equal(fields[2].kind, KIND_SIGNED);
}

TEST(deep_nesting_is_left_raw)
{
    static const char *const steps[] = {"(", "-", "1?", "f(", "(int)", "1?1:"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        AUTO_BUFFER struct buffer printed = {0};
        buffer_append_text(&printed, "\"%x\", ");
        for (int depth = 0; depth < 100000; depth++)
            buffer_append_text(&printed, steps[i]);
        buffer_append_text(&printed, "REC->x");
        assert_int_equal(
            parse(FIELD("u32 x", 0, 4, 0), buffer_text(&printed))->type.fields->display,
            DISPLAY_PLAIN);
    }
}

TEST(arrays_take_their_elements_from_the_type_or_the_print_format)
{
    const struct ftrace_format *format =
        parse(FIELD("__data_loc mask_t[] known", 0, 4, 0)
                  FIELD("__data_loc mask_t[] unknown", 0, 4, 0) FIELD("mask_t fixed[2]", 4, 4, 1)
                      FIELD("unsigned char text[4]", 4, 4, 0) FIELD("char binary[4]", 4, 4, 0),
              "\"%s %s %s\", __print_dynamic_array(known, sizeof(u16)), REC->text, "
              "__print_hex(REC->binary, 4)");
    const struct value *found = ftrace_decode(format, "\4\0\4\0a\0\xfe\xff", 8, &values);
    assert_int_equal(found[0].length, 2);
    assert_int_equal(found[0].items[1].u, 0xfffe);
    assert_int_equal(format->type.fields[1].kind, KIND_BYTES);
    assert_int_equal(found[2].items[1].i, -2);
    assert_text(found[3], "a");
    assert_int_equal(found[4].length, 4);
}

TEST(what_lies_outside_the_record_is_unreadable)
{
    const struct ftrace_format *format =
        parse(FIELD("__data_loc char[] a", 0, 4, 0) FIELD("__rel_loc char[] b", 4, 4, 0)
                  FIELD("u16 c", 8, 2, 0) FIELD("u16 d", 9, 2, 0),
              "\"\"");
    const struct value *found = ftrace_decode(format, "\x08\0\3\0\0\0\2\0hi", 10, &values);
    assert_int_equal(found[0].state, VALUE_UNREADABLE);
    assert_text(found[1], "hi");
    assert_int_equal(found[2].u, 'h' | 'i' << 8);
    assert_int_equal(found[3].state, VALUE_UNREADABLE);
}

TEST(addresses_become_text)
{
    const struct ftrace_format *format = parse(
        FIELD("__u8 peer[28]", 0, 28, 0) FIELD("u8 mac[6]", 8, 6, 0) FIELD("u8 id[16]", 8, 16, 0),
        "\"%pISpc %pM %pU\", REC->peer, REC->mac, REC->id");
    uint8_t record[28] = {10, 0, 0x1f, 0x90, [8] = 0xfe, 0x80, [23] = 1};
    const struct value *found = ftrace_decode(format, record, sizeof record, &values);
    assert_text(found[0], "[fe80::1]:8080");
    assert_text(found[1], "fe:80:00:00:00:00");
    assert_text(found[2], "fe800000-0000-0000-0000-000000000001");
    record[0] = 0;
    assert_int_equal(ftrace_decode(format, record, sizeof record, &values)->state, VALUE_UNKNOWN);
}

static struct value unpack_message(const char *text, const char *arguments, size_t size)
{
    struct ftrace_format *format;
    assert_ok(try_parse("ftrace", "bprint",
                        FIELD("const char * fmt", 0, 8, 0) FIELD("u32 buf[]", 8, 0, 0), "\"\"",
                        &format));
    uint8_t record[64] = {1};
    memcpy(record + 8, arguments, size);
    constant = text;
    return ftrace_decode(format, record, 8 + size, &values)[2];
}

TEST(messages_are_unpacked_as_the_kernel_packed_them)
{
    assert_text(unpack_message("%c%hhd %hu|%-*s|%pI4 %lld\n",
                               "A\xff\2\1\4\0\0\0ab\0001.2.3.4\0\0\xfe\xff\xff\xff\xff\xff\xff\xff",
                               28),
                "A-1 258|ab  |1.2.3.4 -2");
    assert_int_equal(unpack_message("%d %d", "\1\0\0\0", 4).state, VALUE_UNKNOWN);
    assert_int_equal(unpack_message("%s", "open", 4).state, VALUE_UNKNOWN);
    assert_int_equal(unpack_message("%n", "\0\0\0\0", 4).state, VALUE_UNKNOWN);
}

TEST(bad_formats_are_refused)
{
    struct ftrace_format *format;
    assert_error(try_parse("a", "b", "\tfield:int x;\toffset:8;\n", "", &format), ERROR_FAILED,
                 "makes no sense");
    assert_error(try_parse("a", "b", FIELD("__data_loc char[] x", 0, 2, 0), "", &format),
                 ERROR_FAILED, "not 4");
    AUTO_BUFFER struct buffer fields = {0};
    for (int i = 0; i <= FTRACE_FIELDS_MAX; i++)
        buffer_printf(&fields, FIELD("int x%d", 0, 4, 1), i);
    assert_error(try_parse("a", "b", buffer_text(&fields), "", &format), ERROR_FAILED,
                 "over 256 fields");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_are_worked_out_as_c_would),
        cmocka_unit_test(what_is_not_sure_stays_raw),
        cmocka_unit_test(an_unknown_helper_spoils_only_its_own_field),
        cmocka_unit_test(deep_nesting_is_left_raw),
        cmocka_unit_test(arrays_take_their_elements_from_the_type_or_the_print_format),
        cmocka_unit_test(what_lies_outside_the_record_is_unreadable),
        cmocka_unit_test(addresses_become_text),
        cmocka_unit_test(messages_are_unpacked_as_the_kernel_packed_them),
        cmocka_unit_test(bad_formats_are_refused),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ftrace_values_deinit(&values);
    arena_deinit(&arena);
    return failed;
}
