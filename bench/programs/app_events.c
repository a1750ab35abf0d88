/*
 * Fires an event of two integers. Usage: app_events EVENTS THREADS [MILLIONS_A_SECOND]
 * With a rate, each thread rests between bursts. Prints the nanoseconds that an event took on the
 * slowest thread, without the rests, and the millions fired a second. Built with LTTNG it uses
 * LTTng-UST, and with FLOOR it only reads the clock that Weft reads.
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
#include "sources/app/wire.h"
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

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *fire(void *took)
{
    double start = now(), resting = 0;
    for (long first = 0; first < events; first += BURST) {
        double pause = now();
        double early = start + period * (double)first - pause;
        if (early > 0) {
            nanosleep(&(struct timespec){.tv_nsec = (long)early}, NULL);
            resting += now() - pause;
        }
        for (long id = first; id < first + BURST; id++)
            FIRE(id, (int)((uint32_t)id * 2654435761U >> 22));
    }
    *(double *)took = now() - start - resting;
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
