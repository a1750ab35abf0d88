#include "binary/directories.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "binary/hash.h"

/* The mount tells apart the views that two mount namespaces have of one directory. */
static uint64_t directory_key(int fd, const char *path)
{
    struct statx status;
    if (statx(fd, path, AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_MNT_ID, &status) ||
        !S_ISDIR(status.stx_mode))
        return 0;
    uint64_t facts[] = {status.stx_mnt_id, status.stx_ino};
    return hash_bytes(facts, sizeof facts, 0) | 1;
}

void directories_init(struct held_directories *directories)
{
    *directories =
        (struct held_directories){PTHREAD_MUTEX_INITIALIZER, directory_key(AT_FDCWD, "/")};
}

void directories_deinit(struct held_directories *directories)
{
    for (size_t i = 0; i < DIRECTORIES_MAX; i++)
        if (directories->held[i].key)
            close(directories->held[i].fd);
}

/* The slot with this key, or else the one to give up for it. */
static struct held_directory *find_slot(struct held_directories *directories, uint64_t key)
{
    struct held_directory *oldest = directories->held;
    for (size_t i = 0; i < DIRECTORIES_MAX; i++) {
        struct held_directory *held = &directories->held[i];
        if (held->key == key)
            return held;
        if (held->last_use < oldest->last_use)
            oldest = held;
    }
    return oldest;
}

uint64_t directories_hold(struct held_directories *directories, int fd)
{
    uint64_t key = directory_key(fd, "");
    if (!key)
        return 0;
    pthread_mutex_lock(&directories->lock);
    struct held_directory *held = find_slot(directories, key);
    if (held->key != key) {
        if (held->key)
            close(held->fd);
        held->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        held->key = held->fd < 0 ? 0 : key;
    }
    held->last_use = ++directories->clock;
    pthread_mutex_unlock(&directories->lock);
    return key;
}

int process_root_open(int32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

uint64_t directories_hold_root(struct held_directories *directories, int32_t pid)
{
    AUTO_CLOSE int root = pid ? process_root_open(pid) : -1;
    if (root < 0 || directory_key(root, "") == directories->own_root)
        return 0;
    return directories_hold(directories, root);
}

int directories_open(struct held_directories *directories, uint64_t key)
{
    if (!key)
        return -1;
    int fd = -1;
    pthread_mutex_lock(&directories->lock);
    struct held_directory *held = find_slot(directories, key);
    if (held->key == key) {
        held->last_use = ++directories->clock;
        fd = fcntl(held->fd, F_DUPFD_CLOEXEC, 0);
    }
    pthread_mutex_unlock(&directories->lock);
    return fd;
}
