/* Keeps many threads alive, each for about a millisecond, until it is killed. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define LINES 32

static void *live(void *unused)
{
    for (int nap = 0; nap < 5; nap++)
        usleep(100);
    return unused;
}

static void *breed(void *unused)
{
    for (pthread_t child; pthread_create(&child, NULL, live, NULL) == 0;)
        pthread_join(child, NULL);
    return unused;
}

int main(void)
{
    for (int line = 0; line < LINES; line++)
        pthread_create(&(pthread_t){0}, NULL, breed, NULL);
    puts("ready");
    fflush(stdout);
    pause();
}
