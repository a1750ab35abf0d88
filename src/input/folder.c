#include "input/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

enum {
    DEPTH_MAX = 16,
    MEMBERS_MAX = 1 << 20,
};

bool input_folder_ignores(const char *name)
{
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0 || strcmp(name, "Icon\r") == 0 ||
           strstr(name, "Zone.Identifier");
}

static struct error *too_many(const struct input_folder *folder)
{
    return error_failed("%s holds more than %d files\nname a folder nearer to the trace",
                        folder->name, MEMBERS_MAX);
}

struct error *input_folder_add(struct input_folder *folder, struct folder_member member)
{
    if (folder->members.count >= MEMBERS_MAX)
        return too_many(folder);
    member.path = arena_copy_text(&folder->paths, member.path);
    return member.path && ARRAY_PUSH(&folder->members, member) ? NULL : error_no_memory();
}

static int is_wanted(const struct dirent *entry)
{
    return !input_folder_ignores(entry->d_name);
}

static struct error *list(struct input_folder *folder, const char *prefix, unsigned depth,
                          size_t *seen);

static struct error *visit(struct input_folder *folder, const char *prefix, const char *name,
                           unsigned depth, size_t *seen)
{
    if (++*seen > MEMBERS_MAX)
        return too_many(folder);
    char path[PATH_MAX];
    struct stat status;
    int length = snprintf(path, sizeof path - 1, "%s%s", prefix, name);
    if (length >= PATH_MAX - 1 || fstatat(folder->fd, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return NULL;
    /* A link may lead to a file. One to a folder could lead in a circle. */
    if (S_ISDIR(status.st_mode)) {
        memcpy(path + length, "/", 2);
        return depth < DEPTH_MAX ? list(folder, path, depth + 1, seen) : NULL;
    }
    if (fstatat(folder->fd, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    return input_folder_add(folder, (struct folder_member){path, (uint64_t)status.st_size});
}

/* `prefix` is empty, or ends with a slash. */
static struct error *list(struct input_folder *folder, const char *prefix, unsigned depth,
                          size_t *seen)
{
    AUTO_FREE struct dirent **entries = NULL;
    const char *path = prefix[0] ? prefix : ".";
    int count = scandirat(folder->fd, path, &entries, is_wanted, NULL);
    struct error *error =
        count < 0 ? error_system(errno, "cannot read %s in %s", path, folder->name) : NULL;
    for (int i = 0; i < count; i++) {
        error = error ? error : visit(folder, prefix, entries[i]->d_name, depth, seen);
        free(entries[i]);
    }
    return error;
}

struct error *input_folder_list(struct input_folder *folder)
{
    size_t seen = 0;
    TRY(list(folder, "", 0, &seen));
    input_folder_sort(folder);
    return NULL;
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp(((const struct folder_member *)left)->path,
                      ((const struct folder_member *)right)->path);
}

static int compare_members(const void *left_pointer, const void *right_pointer)
{
    const struct folder_member *left = left_pointer, *right = right_pointer;
    return compare_paths(left, right)
               ?: (left->origin > right->origin) - (left->origin < right->origin);
}

void input_folder_sort(struct input_folder *folder)
{
    struct folder_member *members = folder->members.items;
    size_t count = folder->members.count;
    if (count)
        qsort(members, count, sizeof *members, compare_members);
    folder->members.count = 0;
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_paths(&members[i], &members[i + 1]) != 0)
            members[folder->members.count++] = members[i];
}

const struct folder_member *input_folder_find(const struct input_folder *folder,
                                              const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    if (length >= PATH_MAX || !folder->members.count)
        return NULL;
    return bsearch(&(struct folder_member){path}, folder->members.items, folder->members.count,
                   sizeof *folder->members.items, compare_paths);
}

int input_folder_open(const struct input_folder *folder, const struct folder_member *member)
{
    return folder->is_unpacked
               ? fcntl(folder->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
               : openat(folder->fd, member->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

/* A file is open only while it is read, since a trace may have more than there are descriptors. */
ssize_t input_folder_read(const struct input_folder *folder, const struct folder_member *member,
                          void *data, size_t size, uint64_t offset)
{
    AUTO_CLOSE int fd = input_folder_open(folder, member);
    size = MIN(size, member->size - MIN(member->size, offset));
    return fd < 0 ? -1 : pread(fd, data, size, (off_t)(member->origin + offset));
}

void input_folder_deinit(struct input_folder *folder)
{
    free(folder->members.items);
    arena_deinit(&folder->paths);
    *folder = (struct input_folder){0};
}
