/*
 * Finds where a path leads without trusting other users' symbolic links. The kernel has such a
 * guard only for sticky folders, and only if fs.protected_symlinks is set.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* A name in a folder. Both descriptors are O_PATH. */
struct place {
    int folder;
    int existing;       /* what has the name, never a link; or -1 */
    struct stat status; /* of that */
    bool is_planted;    /* it belongs to someone who may have put it in the user's way */
    char name[NAME_MAX + 1];
};

#define PLACE_NONE ((struct place){.folder = -1, .existing = -1})

/* All but the last part of the path must exist. After a failure, place_deinit is still due. */
struct error *place_find(struct place *place, const char *path);
void place_deinit(struct place *place);

/* Under sudo, makes a new file or folder the calling user's. */
void give_to_caller(int fd);
