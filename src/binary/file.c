#include "binary/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <zlib.h>

#include "base/macros.h"
#include "base/stop.h"
#include "binary/hash.h"

enum {
    KEPT_PARTS_MAX = 4,
    HEAD_SIZE = 4096, /* holds an ELF file's program headers and, as a rule, its build ID */
    CRC_BLOCK = 128 << 10,
};

struct kept_part {
    uint64_t offset;
    size_t size;
    uint8_t *data;
};

struct file {
    atomic_uint references;
    int fd; /* -1 if all of it is kept */
    struct stat status;
    uint64_t head_hash;
    size_t kept_count;
    struct kept_part kept[KEPT_PARTS_MAX];
};

int path_find(int root, const char *path)
{
    if (root < 0)
        return open(path, O_PATH | O_CLOEXEC);
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

/* The kernel's own file systems have regular files whose reads block or have effects. */
static bool holds_data(int fd)
{
    static const unsigned long interfaces[] = {
        PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC, SECURITYFS_MAGIC,
    };
    struct statfs system;
    if (fstatfs(fd, &system))
        return false;
    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        if ((unsigned long)system.f_type == interfaces[i])
            return false;
    return true;
}

int open_regular(int path_fd, struct stat *status)
{
    if (path_fd < 0 || fstat(path_fd, status) || !S_ISREG(status->st_mode) || !holds_data(path_fd))
        return -1;
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", path_fd);
    /* Without O_NONBLOCK, the owner's lease on the file would hold up the open. */
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

#define QUICK_READ_MAX ((size_t)4 << 20)

static bool read_exactly(int fd, uint64_t offset, uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (size > QUICK_READ_MAX && stop_is_overdue())
            return false;
        ssize_t count =
            pread(fd, data + done, MIN(size - done, QUICK_READ_MAX), (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

static bool hash_head(const struct file *file, uint64_t *hash)
{
    uint8_t head[HEAD_SIZE];
    size_t size = MIN(sizeof head, file_size(file));
    if (!read_exactly(file->fd, 0, head, size))
        return false;
    *hash = hash_bytes(head, size, 0);
    return true;
}

struct file *file_open(int path_fd)
{
    struct file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    file->references = 1;
    file->fd = open_regular(path_fd, &file->status);
    if (file->fd >= 0 && hash_head(file, &file->head_hash))
        return file;
    file_release(file);
    return NULL;
}

struct file *file_open_path(int root, const char *path)
{
    AUTO_CLOSE int fd = path_find(root, path);
    return fd < 0 ? NULL : file_open(fd);
}

struct file *file_from_memory(void *data, size_t size)
{
    struct file *file = data ? malloc(sizeof *file) : NULL;
    if (!file) {
        free(data);
        return NULL;
    }
    *file = (struct file){
        .references = 1,
        .fd = -1,
        .status.st_size = (off_t)size,
        .kept_count = 1,
        .kept = {{0, size, data}},
    };
    return file;
}

struct file *file_retain(struct file *file)
{
    if (file)
        atomic_fetch_add(&file->references, 1);
    return file;
}

void file_release(struct file *file)
{
    if (!file || atomic_fetch_sub(&file->references, 1) != 1)
        return;
    close_scoped(&file->fd);
    for (size_t i = 0; i < file->kept_count; i++)
        free(file->kept[i].data);
    free(file);
}

uid_t file_owner(const struct file *file)
{
    return file ? file->status.st_uid : 0;
}

bool file_is_open_to(const struct file *file, uid_t user)
{
    return user == 0 || user == geteuid() || user == file->status.st_uid ||
           file->status.st_mode & S_IROTH;
}

uint64_t file_size(const struct file *file)
{
    return (uint64_t)file->status.st_size;
}

int file_descriptor(const struct file *file)
{
    return file->fd;
}

uint64_t file_identity(const struct file *file)
{
    const struct stat *status = &file->status;
    uint64_t facts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                        (uint64_t)status->st_mtim.tv_sec, (uint64_t)status->st_mtim.tv_nsec};
    return hash_bytes(facts, sizeof facts, file->head_hash);
}

void file_keep(struct file *file, uint64_t offset, uint64_t size)
{
    if (file->kept_count == KEPT_PARTS_MAX || !size)
        return;
    AUTO_FREE uint8_t *data = malloc(size);
    if (!data || !file_read(file, offset, data, size))
        return;
    file->kept[file->kept_count++] = (struct kept_part){offset, size, TAKE(data)};
    if (size == file_size(file) && file->fd >= 0)
        close(take_fd(&file->fd));
}

size_t file_memory(const struct file *file)
{
    size_t total = 0;
    for (size_t i = 0; i < file->kept_count; i++)
        total += file->kept[i].size;
    return total;
}

static bool same_time(struct timespec left, struct timespec right)
{
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

/*
 * A write sets both times before it changes the data. The change time alone moves when the file is
 * deleted or renamed, but also when a writer has put the old modification time back.
 */
static bool is_unchanged(const struct file *file)
{
    struct stat now;
    if (fstat(file->fd, &now) || now.st_size != file->status.st_size ||
        !same_time(now.st_mtim, file->status.st_mtim))
        return false;
    uint64_t hash;
    return same_time(now.st_ctim, file->status.st_ctim) ||
           (hash_head(file, &hash) && hash == file->head_hash);
}

bool file_read(const struct file *file, uint64_t offset, void *data, size_t size)
{
    if (offset > file_size(file) || size > file_size(file) - offset)
        return false;
    if (!size)
        return true;
    for (size_t i = 0; i < file->kept_count; i++) {
        const struct kept_part *part = &file->kept[i];
        if (offset >= part->offset && offset + size <= part->offset + part->size) {
            memcpy(data, part->data + (offset - part->offset), size);
            return true;
        }
    }
    return read_exactly(file->fd, offset, data, size) && is_unchanged(file);
}

bool file_crc(const struct file *file, uint32_t *crc)
{
    AUTO_FREE uint8_t *block = malloc(CRC_BLOCK);
    *crc = 0;
    for (uint64_t offset = 0; offset < file_size(file); offset += CRC_BLOCK) {
        size_t size = MIN(file_size(file) - offset, (uint64_t)CRC_BLOCK);
        if (!block || stop_is_overdue() || !file_read(file, offset, block, size))
            return false;
        *crc = (uint32_t)crc32_z(*crc, block, size);
    }
    return true;
}
