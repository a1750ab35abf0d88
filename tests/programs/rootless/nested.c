/*
 * nested [MILLISECONDS]: after a line of input, computes in a thread for under a second, and forks.
 * Prints the ids as it knows them.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;
static long milliseconds = 30;

__attribute__((noinline)) static void compute(void)
{
    for (struct timespec used = {0}; used.tv_nsec < milliseconds * 1000000 && !used.tv_sec;) {
        for (int i = 0; i < 100000; i++)
            sink++;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static void *work(void *unused)
{
    compute();
    usleep(5000);
    printf("%d %d\n", getpid(), gettid());
    return access("/mark/thread", F_OK) ? unused : NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        milliseconds = strtol(argv[1], NULL, 10);
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    pid_t child = fork();
    if (!child)
        _exit(access("/mark/child", F_OK) ? 5 : 0);
    printf("%d\n", child);
    return waitpid(child, NULL, 0) != child;
}
