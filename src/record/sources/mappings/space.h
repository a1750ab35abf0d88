/* The executable mappings of one process. */
#pragma once

#include "base/buffer.h"
#include "binary/unwind.h"

/*
 * Ranges in order of address. A loaded object is all those with one binary and one bias. Zero is an
 * empty space.
 */
struct space {
    struct space_contents *contents;
};

/* In order of address, and without overlaps. */
typedef ARRAY(struct code_range) code_range_list;

struct space_observer {
    void (*unloaded)(void *context, const struct code_range *range);
    void (*loaded)(void *context, const struct code_range *range);
    void *context;
};

void space_deinit(struct space *space);

/* Makes it the same as the original. Nothing is copied until one of the two changes. */
void space_share(struct space *space, const struct space *original);

/*
 * Puts `news` in the place of all from `start` to `end`, and of all else that it overlaps. Tells
 * the observer, if there is one, of each object that went and then of each that came. False when
 * there is no memory.
 */
bool space_replace(struct space *space, uint64_t start, uint64_t end, const code_range_list *news,
                   const struct space_observer *observer);

size_t space_range_count(const struct space *space);

/* The range that holds the address, and the last that starts below it. Either may be NULL. */
const struct code_range *space_find(const struct space *space, uint64_t address);
const struct code_range *space_find_below(const struct space *space, uint64_t address);

/* Visits the lowest range of each object, in order of address. */
void space_visit_objects(const struct space *space,
                         void (*visit)(void *context, const struct code_range *range),
                         void *context);
