#include "unit.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "base/units.h"

TEST(map_agrees_with_an_array)
{
    static char values[500];
    char *expected[COUNT_OF(values)] = {0};
    struct map map = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 200000; step++) {
        size_t key = random_next(&seed) % COUNT_OF(values);
        assert_ptr_equal(map_get(&map, key << 20), expected[key]);
        if (random_next(&seed) % 2) {
            assert_true(map_put(&map, key << 20, &values[key]));
            expected[key] = &values[key];
        } else {
            assert_ptr_equal(map_remove(&map, key << 20), expected[key]);
            expected[key] = NULL;
        }
    }
    size_t visited = 0;
    MAP_FOR_EACH (entry, &map) {
        assert_ptr_equal(entry->value, expected[entry->key >> 20]);
        visited++;
    }
    assert_int_equal(visited, map.count);
    map_deinit(&map);
}

TEST(arena_and_buffer_keep_their_contents_as_they_grow)
{
    struct arena arena = {0};
    AUTO_BUFFER struct buffer text = {0};
    const char *first = arena_copy_text(&arena, "first");
    for (int i = 0; i < 1000; i++) {
        assert_non_null(arena_allocate(&arena, (size_t)i * 10));
        buffer_printf(&text, "%100d", i);
    }
    assert_string_equal(first, "first");
    assert_int_equal(strlen(buffer_text(&text)), 100000);
    assert_string_equal(buffer_text(&text) + 99996, " 999");
    arena_deinit(&arena);
}

TEST(units_are_exact)
{
    uint64_t value = 0;
    assert_ok(parse_duration("86400.000000001s", &value));
    assert_int_equal(value, 86400000000001);
    assert_ok(parse_duration(".5", &value));
    assert_int_equal(value, 500000000);
    assert_ok(parse_size("1.5M", &value));
    assert_int_equal(value, 1572864);
    assert_error(parse_duration("-1s", &value), ERROR_USAGE, "not a duration");
    assert_error(parse_duration("ms", &value), ERROR_USAGE, "not a duration");
    assert_error(parse_size("99999999999999999999G", &value), ERROR_USAGE, "not a size");
    assert_error(parse_count("1.5", 1, 9, &value), ERROR_USAGE, "from 1 to 9");
    assert_string_equal(format_count(1234567).text, "1,234,567");
    assert_string_equal(format_duration(1250000).text, "1.25 ms");
    assert_string_equal(format_size(512).text, "512 B");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(arena_and_buffer_keep_their_contents_as_they_grow),
        cmocka_unit_test(units_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
