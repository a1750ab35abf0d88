/*
 * Waits twice on a large, edge-triggered epoll set. In between, io_uring gives a second
 * registration the data of the first, and that is the one that becomes ready. Prints the descriptor
 * of the first, or nothing if there is no io_uring.
 */
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "expect.h"

int main(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0)
        return 0;
    char *queue = mmap(NULL, layout.sq_off.array + sizeof(unsigned), PROT_READ | PROT_WRITE,
                       MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    MUST(queue != MAP_FAILED && request != MAP_FAILED);

    struct epoll_event event = {EPOLLIN | EPOLLET, {.u64 = 7}};
    int set = epoll_create1(0), own = eventfd(1, 0), other = -1;
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}) == 0);
    for (uint64_t data = 8; data < 4000; data++) {
        other = eventfd(1, 0);
        MUST(epoll_ctl(set, EPOLL_CTL_ADD, other, &(struct epoll_event){0, {.u64 = data}}) == 0);
    }
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, own, &event) == 0);
    MUST(epoll_pwait(set, &event, 1, -1, NULL) == 1);

    event.events = EPOLLIN | EPOLLET;
    *request = (struct io_uring_sqe){.opcode = IORING_OP_EPOLL_CTL,
                                     .fd = set,
                                     .off = (uint64_t)other,
                                     .addr = (uintptr_t)&event,
                                     .len = EPOLL_CTL_MOD};
    __atomic_store_n((unsigned *)(queue + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    MUST(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    MUST(epoll_pwait(set, &event, 1, -1, NULL) == 1);
    printf("%d\n", own);
    return 0;
}
