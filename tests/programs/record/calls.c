/*
 * calls COUNT THREADS [PAUSE_US]: each thread makes COUNT calls of close(1000000 + its index), so
 * that a trace shows which are missing. Waits for a line first if WAIT is set; prints "done".
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long count;
static long pause_microseconds;

static void *make_calls(void *unused)
{
    for (long i = 0; i < count; i++) {
        close((int)(1000000 + i));
        if (pause_microseconds)
            usleep((useconds_t)pause_microseconds);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[8];
    long thread_count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > 8)
        return 2;
    count = strtol(argv[1], NULL, 10);
    pause_microseconds = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    if (getenv("WAIT"))
        getchar();
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, make_calls, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    return 0;
}
