/* Calls a function COUNT times, and prints the nanoseconds of its own CPU time for each call. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct order {
    long id;
    int quantity;
};

__attribute__((noipa)) long place(const struct order *order, long price)
{
    return order->quantity * price;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int count, char **arguments)
{
    long calls = count > 1 ? atol(arguments[1]) : 1;
    double start = now();
    for (long i = 0; i < calls; i++)
        place(&(struct order){i, 3}, i);
    fprintf(stderr, "each call: %.0f\n", (now() - start) / (double)calls);
    return 0;
}
