/*
 * Fires an event of two integers. Usage: app_events EVENTS THREADS [MILLIONS_A_SECOND]
 * With a rate, each thread rests between bursts. Prints the nanoseconds of CPU time, user and
 * system, that an event cost the slowest thread, and the millions that were fired a second.
 * Built with LTTNG it uses LTTng-UST, and with FLOOR it only reads the CPU's counter.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(LTTNG)
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "app_lttng.h"
#define FIRE(id, size) lttng_ust_tracepoint(bench, event, id, size)
#elif defined(FLOOR)
#include "model/app_wire.h"
#define FIRE(id, size) app_counter()
#else
#include <weft/trace.h>
#define FIRE(id, size) WEFT_EVENT(bench, event, WEFT_FIELD(id, id), WEFT_FIELD(size, size))
#endif

enum {
    BURST = 50000,
    THREADS_MAX = 16
};

static long events;
static double period;

static double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* Ten bits with no pattern for a compressor to find. */
static inline int scatter(long id)
{
    uint64_t mixed = (uint64_t)id * 0x9e3779b97f4a7c15;
    return (int)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 54);
}

static void *fire(void *result)
{
    double start = now(), took = 0;
    for (long first = 0; first < events; first += BURST) {
        double early = start + period * (double)first - now();
        if (early > 0)
            nanosleep(&(struct timespec){.tv_nsec = (long)early}, NULL);
        took -= read_clock(CLOCK_THREAD_CPUTIME_ID);
        for (long id = first; id < first + BURST; id++)
            FIRE(id, scatter(id));
        took += read_clock(CLOCK_THREAD_CPUTIME_ID);
    }
    *(double *)result = took;
    return NULL;
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || count > THREADS_MAX)
        return 2;
    events = strtol(argv[1], NULL, 10);
    period = argc > 3 ? 1e3 / strtod(argv[3], NULL) : 0;
    pthread_t threads[THREADS_MAX];
    double took[THREADS_MAX], longest = 0, start = now();
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, fire, &took[i]) != 0)
            return 1;
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        longest = took[i] > longest ? took[i] : longest;
    }
    printf("%.3f %.3f\n", longest / (double)events,
           (double)(events * count) * 1e3 / (now() - start));
    return 0;
}
