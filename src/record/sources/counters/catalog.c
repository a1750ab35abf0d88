#include "record/sources/counters/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#include "record/sources/counters/readers.h"

static void (*const finders[])(struct counter_catalog *) = {
    find_cpu_counters,    find_frequency_counters, find_hook_counters,  find_process_counters,
    find_memory_counters, find_device_counters,    find_hwmon_counters, find_perf_counters,
};

struct error *catalog_create(struct counter_circumstances circumstances,
                             struct counter_catalog **catalog)
{
    CLEANUP(catalog_destroy_scoped) struct counter_catalog *created = calloc(1, sizeof *created);
    if (!created)
        return error_no_memory();
    created->circumstances = circumstances;
    for (size_t i = 0; i < COUNT_OF(finders); i++)
        finders[i](created);
    if (created->failed)
        return error_no_memory();
    *catalog = TAKE(created);
    return NULL;
}

void catalog_destroy(struct counter_catalog *catalog)
{
    for (size_t i = 0; i < catalog->readers.count; i++) {
        struct counter_reader *reader = catalog->readers.items[i];
        if (reader->class->deinit)
            reader->class->deinit(reader);
    }
    free(catalog->readers.items);
    free(catalog->counters.items);
    arena_deinit(&catalog->arena);
    free(catalog);
}

void *catalog_add_reader(struct counter_catalog *catalog, const struct reader_class *class,
                         size_t size, const char *subject)
{
    struct counter_reader *reader = arena_allocate(&catalog->arena, size);
    if (!reader || !ARRAY_PUSH(&catalog->readers, reader)) {
        catalog->failed = true;
        return NULL;
    }
    reader->class = class;
    reader->subject = subject;
    return reader;
}

struct counter *catalog_add_counter(struct counter_catalog *catalog, struct counter_reader *reader,
                                    struct counter model)
{
    struct counter *counter = arena_allocate(&catalog->arena, sizeof *counter);
    if (!counter || !ARRAY_PUSH(&catalog->counters, counter)) {
        catalog->failed = true;
        counter = &catalog->spare;
    }
    *counter = model;
    counter->reader = reader;
    counter->id = (uint32_t)catalog->counters.count;
    return counter;
}

const char *catalog_text(struct counter_catalog *catalog, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    const char *copy = text ? arena_copy_text(&catalog->arena, text) : NULL;
    catalog->failed |= !copy;
    return copy ? copy : "";
}

struct counter *catalog_find(const struct counter_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->counters.count; i++)
        if (strcmp(catalog->counters.items[i]->name, name) == 0)
            return catalog->counters.items[i];
    return NULL;
}

const char *catalog_check_file(struct counter_catalog *catalog, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 ? NULL : catalog_text(catalog, "cannot open %s: %s", path, strerror(errno));
}
