/*
 * The tracer's timer. At each tick the threads that can run are owed a sample, which is taken at
 * their next stop, and only if they have had that much CPU time: they may have been waiting for it.
 */
#include <signal.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "record/ptrace/tracee.h"

/* How much CPU time may go unsampled and still count later. */
#define PERIODS_SAVED 2U
/* After each piece of work the sampler rests this many times as long, so that tracees get to run.
 */
#define REST_FACTOR 4U

#define SHIELD_CHECK_PERIOD (20 * MILLISECOND)

static volatile sig_atomic_t has_rung;

static void ring(int signal)
{
    (void)signal;
    has_rung = true;
}

/* It repeats, since a ring just before the wait for a stop does not end that wait. */
static void set_alarm(uint64_t time, uint64_t now)
{
    struct itimerval alarm = {0};
    if (time != TIME_NEVER) {
        struct timespec delay = timespec_from(time - MIN(time, now) + MICROSECOND);
        TIMESPEC_TO_TIMEVAL(&alarm.it_value, &delay);
        alarm.it_interval.tv_usec = MILLISECOND / MICROSECOND;
    }
    setitimer(ITIMER_REAL, &alarm, NULL);
}

void timer_keep_ringing(void)
{
    set_alarm(0, 0);
}

void timer_ring_slowly(void)
{
    struct timeval period = {.tv_usec = SHIELD_CHECK_PERIOD / MICROSECOND};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void timer_interrupt(struct tracee *tracee)
{
    tracee->is_interrupted = ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0;
}

void timer_begin(struct tracer *tracer)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ring}, NULL);
    uint64_t now = clock_now(), period = tracer->wishes->sample_period;
    if (period && !tracer->timed)
        tracer->next_tick = now + period;
    set_alarm(tracer->next_tick, now);
}

/* A thread in a call is never interrupted: the stack at its exit is the same. */
static void tick(struct tracee *tracee, uint32_t count)
{
    if (!tracee->pid || tracee->is_armed || tracee->has_exited || tracee->is_asleep)
        return;
    struct proc_stat stat;
    if (!proc_read_stat(tracee->pid, tracee->tid, &stat))
        return;
    tracee->is_asleep = tracee->is_in_call && stat.state != 'R' && stat.state != 't';
    if (stat.state != 'R')
        return;
    if (!tracee->ticks && !tracee->is_in_call && !tracee->dry_run)
        timer_interrupt(tracee);
    tracee->ticks += count;
}

static void rest_after(struct tracer *tracer, uint64_t cpu_time_before)
{
    uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_time_before;
    tracer->rest_until = MAX(tracer->rest_until, clock_now()) + REST_FACTOR * cost;
}

void timer_serve(struct tracer *tracer)
{
    if (LIKELY(!has_rung && !tracer->has_new_deadline) || tracer->end_by)
        return;
    has_rung = tracer->has_new_deadline = false;
    uint64_t now = clock_now(), period = tracer->wishes->sample_period;
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID), next = TIME_NEVER;
    bool is_due = now >= MAX(tracer->next_tick, tracer->rest_until);
    uint64_t ticks = is_due ? (now - tracer->next_tick) / period + 1 : 0;
    tracer->next_tick += ticks * period;
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *tracee = entry->value;
        if (ticks && (!tracer->timed || is_timed_at(tracer->timed, tracee->pid, now)))
            tick(tracee, (uint32_t)ticks);
        if (tracee->shield.added && tracee->shield.era != tracer->signal_era + 1) {
            shield_check(tracee);
            next = MIN(next, now + SHIELD_CHECK_PERIOD);
        }
        if (!tracee->deadline || tracee->has_exited)
            continue;
        if (now >= tracee->deadline && tracee->is_in_call)
            ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
        next = MIN(next, now < tracee->deadline ? tracee->deadline : now + MILLISECOND);
    }
    if (ticks)
        rest_after(tracer, before);
    set_alarm(MIN(next, MAX(tracer->next_tick, tracer->rest_until)), clock_now());
}

/* A kernel without scheduler statistics leaves every tick to count. */
static uint64_t count_earned(struct tracer *tracer, struct tracee *tracee, uint64_t ticks)
{
    uint64_t period = tracer->wishes->sample_period;
    if (read_file(&tracer->text, "/proc/%d/task/%d/schedstat", tracee->pid, tracee->tid) != 0)
        return ticks;
    uint64_t cpu_time = strtoull(buffer_text(&tracer->text), NULL, 10);
    if (!cpu_time)
        return ticks;
    uint64_t unsampled = cpu_time - MIN(cpu_time, tracee->cpu_time);
    uint64_t earned = MIN(ticks, unsampled / period);
    tracee->cpu_time = cpu_time - MIN(unsampled - earned * period, PERIODS_SAVED * period);
    return earned;
}

void timer_take_samples(struct tracer *tracer, struct tracee *tracee)
{
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    uint64_t count = count_earned(tracer, tracee, tracee->ticks);
    tracee->ticks = 0;
    if (!count)
        return;
    draft_sample(tracer->draft, moment_of(tracer, tracee), tracer->wishes->sample_period,
                 (uint32_t)count);
    tracee_add_stack(tracer, tracee);
    user_ring_put(tracer->ring, false, (unsigned)count);
    rest_after(tracer, before);
}
