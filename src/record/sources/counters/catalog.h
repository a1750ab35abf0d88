/* Every counter that this machine has or lacks, and which of them are chosen. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "record/sources/counters/counter.h"
#include "record/sources/settings.h"

struct counter_circumstances {
    enum target_kind target;
    const char *cgroup; /* its folder; used only while choosing */
    bool has_kernel;
};

struct counter_catalog {
    ARRAY(struct counter *) counters;
    ARRAY(struct counter_reader *) readers;
    struct counter_circumstances circumstances;

    /* Those that kernel programs serve. */
    struct counter *context_switches;
    struct counter *idle;
    struct counter *minor_faults;
    struct counter *major_faults;

    struct arena arena;
    bool failed; /* for want of memory */
    struct counter spare;
};

/* Finds the counters. It opens nothing that can block. */
struct error *catalog_create(struct counter_circumstances circumstances,
                             struct counter_catalog **catalog);
void catalog_destroy(struct counter_catalog *catalog);
DEFINE_CLEANUP(struct counter_catalog, catalog_destroy)

/* Chooses by the arguments of --counters, or the defaults, and finds out which are missing. */
struct error *catalog_choose(struct counter_catalog *catalog, const struct text_list *lists);

/*
 * For the readers. Without memory these set `failed`; only catalog_add_reader then returns NULL.
 * `size` is that of the struct that the reader begins.
 */
void *catalog_add_reader(struct counter_catalog *catalog, const struct reader_class *class,
                         size_t size, const char *subject);
struct counter *catalog_add_counter(struct counter_catalog *catalog, struct counter_reader *reader,
                                    struct counter model);
const char *catalog_text(struct counter_catalog *catalog, const char *format, ...) PRINTF_LIKE(2);
struct counter *catalog_find(const struct counter_catalog *catalog, const char *name);

/* NULL if the file can be opened; otherwise a reason for `missing`. */
const char *catalog_check_file(struct counter_catalog *catalog, const char *path);
