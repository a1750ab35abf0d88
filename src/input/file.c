#include "input/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io.h"

#define SPOOL_BLOCK_SIZE ((size_t)128 << 10)

/* At least one byte, except at the end. */
static struct error *read_some(struct input_file *file, const struct consumer *consumer, void *data,
                               size_t size, size_t *count)
{
    if (file->offset < file->head_size) {
        *count = MIN(size, file->head_size - file->offset);
        memcpy(data, file->head + file->offset, *count);
        return NULL;
    }
    if (file->is_member)
        size = MIN(size, file->size - MIN(file->size, file->offset));
    for (;;) {
        if (file->input)
            TRY(input_file_wait(file, consumer, file->is_pipe ? file->fd : -1));
        ssize_t got = file->is_pipe
                          ? read(file->fd, data, size)
                          : pread(file->fd, data, size, (off_t)(file->origin + file->offset));
        if (got >= 0) {
            *count = (size_t)got;
            return NULL;
        }
        if (errno == EAGAIN)
            poll(&(struct pollfd){file->fd, POLLIN}, 1, -1);
        else if (errno != EINTR)
            return error_system(errno, "cannot read %s", file->name);
    }
}

struct error *input_file_read(struct input_file *file, const struct consumer *consumer, void *data,
                              size_t size, size_t *count)
{
    for (*count = 0; *count < size;) {
        size_t got = 0;
        TRY(read_some(file, consumer, (uint8_t *)data + *count, size - *count, &got));
        if (!got)
            break;
        *count += got;
        file->offset += got;
    }
    return NULL;
}

static struct error *extend_head(struct input_file *file, size_t size)
{
    size_t count;
    file->offset = file->head_size;
    TRY(input_file_read(file, NULL, file->head + file->head_size, size - file->head_size, &count));
    file->head_size += count;
    file->offset = 0;
    return NULL;
}

struct error *input_file_read_head(struct input_file *file)
{
    return extend_head(file, INPUT_HEAD_SIZE);
}

struct error *input_file_examine(struct input_file *file)
{
    struct stat status;
    if (isatty(file->fd))
        return error_usage("%s is a terminal, not a trace\nname a file, or pipe a trace in",
                           file->name);
    if (fstat(file->fd, &status) != 0)
        return error_system(errno, "cannot read %s", file->name);
    file->is_folder = S_ISDIR(status.st_mode);
    if (file->is_folder)
        return NULL;
    off_t origin = S_ISREG(status.st_mode) ? lseek(file->fd, 0, SEEK_CUR) : -1;
    file->is_pipe = origin < 0;
    if (!file->is_pipe) {
        file->origin = (uint64_t)origin;
        file->size = (uint64_t)MAX(status.st_size - origin, 0);
    }
    return extend_head(file, file->is_pipe ? INPUT_SIGNATURE_SIZE : INPUT_HEAD_SIZE);
}

/* A pipe may hold more than the memory that often backs /tmp. */
const char *temporary_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");
    if (folder && *folder)
        return folder;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

struct error *temporary_file_error(const char *purpose, int code)
{
    return error_hint(
        error_system(code, "cannot keep a copy of %s in %s", purpose, temporary_folder()),
        "name a folder with room in TMPDIR");
}

struct error *temporary_file_create(const char *purpose, int *fd)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/weft-XXXXXX", temporary_folder());
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return temporary_file_error(purpose, errno);
    unlink(path);
    return NULL;
}

struct error *input_file_spool(struct input_file *file)
{
    AUTO_FREE void *block = malloc(SPOOL_BLOCK_SIZE);
    if (!block)
        return error_no_memory();
    AUTO_CLOSE int copy = -1;
    TRY(temporary_file_create(file->name, &copy));
    for (size_t count = SPOOL_BLOCK_SIZE; count == SPOOL_BLOCK_SIZE;) {
        TRY(input_file_read(file, NULL, block, SPOOL_BLOCK_SIZE, &count));
        int code = write_all(copy, block, count);
        if (code)
            return temporary_file_error(file->name, code);
    }
    lseek(copy, 0, SEEK_SET);
    close(file->fd);
    file->fd = take_fd(&copy);
    file->is_pipe = false;
    file->size = file->offset;
    file->offset = 0;
    return NULL;
}
