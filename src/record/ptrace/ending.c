/*
 * The tracer's end. A thread that loses its tracer at a call's entry runs that call as if a signal
 * were pending, so it may come out short or fail with EINTR. One that is in a call stops next at
 * the exit, where that does no harm. The others are first brought to such a stop, and then make no
 * more.
 */
#include <signal.h>

#include "base/clock.h"
#include "record/ptrace/tracee.h"

static volatile sig_atomic_t is_asked;

static void hear(int signal)
{
    (void)signal;
    is_asked = true;
    timer_keep_ringing();
}

void ending_prepare(void)
{
    sigaction(SIGIO, &(struct sigaction){.sa_handler = hear}, NULL);
}

static void begin(struct tracer *tracer)
{
    tracer->end_by = clock_now() + ENDING_TIME;
    timer_keep_ringing();
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *tracee = entry->value;
        tracee->is_awaited = tracee->pid && !tracee->has_exited && !tracee->is_in_call;
        if (tracee->is_awaited && !tracee->dry_run)
            timer_interrupt(tracee);
    }
}

bool ending_is_due(struct tracer *tracer)
{
    if (LIKELY(!is_asked))
        return false;
    if (!tracer->end_by)
        begin(tracer);
    MAP_FOR_EACH (entry, &tracer->tracees) {
        const struct tracee *tracee = entry->value;
        if (tracee->is_awaited)
            return clock_now() >= tracer->end_by;
    }
    return true;
}
