/* Two threads wake each other, one moves between CPUs, and the kernel's own counts are printed. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ROUNDS = 200
};

static int ping[2], pong[2];
static pid_t partner;

static void *answer(void *unused)
{
    partner = gettid();
    for (char byte; read(ping[0], &byte, 1) == 1;) {
        usleep(100);
        if (write(pong[1], &byte, 1) != 1)
            break;
    }
    return unused;
}

static void move_to(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

static struct rusage usage_at_mark(void)
{
    struct rusage before, after;
    do {
        getrusage(RUSAGE_THREAD, &before);
        getppid();
        getrusage(RUSAGE_THREAD, &after);
    } while (before.ru_nvcsw + before.ru_nivcsw != after.ru_nvcsw + after.ru_nivcsw);
    getuid();
    return after;
}

int main(void)
{
    pthread_t thread;
    if (pipe(ping) || pipe(pong) || nice(3) < 0 || pthread_create(&thread, NULL, answer, NULL))
        return 1;
    move_to(0);
    struct rusage first = usage_at_mark();
    for (int round = 0; round < ROUNDS; round++) {
        char byte = 0;
        if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1)
            return 1;
    }
    move_to(1);
    struct rusage last = usage_at_mark();
    printf("{\"tid\": %d, \"partner\": %d, \"nice\": %d, \"switches\": %ld}\n", gettid(), partner,
           nice(0), last.ru_nvcsw + last.ru_nivcsw - first.ru_nvcsw - first.ru_nivcsw);
    return 0;
}
