/* The text of /proc/PID/maps. */
#pragma once

#include "base/buffer.h"

struct listed_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;   /* or the id of a System V segment */
    const char *path; /* a file's begins with a slash */
    bool is_deleted;
};

/*
 * Replaces the buffer's contents, and returns 0 or an errno value. A process whose first thread has
 * exited shows its memory only through the others: `*tid`, unless NULL, is the one that did.
 */
int maps_read(struct buffer *maps, int32_t pid, int32_t *tid);

/* Leaves only the lines of executable mappings. */
void maps_keep_executable(struct buffer *maps);

/*
 * Takes the line at `*at`, which starts as 0. False after the last. The path is decoded in place,
 * so the text can be gone through only once.
 */
bool maps_next(struct buffer *maps, size_t *at, struct listed_mapping *mapping);

/* Takes off the mark that the kernel gives a deleted file, and tells whether there was one. */
bool maps_restore_path(char *path);
