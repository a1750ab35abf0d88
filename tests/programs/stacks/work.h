/* What the programs here share. */
#pragma once

#include <time.h>

/* Keeps a function's frame and its name, whatever the optimiser would rather do. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline long cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Spends processor time in the function that it is written in. */
static inline __attribute__((always_inline)) void burn(long microseconds)
{
    for (long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
        for (int turn = 0; turn < 100000; turn++)
            __asm__ volatile("");
}

static inline __attribute__((always_inline)) void doze(long microseconds)
{
    struct timespec length = {microseconds / 1000000, microseconds % 1000000 * 1000};
    nanosleep(&length, NULL);
}
