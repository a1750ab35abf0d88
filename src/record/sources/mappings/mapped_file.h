/* Opening the very file that a process mapped, and never another that has taken its name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "record/sources/common/code_path.h"

struct mapped_file {
    int32_t tid;
    uint64_t start;
    uint64_t end;
    struct file_identity identity;
    bool only_inode_known;  /* enough while the file is mapped, as its number cannot be reused */
    const char *path;       /* from the root of the process's mount namespace */
    const char *inner_path; /* from the process's own root */
};

/* The paths point into `room`. */
struct mapped_file mapped_file_from_piece(const struct code_piece *code, struct path_room *room);

/* An O_PATH descriptor, or -1. Any thread may call these. */
int mapped_file_open(const struct mapped_file *file);

/* For a descriptor that is known to be of a regular file. */
int reopen_for_reading(int fd);

/* Whether the descriptor is that file, unchanged. */
bool mapped_file_matches(const struct mapped_file *file, int fd);

/* The path that leads to the file from here, if one does; else the one that the process knows. */
const char *mapped_file_shown_path(const struct mapped_file *file);
