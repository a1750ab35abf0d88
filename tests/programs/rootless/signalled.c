/* Threads signal themselves and count, until the input closes. Prints how many went missing. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#define THREADS 3

static atomic_long sent, taken;
static atomic_bool is_over;

static void take(int number)
{
    (void)number;
    taken++;
}

static void *send_many(void *unused)
{
    while (!is_over) {
        (void)raise(SIGRTMIN);
        if (++sent == 200) {
            puts("running");
            fflush(stdout);
        }
    }
    return unused;
}

int main(void)
{
    signal(SIGRTMIN, take);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, send_many, NULL);
    getchar();
    is_over = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("missing %ld\n", sent - taken);
    return 0;
}
