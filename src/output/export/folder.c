#include "output/export/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

/* NULL if it is no folder that can be read. */
static DIR *list(int fd)
{
    AUTO_CLOSE int own = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = own < 0 ? NULL : fdopendir(own);
    if (entries)
        take_fd(&own);
    return entries;
}

static bool is_empty_folder(int fd)
{
    AUTO_CLOSEDIR DIR *entries = list(fd);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
    return entries != NULL;
}

int make_private_folder(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) != 0)
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    /* Whoever else can write to the parent may have put a folder of theirs in its place. */
    if (!is_empty_folder(fd)) {
        errno = EEXIST;
        return -1;
    }
    give_to_caller(fd);
    return take_fd(&fd);
}

struct error *output_folder_open(struct output_folder *folder, const char *path)
{
    if (strcmp(path, "-") == 0)
        return error_usage("this format is a folder, so it cannot go to standard output\n"
                           "give -o the name of a new folder");
    folder->path = path;
    TRY(place_find(&folder->place, path));
    const char *name = folder->place.name;
    if (folder->place.existing >= 0 && (!is_empty_folder(folder->place.existing) || !*name ||
                                        strcmp(name, ".") == 0 || strcmp(name, "..") == 0))
        return error_failed("cannot create '%s': it exists, and is not an empty folder to replace\n"
                            "remove it, or give -o another name",
                            path);
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_INSECURE) != sizeof random)
        return error_system(errno, "cannot make up a name beside '%s'", path);
    snprintf(folder->temporary, sizeof folder->temporary, ".weft-%016" PRIx64, random);
    folder->fd = make_private_folder(folder->place.folder, folder->temporary);
    return folder->fd < 0 ? error_system(errno, "cannot create '%s'", path) : NULL;
}

struct error *output_folder_publish(struct output_folder *folder)
{
    /* This replaces nothing but an empty folder. */
    const struct place *place = &folder->place;
    if (renameat(place->folder, folder->temporary, place->folder, place->name) != 0)
        return error_system(errno, "cannot create '%s'", folder->path);
    folder->temporary[0] = 0;
    return NULL;
}

/* By descriptors, so that a link put in the place of a name leads nowhere else. */
static void remove_entries(int fd, int depth)
{
    AUTO_CLOSEDIR DIR *entries = list(fd);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_name[0] == '.' || unlinkat(fd, entry->d_name, 0) == 0 || !depth)
            continue;
        AUTO_CLOSE int inner =
            openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0)
            remove_entries(inner, depth - 1);
        unlinkat(fd, entry->d_name, AT_REMOVEDIR);
    }
}

void output_folder_deinit(struct output_folder *folder)
{
    if (folder->fd >= 0 && folder->temporary[0]) {
        remove_entries(folder->fd, 1);
        unlinkat(folder->place.folder, folder->temporary, AT_REMOVEDIR);
    }
    close_scoped(&folder->fd);
    place_deinit(&folder->place);
    *folder = OUTPUT_FOLDER_NONE;
}
