#include "base/stop.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"

/* This leaves time to write the trace's end and to detach within two seconds of the signal. */
#define PATIENCE (1300 * MILLISECOND)

static atomic_bool is_watching, has_cut_work;
static _Atomic uint64_t requested_at = TIME_NEVER;

void stop_watch(void)
{
    is_watching = true;
}

void stop_note_signal(void)
{
    atomic_compare_exchange_strong(&requested_at, &(uint64_t){TIME_NEVER}, clock_now());
}

uint64_t stop_requested_at(void)
{
    static _Thread_local uint64_t last_tick;
    if (!is_watching || requested_at != TIME_NEVER)
        return requested_at;
    uint64_t tick = clock_read(CLOCK_MONOTONIC_COARSE);
    sigset_t pending;
    if (tick != last_tick && !sigpending(&pending) &&
        (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
         sigismember(&pending, SIGHUP)))
        stop_note_signal();
    last_tick = tick;
    return requested_at;
}

bool stop_is_overdue(void)
{
    uint64_t since = stop_requested_at();
    if (since == TIME_NEVER || clock_now() - since < PATIENCE)
        return false;
    has_cut_work = true;
    return true;
}

bool stop_has_cut_work(void)
{
    return atomic_load(&has_cut_work);
}
