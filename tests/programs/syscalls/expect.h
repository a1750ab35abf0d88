/*
 * For programs that print what their trace must say. EXPECT follows a call at once, and leaves a
 * mark in the trace. Its text is a Python tuple: the call's name, then what its entry and its exit
 * must have. `...` stands for a field that is left out, and 'files' for all of the event's files.
 * 'untouched' at the entry says that the exit's fields are input that was not yet paged in.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REPORT_FD 200
#define BAD_POINTER ((void *)8)

static long *mark_count;
static char here[1024];

#define EXPECT(format, ...)                                                                        \
    do {                                                                                           \
        long mark_ = __atomic_add_fetch(mark_count, 1, __ATOMIC_RELAXED);                          \
        syscall(SYS_lseek, -1, mark_, __LINE__);                                                   \
        dprintf(REPORT_FD, "%ld, " format "\n", mark_, ##__VA_ARGS__);                             \
    } while (0)

#define MUST(condition)                                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, strerror(errno));           \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static inline void expect_begin(void)
{
    mark_count = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(mark_count != MAP_FAILED && dup2(STDOUT_FILENO, REPORT_FD) >= 0 &&
         getcwd(here, sizeof here));
    *mark_count = (long)getpid() << (sizeof(long) == 8 ? 20 : 8);
}

static inline unsigned long inode_of(int fd)
{
    struct stat status;
    MUST(fstat(fd, &status) == 0);
    return status.st_ino;
}

static inline void reap(pid_t child)
{
    int status;
    MUST(waitpid(child, &status, 0) == child && status == 0);
}

/* A copy in a page that this process has yet to touch. */
static inline void *untouched(const void *data, size_t size)
{
    int fd = memfd_create("untouched", 0);
    MUST(write(fd, data, size) == (ssize_t)size);
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    MUST(page != MAP_FAILED && close(fd) == 0);
    return page;
}
