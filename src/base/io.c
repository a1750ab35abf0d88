#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>

int write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data; size;) {
        ssize_t written = write(fd, next, size);
        if (written >= 0) {
            next += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            /* A traced program may have made a descriptor that it shares with us non-blocking. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

int read_file(struct buffer *contents, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    contents->size = 0;
    if (length < 0 || length >= (int)sizeof path)
        return ENAMETOOLONG;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    for (;;) {
        uint8_t *room = buffer_room(contents, 4096);
        if (!room)
            return ENOMEM;
        ssize_t count = read(fd, room, contents->capacity - contents->size);
        if (count == 0)
            return 0;
        if (count > 0)
            contents->size += (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
}
