/* Threads register, wait on and close descriptors of one set at once. Each `data` is unique, and
 * has the descriptor in its high half. */
#include <pthread.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "expect.h"

#define THREADS 4
#define ROUNDS 1500

static int set;
static uint32_t serial;

static void *churn(void *unused)
{
    struct epoll_event ready[THREADS];
    for (int i = 0; i < ROUNDS; i++) {
        int fd = eventfd(1, 0);
        uint64_t data = (uint64_t)fd << 32 | __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED);
        struct epoll_event event = {i % 2 ? EPOLLIN | EPOLLET : EPOLLIN, {.u64 = data}};
        MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0);
        epoll_pwait(set, ready, THREADS, 0, NULL);
        close(fd);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    set = epoll_create1(0);
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
