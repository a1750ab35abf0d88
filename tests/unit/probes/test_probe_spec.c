#include "../unit.h"

#include "probe/library_path.h"
#include "probe/spec.h"

static struct arena arena;

static struct probe_spec parse(const char *text)
{
    struct probe_spec spec;
    arena_reset(&arena);
    assert_ok(probe_spec_parse(text, &arena, &spec));
    return spec;
}

TEST(places)
{
    struct probe_spec spec = parse("./shop:src/cart.c:42 total");
    assert_int_equal(spec.kind, SPEC_LINE);
    assert_string_equal(spec.binary, "./shop");
    assert_string_equal(spec.file, "src/cart.c");
    assert_int_equal(spec.line, 42);

    spec = parse("a:shop::Cart<int, 2>::add(int, char *)%return $retval");
    assert_true(spec.is_return);
    assert_string_equal(spec.function, "shop::Cart<int, 2>::add(int, char *)");
    assert_string_equal(parse("a:Cart::operator<< x").function, "Cart::operator<<");
    assert_int_equal(parse("a:0x11f0").address, 0x11f0);
    assert_true(parse("kernel:vfs_read").is_kernel);

    spec = parse("usdt:/bin/node:node:gc__start $arg1");
    assert_string_equal(spec.binary, "/bin/node");
    assert_string_equal(spec.provider, "node");
    assert_string_equal(spec.function, "gc__start");
}

TEST(expressions)
{
    struct probe_spec spec =
        parse("a:f *p->q[ i ].r (const struct s **) %rdi, (x) (u8)y iffy if id > 7");
    const char *const texts[] = {"*p->q[ i ].r", "(const struct s **) %rdi", "(x)", "(u8)y",
                                 "iffy"};
    const enum expression_kind kinds[] = {EXPRESSION_DEREFERENCE, EXPRESSION_CAST, EXPRESSION_NAME,
                                          EXPRESSION_CAST, EXPRESSION_NAME};
    assert_int_equal(spec.expression_count, COUNT_OF(texts));
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_string_equal(spec.expressions[i]->text, texts[i]);
        assert_int_equal(spec.expressions[i]->kind, kinds[i]);
    }
    assert_string_equal(spec.expressions[0]->operand->operand->index->name, "i");
    assert_string_equal(spec.expressions[1]->name, "struct s");
    assert_int_equal(spec.expressions[1]->number, 2);
    assert_string_equal(spec.filter, "id > 7");
}

TEST(mistakes)
{
    static const char *const cases[][2] = {
        {"checkout", "names no binary"},
        {"shop::add", "names no binary"},
        {"a:", "names no place"},
        {"a:b.c:3%return", "only a function"},
        {"usdt:a:b", "PROVIDER"},
        {"a:f x->", "name of a member\na:f x->\n       ^"},
        {"a:f x[1", "']'"},
        {"a:f x+1", "expected a space"},
        {"a:f x[99999999999999999999]", "64 bits"},
        {"a:f if", "filter"},
    };
    struct probe_spec spec;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(probe_spec_parse(cases[i][0], &arena, &spec), ERROR_USAGE, cases[i][1]);
}

static struct error *parse_repeated(const char *part, size_t count)
{
    char text[2 * SPEC_LENGTH_MAX], *end = stpcpy(text, "a:f x");
    while (count--)
        end = stpcpy(end, part);
    return probe_spec_parse(text, &arena, &(struct probe_spec){0});
}

TEST(limits)
{
    assert_ok(parse_repeated("->x", EXPRESSION_DEPTH_MAX));
    assert_error(parse_repeated("->x", EXPRESSION_DEPTH_MAX + 1), ERROR_USAGE, "operators");
    assert_error(parse_repeated("[(x", 1000), ERROR_USAGE, "operators");
    assert_ok(parse_repeated(" x", SPEC_EXPRESSIONS_MAX - 1));
    assert_error(parse_repeated(" x", SPEC_EXPRESSIONS_MAX), ERROR_USAGE, "expressions");
    assert_error(parse_repeated("x", SPEC_LENGTH_MAX), ERROR_USAGE, "longer than");
}

TEST(library_names)
{
    assert_true(library_name_matches("libc", "libc.so.6"));
    assert_true(library_name_matches("libc", "libc-2.31.so"));
    assert_true(library_name_matches("libssl.so.3", "libssl.so.3.0"));
    assert_false(library_name_matches("libssl.so.3", "libssl.so.30"));
    assert_false(library_name_matches("libc", "libcap.so.2"));
    assert_false(library_name_matches("libc", "libc-client.so.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places), cmocka_unit_test(expressions),   cmocka_unit_test(mistakes),
        cmocka_unit_test(limits), cmocka_unit_test(library_names),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_deinit(&arena);
    return failures;
}
