/* The files of a trace that is a folder, whether that is on disk or came out of an archive. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct folder_member {
    const char *path; /* from the folder, such as "kernel/metadata" */
    uint64_t size;
    uint64_t origin; /* where its bytes begin in the file that input_folder_open gives */
    struct timespec modified;
};

/* Zero is safe to deinit. */
struct input_folder {
    int fd; /* borrowed: the folder, or if `is_unpacked` the one file that holds all members */
    bool is_unpacked;
    const char *name;                    /* for messages */
    ARRAY(struct folder_member) members; /* regular files, in the order of their paths */
    struct arena paths;
};

/* Finds the members of a folder on disk, and of those below it. */
struct error *input_folder_list(struct input_folder *folder);

/* Whether a file or folder of this name is hidden, or is one that macOS or Windows leaves about. */
bool input_folder_ignores(const char *name);

/* Copies the path. Sort the members after the last, and before looking for any. */
struct error *input_folder_add(struct input_folder *folder, struct folder_member member);

/* Of several members with one path, keeps the one that was unpacked last, as tar would. */
void input_folder_sort(struct input_folder *folder);

/* The member at the formatted path, or NULL. */
const struct folder_member *input_folder_find(const struct input_folder *folder,
                                              const char *path_format, ...) PRINTF_LIKE(2);

/* Like open and pread: both return -1 and set errno. Reading stops at the member's end. */
int input_folder_open(const struct input_folder *folder, const struct folder_member *member);
ssize_t input_folder_read(const struct input_folder *folder, const struct folder_member *member,
                          void *data, size_t size, uint64_t offset);

void input_folder_deinit(struct input_folder *folder);

/* The length of the part of a path that names its folder, with the slash. */
static inline int path_folder_length(const char *path)
{
    return (int)(basename(path) - path);
}
