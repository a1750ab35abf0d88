/* The epoll_wait family. With an argument, it registers first and then waits for a line of input.
 */
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "expect.h"

#define MANY 600
#define PAGE_OF_EVENTS (4096 / sizeof(struct epoll_event))

static struct epoll_event ready[MANY];

static int watch(int set, int fd, uint64_t data)
{
    struct epoll_event event = {EPOLLIN, {.u64 = data}};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0);
    return fd;
}

static int wait_on(int set, int most)
{
    return epoll_pwait(set, ready, most, 0, NULL);
}

static void expect_only(int set, int fd, uint64_t data)
{
    MUST(wait_on(set, 8) == 1);
    EXPECT("'epoll_pwait', {'epfd': %d, 'maxevents': 8, 'timeout': 0, 'fds': ...}, {'ret': 1, "
           "'fds_length': 1, 'overflow': 0, 'fds': [{'raw_events': 1, 'data_union': {'u64': %lu, "
           "'fd': %d}, 'registered_fd': %d}], 'files': {'%d': 'anon_inode:[eventfd]'}}",
           set, data, (int)data, fd, fd);
}

static void nothing_ready(void)
{
    int set = epoll_create1(0);
    wait_on(set, 8);
    EXPECT("'epoll_pwait', {}, {'ret': 0, 'fds_length': 0, 'overflow': 0, 'fds': []}");
    wait_on(-1, 8);
    EXPECT("'epoll_pwait', {}, {'ret': %d, 'fds_length': 0, 'overflow': 0, 'fds': []}", -EBADF);
    int fd = watch(set, eventfd(1, 0), 1);
    syscall(SYS_epoll_pwait, set, BAD_POINTER, 8, 0, NULL, 8);
    EXPECT("'epoll_pwait', {}, {'ret': %d, 'fds_length': 0, 'fds': []}", -EFAULT);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGQUIT);
    MUST(epoll_pwait2(set, ready, 2, &(struct timespec){1, 2}, &mask) == 1);
    EXPECT("'epoll_pwait2', {'timeout': {'tv_sec': 1, 'tv_nsec': 2}, 'sigmask': 4}, {'fds': "
           "[{'registered_fd': %d}]}",
           fd);
#ifdef SYS_epoll_wait
    MUST(epoll_wait(set, ready, 2, -1) == 1);
    EXPECT("'epoll_wait', {'maxevents': 2, 'timeout': -1}, {'fds': [{'registered_fd': %d}]}", fd);
#endif
}

static void changes(void)
{
    const uint64_t pointer = 0x7f12f4567890;
    int set = epoll_create1(0), spare = eventfd(1, 0);
    int fd = watch(set, eventfd(1, 0), pointer);
    expect_only(set, fd, pointer);
    /* As in nginx: closed without EPOLL_CTL_DEL, and the same pointer used for another. */
    close(fd);
    expect_only(set, watch(set, spare, pointer), pointer);
    MUST(epoll_ctl(set, EPOLL_CTL_MOD, spare, &(struct epoll_event){EPOLLIN, {.u64 = 0}}) == 0);
    expect_only(dup(set), spare, 0);

    int twin = watch(set, eventfd(0, 0), 0);
    MUST(wait_on(set, 8) == 1);
    EXPECT("'epoll_pwait', {}, {'fds': [{'registered_fd': None}], 'files': {}}");
    MUST(epoll_ctl(set, EPOLL_CTL_MOD, twin, &(struct epoll_event){EPOLLPRI, {.u64 = 0}}) == 0);
    expect_only(set, spare, 0);
    MUST(epoll_ctl(set, EPOLL_CTL_DEL, twin, NULL) == 0);
    expect_only(set, spare, 0);

    pid_t child = fork();
    if (!child) {
        expect_only(set, spare, 0);
        MUST(epoll_ctl(set, EPOLL_CTL_MOD, spare, &(struct epoll_event){EPOLLIN, {.u64 = 9}}) == 0);
        _exit(0);
    }
    reap(child);
    expect_only(set, spare, 9);

    /* A copy keeps the registration alive, while its number goes to another file. */
    MUST(dup(spare) >= 0 && dup2(open("/dev/null", O_RDONLY), spare) == spare);
    MUST(wait_on(set, 8) == 1);
    EXPECT("'epoll_pwait', {}, {'fds': [{'registered_fd': %d}], 'files': {}}", spare);
}

static void many(int set, const int *fds)
{
    static char list[MANY * 32];
    const size_t counts[] = {PAGE_OF_EVENTS, PAGE_OF_EVENTS + 1, MANY};
    for (size_t i = 0; i < 3; i++) {
        MUST(wait_on(set, (int)counts[i]) == (int)counts[i]);
        char *end = list;
        for (size_t j = 0; j < PAGE_OF_EVENTS; j++)
            end += sprintf(end, "{'registered_fd': %d},", fds[ready[j].data.u64 >> 32]);
        EXPECT("'epoll_pwait', {}, {'ret': %zu, 'fds_length': %zu, 'overflow': %d, 'fds': [%s]}",
               counts[i], PAGE_OF_EVENTS, i > 0, list);
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    expect_begin();
    int set = epoll_create1(0), fds[MANY];
    for (uint64_t i = 0; i < MANY; i++)
        fds[i] = watch(set, eventfd(1, 0), i << 32);
    if (argc > 1)
        MUST(close(creat("registered", 0600)) == 0 && getchar() == '\n');
    many(set, fds);
    nothing_ready();
    changes();
    return 0;
}
