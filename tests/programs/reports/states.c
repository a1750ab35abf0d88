/*
 * Three threads on one CPU run and sleep by turns. At its end each prints its id, the nanoseconds
 * that the kernel says it ran and, where the kernel counts that, those it waited for the CPU.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *work(void *argument)
{
    for (int round = 1; round <= 10; round++) {
        while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < round * (long)argument)
            ;
        usleep(5000);
    }
    char counts[128] = "";
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (file && fgets(counts, sizeof counts, file))
        printf("%d %s", gettid(), counts);
    else
        printf("%d %ld\n", gettid(), nanoseconds(CLOCK_THREAD_CPUTIME_ID));
    return NULL;
}

int main(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t threads[3];
    for (long i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, work, (void *)(4000000 * (i + 1)));
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
