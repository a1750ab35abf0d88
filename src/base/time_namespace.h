/*
 * A time namespace shifts CLOCK_MONOTONIC for the processes in it, but not for kernel programs or
 * perf events. libweft-trace uses this too, inside other people's programs, so it is a header that
 * needs only libc, allocates nothing and has no cancellation point.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* `text` is that of /proc/PID/timens_offsets, which begins "monotonic SECONDS NANOSECONDS". */
static inline int64_t time_namespace_parse_offset(const char *text)
{
    int64_t parts[2] = {0, 0};
    if (strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return 0;
    text += strlen("monotonic");
    for (size_t i = 0; i < 2; i++) {
        text += strspn(text, " ");
        int sign = *text == '-' ? -1 : 1;
        for (text += sign < 0; *text >= '0' && *text <= '9'; text++)
            parts[i] = parts[i] * 10 + (int64_t)sign * (*text - '0');
    }
    return parts[0] * (int64_t)SECOND + parts[1];
}

/* The nanoseconds that this process's time namespace adds to the kernel's CLOCK_MONOTONIC. */
static inline int64_t time_namespace_offset(void)
{
    char text[96] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    syscall(SYS_read, fd, text, sizeof text - 1);
    syscall(SYS_close, fd);
    int64_t offset = time_namespace_parse_offset(text);
    /* After unshare, the file is about the children's namespace and not this process's. */
    struct stat own, children;
    bool has_unshared = offset && stat("/proc/self/ns/time", &own) == 0 &&
                        stat("/proc/self/ns/time_for_children", &children) == 0 &&
                        own.st_ino != children.st_ino;
    return has_unshared ? 0 : offset;
}
