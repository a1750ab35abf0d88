/*
 * The tracer's end. A thread that loses its tracer at a call's entry runs that call as if a signal
 * were pending, so it may come out short or fail with EINTR. One that is in a call stops next at
 * the exit, where that does no harm. The others are first brought to such a stop, and let go there.
 *
 * A thread whose call is shielded must get its own signal mask back, and to interrupt it for that
 * would cut the call short. So the tracer lingers until those calls return, however long that
 * takes. The recorder does not wait for it. The same goes for the remainder of a transfer.
 */
#include <signal.h>
#include <unistd.h>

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
        /* It may wait for days, and starts again unseen. */
        else if (tracee->shield.added && tracee->shield.is_on_terminal)
            tracee->is_awaited = ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0;
    }
}

static void linger(struct tracer *tracer)
{
    timer_ring_slowly();
    __atomic_store_n(&tracer->signs->lingers, true, __ATOMIC_RELEASE);
    close(take_fd(&tracer->lifeline));
}

bool ending_is_due(struct tracer *tracer)
{
    if (LIKELY(!is_asked))
        return false;
    if (!tracer->end_by)
        begin(tracer);
    bool has_shields = false;
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *tracee = entry->value;
        if (tracee->is_awaited &&
            !(tracee->shield.added && tracee->is_in_call && !tracee->shield.is_on_terminal) &&
            clock_now() < tracer->end_by)
            return false;
        has_shields |= (tracee->shield.added || remainder_needs_tracer(&tracee->remainder)) &&
                       !tracee->has_exited;
        if (tracer->lifeline < 0)
            shield_check(tracee);
    }
    if (has_shields && tracer->lifeline >= 0)
        linger(tracer);
    return !has_shields;
}
