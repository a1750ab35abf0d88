/*
 * Much of one thing, in known numbers. Each worker calls getppid and fires test:tick ROUNDS times.
 * Usage: crowd threads COUNT | crowd processes COUNT | crowd seconds COUNT | crowd worker
 * It begins when its input ends, and prints how many workers there were.
 */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

enum {
    ROUNDS = 5,
    THREADS_MAX = 4096,
    STACK_SIZE = 128 << 10,
};

static pthread_barrier_t all_alive;

static void work(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        WEFT_EVENT(test, tick, WEFT_FIELD(round, round));
        getppid();
    }
}

static void *work_together(void *unused)
{
    pthread_barrier_wait(&all_alive);
    work();
    pthread_barrier_wait(&all_alive);
    return unused;
}

static long run_threads(long count)
{
    static pthread_t threads[THREADS_MAX];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_SIZE);
    pthread_barrier_init(&all_alive, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        if (count > THREADS_MAX || pthread_create(&threads[i], &small, work_together, NULL))
            exit(1);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all_alive);
    return count;
}

/* One in ten calls exec. */
static long run_processes(long count)
{
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0 && i % 10 == 0)
            execl("/proc/self/exe", "crowd", "worker", NULL);
        if (child == 0) {
            work();
            _exit(0);
        }
        int status;
        if (waitpid(child, &status, 0) != child || status)
            exit(1);
    }
    return count;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        work();
        return 0;
    }
    while (getchar() != EOF)
        continue;
    long count = strtol(argv[2], NULL, 10), workers = 0;
    if (strcmp(argv[1], "threads") == 0)
        workers = run_threads(count);
    if (strcmp(argv[1], "processes") == 0)
        workers = run_processes(count);
    for (time_t end = time(NULL) + count; !strcmp(argv[1], "seconds") && time(NULL) < end;) {
        workers += run_threads(8) + run_processes(2);
        usleep(50000);
    }
    printf("%ld\n", workers);
    return 0;
}
