/* The text of /proc/PID/maps. */
#pragma once

#include "base/buffer.h"

struct listed_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    const char *path; /* a file's begins with a slash */
};

/* Leaves only the lines of executable mappings, each ending in NUL. */
void maps_keep_executable(struct buffer *maps);

/* Takes the line at `*at`, which starts as 0, from those. False after the last. */
bool maps_next(struct buffer *maps, size_t *at, struct listed_mapping *mapping);

/* Takes off the mark that the kernel gives a deleted file. */
void maps_restore_path(char *path);
