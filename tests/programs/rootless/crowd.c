/* That many threads each make one call, and are all alive when the process ends. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t everyone;

static void *join_in(void *unused)
{
    fsync(STDIN_FILENO);
    pthread_barrier_wait(&everyone);
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    unsigned count = argc > 1 ? (unsigned)atoi(argv[1]) : 1;
    pthread_barrier_init(&everyone, NULL, count + 1);
    for (pthread_t thread; count; count--)
        if (pthread_create(&thread, NULL, join_in, NULL) != 0)
            return 1;
    pthread_barrier_wait(&everyone);
    return 0;
}
