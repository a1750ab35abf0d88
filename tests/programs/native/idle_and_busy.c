/* Computes, sleeps and formats within the C library, on the first thread and on another. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FUNCTION static __attribute__((noipa))

static char words[4000][16];

FUNCTION void fill(void)
{
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        snprintf(words[i], sizeof *words, "%g", rand() / 7.0);
}

FUNCTION void order(void)
{
    qsort(words, sizeof words / sizeof *words, sizeof *words, (void *)strcmp);
    __asm__ volatile("");
}

FUNCTION void doze(void)
{
    nanosleep(&(struct timespec){0, 20000000}, NULL);
}

FUNCTION void *work(void *argument)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;) {
        fill();
        order();
    }
    doze();
    return argument;
}

int main(void)
{
    pthread_t thread;
    work(NULL);
    pthread_create(&thread, NULL, work, NULL);
    return pthread_join(thread, NULL);
}
