/* What descriptors stand for as they are copied, renamed and reused. /proc is the oracle. */
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "expect.h"

static void check(int fd)
{
    char link[64], name[4096] = {0};
    sprintf(link, "/proc/self/fd/%d", fd);
    MUST(readlink(link, name, sizeof name - 1) > 0);
    /* The second time, the name may come from a cache. */
    for (int i = 0; i < 2; i++) {
        fcntl(fd, F_GETFD);
        EXPECT("'fcntl', {'files': {'%d': '%s'}}, {}", fd, name);
    }
}

static void check_and_close(int fd)
{
    check(fd);
    close(fd);
}

static int create(const char *path)
{
    return open(path, O_RDWR | O_CREAT, 0600);
}

static void kinds(void)
{
    const char *paths[] = {"/",          ".", "/dev/null", "/proc/self/status", "/proc/self/ns/net",
                           "/sys/kernel"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        check_and_close(open(paths[i], O_RDONLY));
    check_and_close(open("/proc/self/exe", O_PATH | O_NOFOLLOW));
    check_and_close(eventfd(0, 0));
    check_and_close(timerfd_create(CLOCK_MONOTONIC, 0));
    check_and_close((int)syscall(SYS_pidfd_open, getpid(), 0));
    check_and_close(memfd_create("one", 0));
    check_and_close(memfd_create("two", 0));
    for (int i = 0; i < 3; i++) {
        int fd = open(".", O_TMPFILE | O_RDWR, 0600);
        if (fd >= 0)
            check_and_close(fd);
    }
}

static void renames(void)
{
    MUST(mkdir("outer", 0700) == 0 && mkdir("outer/inner", 0700) == 0);
    int fd = create("outer/inner/log"), other = create("other");
    check(fd);
    MUST(rename("outer/inner/log", "outer/inner/old") == 0);
    check(fd);
    MUST(rename("outer", "moved") == 0);
    check(fd);
    MUST(renameat2(AT_FDCWD, "other", AT_FDCWD, "moved/inner/old", RENAME_EXCHANGE) == 0);
    check(fd);
    check(other);
    MUST(unlink("other") == 0);
    check_and_close(fd);
    close(other);

    char path[4096] = ".";
    for (int depth = 0; depth < 40; depth++) {
        sprintf(strchr(path, '\0'), "/%060d", depth);
        MUST(mkdir(path, 0700) == 0);
    }
    check_and_close(open(path, O_RDONLY));
}

/* The kernel reuses the descriptor, and most likely its own structures and the inode too. */
static void reuse(void)
{
    for (int i = 0; i < 300; i++) {
        char name[32];
        sprintf(name, "n%03d", i);
        check_and_close(create(name));
        unlink(name);
    }
}

static void copies(char *program)
{
    int first = create("first"), second = create("second");
    MUST(dup3(first, second, 0) == second);
    EXPECT(
        "'dup3', {'files': {'%d': '%s/first', '%d': '%s/second'}}, {'files': {'%d': '%s/first'}}",
        first, here, second, here, second, here);
    pid_t child = fork();
    if (!child) {
        check(second);
        MUST(dup2(create("child"), second) == second);
        MUST(dup2(first, 60) == 60 && dup3(first, 61, O_CLOEXEC) == 61);
        check(second);
        execl(program, program, "again", NULL);
        _exit(1);
    }
    reap(child);
    check_and_close(second);
    fcntl(second, F_GETFD);
    EXPECT("'fcntl', {'files': {}}, {'ret': %d}", -EBADF);
}

int main(int argc, char **argv)
{
    (void)argv;
    expect_begin();
    if (argc > 1) {
        check(60);
        fcntl(61, F_GETFD);
        EXPECT("'fcntl', {'files': {}}, {'ret': %d}", -EBADF);
        return 0;
    }
    kinds();
    renames();
    reuse();
    copies("/proc/self/exe");
    return 0;
}
