/* The executable mappings of one process. */
#pragma once

#include "base/buffer.h"
#include "binary/unwind.h"

/* Ranges in order of address. A loaded object is all those with one binary and one bias. */
struct space {
    ARRAY(struct code_range) ranges;
};

struct space_observer {
    void (*unloaded)(void *context, const struct code_range *range);
    void (*loaded)(void *context, const struct code_range *range);
    void *context;
};

void space_deinit(struct space *space);

/* These are false when there is no memory. */
bool space_append(struct space *space, struct code_range range);
bool space_copy(struct space *space, const struct space *original);

/*
 * Puts `news` in the place of all from `start` to `end`, and of all else that it overlaps. Tells
 * the observer, if there is one, of each object that went and then of each that came.
 */
bool space_replace(struct space *space, uint64_t start, uint64_t end, const struct space *news,
                   const struct space_observer *observer);

const struct code_range *space_find(const struct space *space, uint64_t address);

/* Whether the range at this index is the lowest of an object. */
bool space_begins_object(const struct space *space, size_t index);
