/* Does things of known lengths, and prints for each the nanoseconds that it measured around it. */
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

enum {
    WORKERS = 2,
    ROUNDS = 5,
    NAP = 3000000,
};

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noipa)) int nap(void);
int nap(void)
{
    WEFT_SCOPE(timed, nap, WEFT_FIELD(length, NAP));
    return (int)syscall(SYS_nanosleep, &(struct timespec){0, NAP}, NULL) + 1;
}

__attribute__((noipa)) static void spin(void)
{
    struct timespec used = {0};
    while (used.tv_nsec < 40000000 && !used.tv_sec) {
        for (volatile int i = 0; i < 200000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "napper");
    for (int round = 0; round < ROUNDS; round++) {
        long start = now();
        nap();
        printf("%d %ld\n", gettid(), now() - start);
    }
    return unused;
}

static void wait_for_event(void)
{
    int set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN | EPOLLOUT, {.u64 = 0x500000007}};
    epoll_ctl(set, EPOLL_CTL_ADD, eventfd(1, 0), &event);
    epoll_wait(set, &event, 1, -1);
}

int main(void)
{
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    for (int i = 0; i < 321; i++)
        syscall(SYS_getppid);
    WEFT_EVENT(timed, halfway, WEFT_FIELD(text, "so far"), WEFT_FIELD(share, 0.5));
    WEFT_COUNTER(timed, level, 7);
    spin();
    wait_for_event();
    WEFT_MARK(timed, "done");
    return 0;
}
