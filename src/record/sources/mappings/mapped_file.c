#include "record/sources/mappings/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

struct mapped_file mapped_file_from_piece(const struct code_piece *code, struct path_room *room)
{
    const char *inner_path, *path = code_piece_path(code, room, &inner_path);
    return (struct mapped_file){
        .tid = (int32_t)code->tid,
        .start = code->start,
        .end = code->end,
        .identity = code->identity,
        .path = path,
        .inner_path = inner_path,
    };
}

PRINTF_LIKE(2) static int open_formatted(int flags, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return length < (int)sizeof path ? open(path, flags | O_CLOEXEC) : -1;
}

/* Without O_NONBLOCK, a lease on the file would hold this up. */
int reopen_for_reading(int fd)
{
    return open_formatted(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", fd);
}

/* Where the file system tells, this shows an inode number that has been given out again. */
static bool generation_differs(int fd, uint32_t generation)
{
    AUTO_CLOSE int readable = reopen_for_reading(fd);
    long actual = 0;
    return !ioctl(readable, FS_IOC_GETVERSION, &actual) && (uint32_t)actual != generation;
}

/* Devices are not compared: on btrfs and overlayfs, stat gives another than the inode has. */
bool mapped_file_matches(const struct mapped_file *file, int fd)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || fstatfs(fd, &system))
        return false;
    const struct file_identity *identity = &file->identity;
    bool same_inode = status.st_ino == identity->inode;
    if (file->only_inode_known)
        return same_inode;
    uint64_t modified = (uint64_t)status.st_mtim.tv_sec * SECOND + (uint64_t)status.st_mtim.tv_nsec;
    if ((uint64_t)status.st_size != identity->size || modified != identity->modified)
        return false;
    /* The kernel maps the file of a layer, whose number the overlay need not show. */
    if (system.f_type == OVERLAYFS_SUPER_MAGIC)
        return true;
    return same_inode &&
           (system.f_type == FUSE_SUPER_MAGIC || identity->generation == GENERATION_UNKNOWN ||
            !generation_differs(fd, identity->generation));
}

static int keep_if_matching(const struct mapped_file *file, int opened)
{
    AUTO_CLOSE int fd = opened;
    return fd >= 0 && mapped_file_matches(file, fd) ? take_fd(&fd) : -1;
}

int mapped_file_open(const struct mapped_file *file)
{
    int fd = open_formatted(O_PATH, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, file->tid,
                            file->start, file->end);
    /* The link comes from the same instant as the inode number, which an overlay may not show. */
    if (!file->only_inode_known)
        fd = keep_if_matching(file, fd);
    if (fd < 0)
        fd = keep_if_matching(
            file, open_formatted(O_PATH, "/proc/%d/root%s", file->tid, file->inner_path));
    if (fd < 0)
        fd = keep_if_matching(file, open_formatted(O_PATH, "/proc/%d/exe", file->tid));
    if (fd < 0)
        fd = keep_if_matching(file, open_formatted(O_PATH, "%s", file->path));
    if (fd < 0 && file->inner_path != file->path)
        fd = keep_if_matching(file, open_formatted(O_PATH, "%s", file->inner_path));
    return fd;
}

const char *mapped_file_shown_path(const struct mapped_file *file)
{
    if (file->inner_path == file->path)
        return file->path;
    AUTO_CLOSE int fd = keep_if_matching(file, open_formatted(O_PATH, "%s", file->path));
    return fd >= 0 ? file->path : file->inner_path;
}
