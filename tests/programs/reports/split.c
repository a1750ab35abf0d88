/*
 * Spends known times in known places. Usage: split FIRST SECOND THIRD, in milliseconds of CPU.
 * Meanwhile a second thread sleeps in two places, and prints the least and most µs of each.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile long sink;

static long microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

KEPT static void spin(long milliseconds)
{
    long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000;
    while (microseconds(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 50000; i++)
            sink++;
}

/* The additions keep the compiler from merging the functions or making tail calls. */
KEPT static void first(long milliseconds)
{
    spin(milliseconds);
    sink += 1;
}

KEPT static void second(long milliseconds)
{
    spin(milliseconds);
    sink += 2;
}

KEPT static void third(long milliseconds)
{
    spin(milliseconds);
    sink += 3;
}

KEPT static void long_nap(void)
{
    long start = microseconds(CLOCK_MONOTONIC);
    usleep(200000);
    printf("long_nap 200000 %ld\n", microseconds(CLOCK_MONOTONIC) - start);
}

KEPT static void short_nap(void)
{
    long start = microseconds(CLOCK_MONOTONIC);
    usleep(50000);
    printf("short_nap 50000 %ld\n", microseconds(CLOCK_MONOTONIC) - start);
}

static void *nap(void *unused)
{
    prctl(PR_SET_NAME, "napper");
    long_nap();
    short_nap();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t napper;
    if (argc != 4 || pthread_create(&napper, NULL, nap, NULL) != 0)
        return 1;
    first(atol(argv[1]));
    second(atol(argv[2]));
    third(atol(argv[3]));
    return pthread_join(napper, NULL);
}
