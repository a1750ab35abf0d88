#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>

#include "model/filter_tree.h"
#include "unit.h"

static const struct label states[] = {{"sleeping", 1}, {"stopped", 4}, {"minus", (uint64_t)-100}};
static const struct label open_flags[] = {
    {"O_RDONLY", O_RDONLY, O_ACCMODE},
    {"O_WRONLY", O_WRONLY, O_ACCMODE},
    {"O_RDWR", O_RDWR, O_ACCMODE},
    {"O_CREAT", O_CREAT},
    {"O_TRUNC", O_TRUNC},
};
static const struct field entry_members[] = {{"fd", KIND_SIGNED}, {"mask", KIND_UNSIGNED}};
static const struct field entry = {"entry", KIND_STRUCT, MEMBERS(entry_members)};
static const struct field word = {"word", KIND_STRING};
static const struct field fields[] = {
    {"ret", KIND_SIGNED},
    {"huge", KIND_UNSIGNED},
    {"ratio", KIND_FLOAT},
    {"single", KIND_FLOAT, DISPLAY_SINGLE},
    {"nan", KIND_FLOAT},
    {"path", KIND_STRING},
    {"cut", KIND_BYTES},
    {"state", KIND_ENUM, LABELS(states)},
    {"flags", KIND_FLAGS, LABELS(open_flags)},
    {"fds", KIND_SEQUENCE, ELEMENT(entry)},
    {"argv", KIND_SEQUENCE, ELEMENT(word)},
    {"tid", KIND_SIGNED},
    {"duration", KIND_UNSIGNED},
    {"none", KIND_STRING},
    {"bad", KIND_STRING},
    {"on", KIND_BOOL},
    {"req->len", KIND_SIGNED},
    {"*odd name", KIND_SIGNED},
};
static const struct event_type type = {"shop:order", FIELDS(fields)};
static const struct event_type other_type = {"other"};
static const struct event_type *const types[] = {&type, &other_type};

static bool matches(const char *text)
{
    const struct value first[] = {value_signed(5), value_unsigned(1)};
    const struct value second[] = {value_signed(9), value_unsigned(4)};
    const struct value entries[] = {value_items(first, 2), value_items(second, 2)};
    const struct value words[] = {value_text("ls"), value_text("-l")};
    const struct value values[] = {
        value_signed(-ENOENT),
        value_unsigned(UINT64_MAX),
        value_float(2.5),
        value_float(0.1F),
        value_float(NAN),
        value_text("/etc/a\"b.conf"),
        {.data = "GET\0/", .length = 5, .state = VALUE_TRUNCATED},
        value_signed(1),
        value_unsigned(O_RDONLY | O_CREAT),
        value_items(entries, 2),
        value_items(words, 2),
        value_signed(77),
        value_unsigned(50000000),
        value_missing(VALUE_NULL),
        value_missing(VALUE_UNREADABLE),
        value_unsigned(1),
        value_signed(12),
        value_signed(13),
    };
    const struct task task = {41, 43, "server"};
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    assert_ok(filter_create(text, &filter));
    assert_ok(filter_check(filter, types, COUNT_OF(types)));
    return filter_matches(filter, &(struct event){1000, &type, values, &task, .cpu = CPU_UNKNOWN});
}

/* A list of filters, each after a + if it matches and a - if it does not. */
#define EXPECT(...)                                                                                \
    for (const char *const *next = (const char *const[]){__VA_ARGS__, NULL}; *next; next++)        \
        if (matches(*next + 1) != (**next == '+'))                                                 \
    fail_msg("wrong outcome: %s", *next)

TEST(numbers_compare_by_value)
{
    EXPECT("+ret == -2", "+ret < 0", "-ret > 0", "+ret <= -2", "+ret>=-0x2", "+huge > 0",
           "+huge > -1", "-huge == -1", "+huge == 0xffffffffffffffff", "+ret < huge",
           "-ret == 0xfffffffffffffffe", "+huge > 18446744073709551614", "+tid == 053",
           "+ratio == 2.5", "+ratio > 2", "+ratio < 2.6e+0", "+ratio > -.5", "+single == 0.1",
           "+huge < 18446744073709551616.0", "-nan == 1", "-nan < 1", "+nan != 1",
           "+duration == 50ms", "+duration == 0.05s", "+duration > 49999us", "-duration > 50ms",
           "+on == true", "+on");
}

TEST(names_stand_for_numbers)
{
    EXPECT("+ret == -ENOENT", "+ret == ENOENT", "+ENOENT == ret", "-ret == EWOULDBLOCK",
           "+ret > -ERESTARTSYS", "+state == sleeping", "+state == \"sleeping\"", "+state == 1",
           "+state > minus", "+state ~ \"sl*\"", "+flags & O_CREAT", "-flags & O_TRUNC",
           "+flags & O_RDONLY", "-flags & O_WRONLY", "+flags & (O_TRUNC | O_CREAT)",
           "+flags & 3 == O_RDONLY", "+flags == O_RDONLY | O_CREAT", "+!flags & O_TRUNC");
}

TEST(texts_compare_and_glob)
{
    EXPECT("+comm == 'server'", "-comm == 'serve'", "+comm < 'z'", "+event ~ 'shop:*'",
           "+path ~ \"/etc/*\\\"?.[a-c]onf\"", "+path !~ '*.txt'", "+cut ~ 'GET\\0*'",
           "-cut == 'GET\\x00/'", "+cut != 'GET\\x00/'", "-cut != 'GET\\x00/more'", "+path");
}

TEST(paths_reach_members_and_elements)
{
    EXPECT("+fds[0].fd == 5", "-fds[1].fd == 5", "-fds[2].fd != 5", "+fds[*].fd == 9",
           "+fds.fd == 9", "-fds.fd == 7", "+fds.mask & 4", "+fds.fd > fds.fd", "+argv == '-l'",
           "+argv[0] == 'ls'", "+req->len == 12", "+`*odd name` == 13");
}

TEST(the_header_wins_over_the_payload)
{
    EXPECT("+tid == 43", "+fields.tid == 77", "+pid == 41 && ts == 1us", "+fields.ret == -2");
}

TEST(what_is_missing_fails_every_test)
{
    EXPECT("-bad == ''", "-bad != ''", "-bad !~ 'x'", "-bad == NULL", "-bad != NULL", "+!bad",
           "+!(bad == 'x')", "+none == NULL", "+path != NULL", "-none", "-cpu >= 0", "-cpu < 0");
}

TEST(logic_binds_as_in_c)
{
    EXPECT("+on || !on && !on", "-(on || !on) && !on", "+!!on", "-!on || ret > 0",
           "+((ret) < (0))");
}

static struct error *check(const char *text)
{
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    TRY(filter_create(text, &filter));
    return filter_check(filter, types, COUNT_OF(types));
}

TEST(mistakes_are_explained)
{
    static const char *const cases[][2] = {
        {"", "expected a field"},
        {"ret = 1", "written ==\nret = 1\n    ^"},
        {"(ret < 0", "expected ')'"},
        {"path == 'x\\", "not closed"},
        {"ret == 1x", "not a 64-bit number"},
        {"ret == 089", "not a 64-bit number"},
        {"ret == 18446744073709551616", "not a 64-bit number"},
        {"1 < ret < 3", "expected a comparison"},
        {"(ret < 0) == 1", "not a condition"},
        {"fds[x]", "an index"},
        {"rett < 0", "unknown field 'rett'"},
        {"rett < 0", "duration, fds, fields.tid, flags"},
        {"fds[0].fdd == 1", "fds[N].fd, fds[N].mask"},
        {"comm == server", "quote it"},
        {"state == asleep", "minus, sleeping, stopped"},
        {"state == 'asleep'", "minus, sleeping, stopped"},
        {"path > 3", "'path > 3' can never hold"},
        {"ret ~ '1*'", "can never hold"},
        {"ratio & 1", "can never hold"},
        {"fds.fd | fds.fd | fds.fd | fds.fd | fds.fd", "searches more than 4 arrays"},
        {"fds[0] == 1", "is a struct"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(check(cases[i][0]), ERROR_USAGE, cases[i][1]);
    char deep[10000] = {0};
    assert_error(check(memset(deep, '(', sizeof deep - 1)), ERROR_USAGE, "nested too deeply");
}

TEST(random_filters_are_refused_or_run)
{
    static const char *const parts[] = {
        "ret",  "fds",   "argv", ".fd",  "[1]", "[*]", "flags", "O_CREAT", "state", "path",
        "none", "ratio", "==",   "<",    "~",   "&",   "|",     "&&",      "||",    "!",
        "(",    ")",     "-",    "'a*'", "1",   "2ms", "NULL",  " ",       "`",     "\\",
    };
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 30000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        for (uint64_t count = random_next(&seed) % 6; count--;)
            buffer_append_text(&text, parts[random_next(&seed) % COUNT_OF(parts)]);
        AUTO_ERROR struct error *error = check(buffer_text(&text));
        if (error) {
            assert_int_equal(error->kind, ERROR_USAGE);
            continue;
        }
        bool outcome = matches(buffer_text(&text));
        AUTO_BUFFER struct buffer inverse = {0};
        buffer_printf(&inverse, "!(%s)", buffer_text(&text));
        assert_true(matches(buffer_text(&inverse)) != outcome);
        accepted++;
    }
    assert_true(accepted > 500);
}

TEST(globs_agree_with_fnmatch)
{
    static const char *const parts[] = {"a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*", "[]]"};
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        AUTO_BUFFER struct buffer pattern = {0};
        char text[8] = {0};
        for (uint64_t count = random_next(&seed) % 6; count--;)
            buffer_append_text(&pattern, parts[random_next(&seed) % COUNT_OF(parts)]);
        for (uint64_t count = random_next(&seed) % 6; count--;)
            text[count] = "abc*]"[random_next(&seed) % 5];
        struct scalar left = {.text = buffer_text(&pattern), .length = (uint32_t)pattern.size};
        struct scalar right = {.text = text, .length = (uint32_t)strlen(text)};
        if (filter_glob(&left, &right) != (fnmatch(left.text, text, 0) == 0))
            fail_msg("'%s' against '%s'", left.text, text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_compare_by_value),
        cmocka_unit_test(names_stand_for_numbers),
        cmocka_unit_test(texts_compare_and_glob),
        cmocka_unit_test(paths_reach_members_and_elements),
        cmocka_unit_test(the_header_wins_over_the_payload),
        cmocka_unit_test(what_is_missing_fails_every_test),
        cmocka_unit_test(logic_binds_as_in_c),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(random_filters_are_refused_or_run),
        cmocka_unit_test(globs_agree_with_fnmatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
