/*
 * A child waits twice on an epoll set. In between, its parent adds a second registration with the
 * same data, and that is the one that becomes ready. Usage: shared_epoll level|edge OTHERS
 * It does so by changing one that was there, if the set has OTHERS that are never ready.
 *
 * Prints the child's id, waits for a line, and prints the descriptor that was registered first.
 */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "expect.h"

int main(int argc, char **argv)
{
    MUST(argc == 3);
    struct epoll_event event = {EPOLLIN | (strcmp(argv[1], "edge") ? 0 : EPOLLET), {.u64 = 7}};
    int set = epoll_create1(0), own = eventfd(1, 0), go = eventfd(0, 0), done = eventfd(0, 0);
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, own, &event) == 0);
    int other = -1;
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}) == 0);
    for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
        MUST(epoll_ctl(set, EPOLL_CTL_ADD, other = eventfd(1, 0),
                       &(struct epoll_event){0, {.u64 = 7 + (uint64_t)i}}) == 0);
    eventfd_t count;
    pid_t child = fork();
    if (!child) {
        MUST(eventfd_read(go, &count) == 0 && epoll_pwait(set, &event, 1, -1, NULL) == 1);
        MUST(eventfd_read(own, &count) == 0 && eventfd_write(done, 1) == 0);
        MUST(eventfd_read(go, &count) == 0 && epoll_pwait(set, &event, 1, -1, NULL) == 1);
        _exit(0);
    }
    dprintf(STDOUT_FILENO, "%d\n", child);
    MUST(getchar() == '\n' && eventfd_write(go, 1) == 0 && eventfd_read(done, &count) == 0);
    MUST(other < 0 ? epoll_ctl(set, EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0
                   : epoll_ctl(set, EPOLL_CTL_MOD, other, &event) == 0);
    MUST(eventfd_write(go, 1) == 0);
    reap(child);
    printf("%d\n", own);
    return 0;
}
