/* Random changes to a process's mappings, against a model with one entry for each page. */
#include "record/sources/mappings/space.h"
#include "unit.h"

enum {
    PAGES = 600,
    OBJECTS = 40,
    NO_CODE = -1
};

struct model {
    int object_at[PAGES];
    bool is_loaded[OBJECTS];
};

static struct binary binaries[2];

/* Two binaries, each loaded at many places. */
static struct code_range range_of(int object, uint64_t start, uint64_t end)
{
    return (struct code_range){start, end, (uint64_t)object / 2, &binaries[object % 2]};
}

static int object_of(const struct code_range *range)
{
    return range ? (int)range->bias * 2 + (int)(range->binary - binaries) : NO_CODE;
}

static void note_load(void *context, const struct code_range *range)
{
    bool *is_loaded = &((struct model *)context)->is_loaded[object_of(range)];
    assert_false(*is_loaded);
    *is_loaded = true;
}

static void note_unload(void *context, const struct code_range *range)
{
    bool *is_loaded = &((struct model *)context)->is_loaded[object_of(range)];
    assert_true(*is_loaded);
    *is_loaded = false;
}

static uint64_t random_below(uint64_t limit)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (seed >> 33) % limit;
}

static void change(struct space *space, struct model *model)
{
    uint64_t start = random_below(PAGES);
    uint64_t most = random_below(200) ? 6 : PAGES;
    uint64_t end = start + 1 + random_below(MIN(PAGES - start, most));
    for (uint64_t page = start; page < end; page++)
        model->object_at[page] = NO_CODE;
    code_range_list news = {0};
    for (uint64_t page = start; page < end && random_below(3);) {
        int object = (int)random_below(OBJECTS);
        /* The last may reach beyond the range, as an area that the kernel has merged does. */
        uint64_t length = 1 + random_below(MIN(PAGES - page, 8));
        assert_true(ARRAY_PUSH(&news, range_of(object, page, page + length)));
        while (length--)
            model->object_at[page++] = object;
        page += random_below(2);
    }
    struct space_observer observer = {note_unload, note_load, model};
    assert_true(space_replace(space, start, end, &news, &observer));
    free(news.items);
}

static void check(const struct space *space, const struct model *model)
{
    bool is_mapped[OBJECTS] = {0};
    int below = NO_CODE;
    for (size_t page = 0; page < PAGES; page++) {
        assert_int_equal(object_of(space_find(space, page)), model->object_at[page]);
        assert_int_equal(object_of(space_find_below(space, page)), below);
        if (model->object_at[page] != NO_CODE)
            is_mapped[below = model->object_at[page]] = true;
    }
    assert_memory_equal(is_mapped, model->is_loaded, sizeof is_mapped);
    struct model visited = {0};
    space_visit_objects(space, note_load, &visited);
    assert_memory_equal(is_mapped, visited.is_loaded, sizeof is_mapped);
}

static void follows_the_model(void **state)
{
    (void)state;
    struct space space = {0};
    struct model model = {0};
    for (size_t page = 0; page < PAGES; page++)
        model.object_at[page] = NO_CODE;
    struct space child = {0};
    struct model child_model = model;
    for (int round = 0; round < 10000; round++) {
        if (!random_below(50)) {
            space_share(&child, &space);
            child_model = model;
        }
        if (random_below(4))
            change(&space, &model);
        else
            change(&child, &child_model);
        check(&space, &model);
        check(&child, &child_model);
    }
    space_deinit(&child);
    space_deinit(&space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
