/* The argument of --counters. */
#include <fnmatch.h>

#include "record/sources/counters/readers.h"

static bool matches(const struct counter *counter, const char *word)
{
    if (strcmp(word, "all") == 0)
        return true;
    if (strcmp(word, "default") == 0)
        return counter->is_default;
    if (counter->group && strcmp(counter->group, word) == 0)
        return true;
    size_t length = strlen(word);
    if (strncmp(counter->name, word, length) == 0 && strchr(".", counter->name[length]))
        return true;
    return fnmatch(word, counter->name, 0) == 0;
}

/* Returns whether any counter matched. */
static bool mark(struct counter_catalog *catalog, const char *word, bool chosen)
{
    bool found = false;
    for (size_t i = 0; i < catalog->counters.count; i++) {
        struct counter *counter = catalog->counters.items[i];
        if (matches(counter, word)) {
            counter->chosen = chosen;
            counter->is_named = chosen && (counter->is_named || strcmp(word, "default") != 0);
            counter->is_named_in_full =
                chosen && (counter->is_named_in_full || !strcmp(word, counter->name));
            found = true;
        }
    }
    return found;
}

static struct error *choose_word(struct counter_catalog *catalog, const char *word)
{
    bool excludes = *word == '!';
    word += excludes;
    add_raw_perf_counter(catalog, word);
    if (mark(catalog, word, !excludes))
        return NULL;
    struct error *error = error_usage("no counter matches '%s'", word);
    if (*word == '/')
        return error_hint(error, "to read a number from a file, write file:%s", word);
    return error_hint(error, "see: weft list counters");
}

static struct error *choose_list(struct counter_catalog *catalog, const char *list)
{
    for (;;) {
        /* A path or a pattern may hold commas, so a file takes the rest. */
        if (names_file_counter(list))
            return add_file_counter(catalog, list);
        int length = (int)strcspn(list, ",");
        TRY(choose_word(catalog, catalog_text(catalog, "%.*s", length, list)));
        if (!list[length])
            return NULL;
        list += length + 1;
    }
}

/* A name that the machine lacks may be in a list meant for many; one that takes root is a mistake.
 */
static struct error *check_privileges(const struct counter_catalog *catalog)
{
    for (size_t i = 0; i < catalog->counters.count; i++) {
        const struct counter *counter = catalog->counters.items[i];
        if (counter->is_named_in_full && counter->missing && strstr(counter->missing, NEEDS_ROOT))
            return error_failed("%s %s\nrun it with sudo, or leave that counter out", counter->name,
                                counter->missing);
    }
    return NULL;
}

static void probe_chosen(struct counter_catalog *catalog)
{
    for (size_t i = 0; i < catalog->counters.count; i++) {
        struct counter *counter = catalog->counters.items[i];
        struct counter_reader *reader = counter->reader;
        if (counter_is_wanted(counter) && !reader->is_wanted && reader->class->probe)
            reader->class->probe(reader, catalog);
        reader->is_wanted |= counter_is_wanted(counter);
    }
}

struct error *catalog_choose(struct counter_catalog *catalog, const struct text_list *lists)
{
    if (!lists->count || lists->items[0][0] == '!')
        mark(catalog, "default", true);
    for (size_t i = 0; i < lists->count; i++)
        TRY(choose_list(catalog, lists->items[i]));
    probe_chosen(catalog);
    if (catalog->failed)
        return error_no_memory();
    /* With no target, they are only being listed. */
    return catalog->circumstances.target == TARGET_NONE ? NULL : check_privileges(catalog);
}
