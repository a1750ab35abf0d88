/* Runs at the bottom of ever new paths of 200 calls, until it has had so many ms of CPU time. */
#include <stdlib.h>
#include <time.h>

enum {
    DEPTH = 200,
    SPINS = 20000,
};

static volatile unsigned work;
static unsigned short seed[3] = {1, 2, 3};

static void go_left(int depth), go_right(int depth);

static inline __attribute__((always_inline)) void go_on(int depth)
{
    if (depth)
        (nrand48(seed) & 1024 ? go_left : go_right)(depth - 1);
    for (int i = 0; !depth && i < SPINS; i++)
        work++;
}

/* What follows the call keeps the frame, and keeps the two from being folded into one. */
static __attribute__((noinline)) void go_left(int depth)
{
    go_on(depth);
    work += 1;
}

static __attribute__((noinline)) void go_right(int depth)
{
    go_on(depth);
    work += 2;
}

int main(int argc, char **argv)
{
    clock_t limit = argc > 1 ? strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000) : 0;
    while (clock() < limit)
        go_left(DEPTH);
    return 0;
}
