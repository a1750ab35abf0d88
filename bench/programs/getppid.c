/* Makes COUNT getppid calls and prints the nanoseconds that each took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
    double start = now();
    for (long i = 0; i < count; i++)
        getppid();
    printf("%.1f\n", (now() - start) / (double)count);
    return 0;
}
