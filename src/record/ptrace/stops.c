/* Attaching, and the loop that serves each stop of each tracee. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc.h"
#include "record/ptrace/tracee.h"
#include "record/sources/common/tasks.h"

#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |      \
     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)
#define STOPS_BETWEEN_SWEEPS 32U
#define SPIN_TIME (50 * MICROSECOND)
#define SPIN_PAUSE_MOST 1024U

/* After a spin that found nothing, `pause` stops are waited for without one. */
struct spin_backoff {
    unsigned pause;
    unsigned left;
};

/* A thread that has exited refuses too, as does one that a tracee has just made. */
static bool needs_no_attaching(int32_t pid, int32_t tid)
{
    struct proc_status status;
    struct thread_status thread;
    return !proc_read_status(pid, tid, &status) || status.tracer == getpid() ||
           !thread_read_status(pid, tid, &thread) || thread.state == STATE_DEAD;
}

int stops_attach(struct tracer *tracer, int32_t pid, bool is_armed)
{
    for (size_t before = SIZE_MAX; before != tracer->tracees.count;) {
        before = tracer->tracees.count;
        AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
        for (int32_t tid; (tid = proc_next_id(threads));) {
            if (map_get(&tracer->tracees, (uint32_t)tid))
                continue;
            int code = ptrace(PTRACE_SEIZE, tid, 0, OPTIONS) == 0 ? 0 : errno;
            if (code && needs_no_attaching(pid, tid))
                continue;
            if (code)
                return code;
            tracee_add(tracer, pid, tid)->is_armed = is_armed;
            ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        }
    }
    if (!is_armed) {
        timed_note_attach(tracer, pid);
        tracer->has_unseen_registrations = true;
    }
    return 0;
}

/* With WNOWAIT a stop stays as it is, so that its signal is delivered even if the tracer dies. */
static bool find_stop(int32_t tid, int flags, siginfo_t *stop)
{
    stop->si_pid = 0;
    return waitid(tid ? P_PID : P_ALL, (id_t)tid, stop, WEXITED | __WALL | flags) == 0 &&
           stop->si_pid;
}

static int signal_of(int stop)
{
    return stop >> 8 || stop == CALL_STOP ? 0 : stop;
}

static void resume(const struct tracer *tracer, const struct tracee *tracee, int stop)
{
    bool stops_at_calls = !tracer->end_by || tracee->is_awaited || tracee->is_in_call ||
                          tracee->shield.added || remainder_needs_tracer(&tracee->remainder);
    /* A stop for job control lasts until SIGCONT, and the real parent hears of it as ever. */
    if (stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP)
        ptrace(PTRACE_LISTEN, tracee->tid, 0, 0);
    else
        ptrace(stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, 0,
               (long)signal_of(stop));
}

/* The tracee may be gone afterwards. */
static void send_on(struct tracer *tracer, struct tracee *tracee, int stop)
{
    if (MAX(tracee->descriptors, tracee->pidfd) >= tracer->descriptors_kept)
        tracee_forget_program(tracee);
    bool is_unfinished = tracee->remainder.state && remainder_at_stop(tracer, tracee, stop);
    bool is_finished = tracer->end_by && !tracee->is_awaited && !tracee->is_in_call;
    if (is_finished && !is_unfinished && tracee->fate == FATE_STAY)
        tracee->fate = FATE_LET_GO;
    bool stays =
        tracee->fate == FATE_STAY || tracee->has_exited || tracee->dry_run || is_unfinished;
    /* A shield stays up while its call is postponed, but no handler may see it. */
    if (!stays || (stop != CALL_STOP && stop != INTERRUPT_STOP))
        shield_lower(tracee);
    if (stays)
        resume(tracer, tracee, stop);
    else
        leave_now(tracer, tracee, signal_of(stop));
}

static int32_t read_message(const struct tracee *tracee)
{
    unsigned long message;
    return ptrace(PTRACE_GETEVENTMSG, tracee->tid, 0, &message) == 0 ? (int32_t)message : -1;
}

static void release(struct tracer *tracer, struct tracee *held, int32_t pid)
{
    held->pid = pid;
    tracer->held_count--;
    resume(tracer, held, held->held_stop);
}

/* /proc may hide the child, which must not be held for ever because of that. */
static struct proc_status identify_child(int32_t tid, int32_t parent_pid)
{
    struct proc_status status;
    if (proc_read_status(tid, tid, &status))
        return status;
    return (struct proc_status){.pid = tgkill(parent_pid, tid, 0) == 0 ? parent_pid : tid};
}

static void serve_fork(struct tracer *tracer, struct tracee *parent, bool is_vfork)
{
    int32_t tid = read_message(parent);
    if (tid <= 0)
        return;
    struct proc_status status = identify_child(tid, parent->pid);
    struct fork_record *record =
        draft_fork(tracer->draft, moment_of(tracer, parent), status.pid, tid, status.own_id);
    record->clone_flags = is_vfork ? CLONE_VM : 0;
    tracee_publish(tracer, parent, true);
    timed_note_fork(tracer, parent->pid, status.pid);
    struct tracee *child = map_get(&tracer->tracees, (uint32_t)tid);
    if (!child)
        child = tracee_add(tracer, status.pid, tid);
    else if (!child->pid)
        release(tracer, child, status.pid);
    if (parent->fate == FATE_HAND_OVER && child->pid == parent->pid)
        leave_mark(child);
}

/* A parent that is killed in a fork never tells of its child. */
static void release_orphans(struct tracer *tracer)
{
    MAP_FOR_EACH (entry, &tracer->tracees) {
        const struct tracee *tracee = entry->value;
        if (tracee->is_in_call && call_may_fork(&tracee->call))
            return;
    }
    MAP_FOR_EACH (entry, &tracer->tracees) {
        struct tracee *held = entry->value;
        if (held->pid)
            continue;
        struct proc_status status = identify_child(held->tid, 0);
        draft_fork(tracer->draft, (struct moment){.ts = tracer->now}, status.pid, held->tid,
                   status.own_id);
        user_ring_put(tracer->ring, true, 1);
        release(tracer, held, status.pid);
    }
}

/* The thread that made the exec now has the leader's id. */
static void serve_exec(struct tracer *tracer, struct tracee *leader)
{
    int32_t old_tid = read_message(leader);
    struct tracee *caller = map_get(&tracer->tracees, (uint32_t)old_tid);
    tracee_forget_program(leader);
    if (caller && caller != leader) {
        life_report_exit(tracer, leader, 0);
        tracee_forget_program(caller);
        tracer->held_count -= !leader->pid;
        *leader = *caller;
        leader->tid = leader->pid;
        tracee_remove(tracer, caller);
    }
    leader->is_armed = false;
    tracer->signal_era++;
    life_report_exec(tracer, leader, MAX(old_tid, 0));
}

static void serve_death(struct tracer *tracer, struct tracee *tracee, const siginfo_t *end)
{
    int status = end->si_code == CLD_EXITED   ? W_EXITCODE(end->si_status, 0)
                 : end->si_code == CLD_DUMPED ? end->si_status | WCOREFLAG
                                              : end->si_status;
    life_report_exit(tracer, tracee, status);
    tracee_remove(tracer, tracee);
}

/* False if the tracee is not to be resumed. */
static bool serve_event(struct tracer *tracer, struct tracee *tracee, int stop)
{
    switch (stop >> 8) {
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        serve_fork(tracer, tracee, stop >> 8 == PTRACE_EVENT_VFORK);
        break;
    case PTRACE_EVENT_EXEC:
        serve_exec(tracer, tracee);
        break;
    case PTRACE_EVENT_EXIT: {
        int status = read_message(tracee);
        if (status >= 0)
            life_report_exit(tracer, tracee, status);
        break;
    }
    default:
        tracee->held_stop = stop;
        if (!tracee->pid)
            return false;
        if (!tracee->call.entered_at && (stop & 0xff) == SIGTRAP)
            restart_after_attach(tracee->tid);
    }
    return true;
}

static void serve(struct tracer *tracer, siginfo_t *stop)
{
    /* An event carries no signal. Until an exec's is taken, its thread refuses all requests. */
    if ((stop->si_code != CLD_TRAPPED || stop->si_status >> 8) &&
        !find_stop(stop->si_pid, WNOHANG, stop))
        return;
    struct tracee *tracee = map_get(&tracer->tracees, (uint32_t)stop->si_pid);
    if (!tracee) {
        tracee = tracee_add(tracer, 0, stop->si_pid);
        tracer->held_count++;
    }
    if (stop->si_code != CLD_TRAPPED) {
        serve_death(tracer, tracee, stop);
        return;
    }
    if (tracee->ticks)
        timer_take_samples(tracer, tracee);
    tracee->is_asleep = tracee->is_waiting = false;
    if (stop->si_status >> 8) {
        if (!serve_event(tracer, tracee, stop->si_status))
            return;
    } else if (stop->si_status != CALL_STOP) {
        life_report_signal(tracer, tracee, stop->si_status);
    } else {
        calls_serve(tracer, tracee);
    }
    tracee->is_interrupted = false;
    tracee->is_awaited &= stop->si_status == CALL_STOP && (tracee->is_in_call || tracee->dry_run);
    /* The stop of one that waits is taken, or it would be found again and again. */
    if (tracee->is_waiting)
        waitid(P_PID, (id_t)tracee->tid, stop, WSTOPPED | __WALL | WNOHANG);
    else
        send_on(tracer, tracee, stop->si_status);
}

static void serve_in_sight(struct tracer *tracer, siginfo_t *stop)
{
    tracer->now = clock_now();
    __atomic_store_n(&tracer->signs->current_stop, tracer->now, __ATOMIC_RELAXED);
    serve(tracer, stop);
    if (tracer->held_count)
        release_orphans(tracer);
    for (struct tracee *waiter; tracer->has_waiters && (waiter = leave_take_waiter(tracer));)
        send_on(tracer, waiter, CALL_STOP);
    __atomic_store_n(&tracer->signs->current_stop, 0, __ATOMIC_RELAXED);
}

/* The kernel reports the first stop in its list, so busy threads could starve those behind them. */
static void sweep(struct tracer *tracer)
{
    ARRAY(int32_t) tids = {0};
    MAP_FOR_EACH (entry, &tracer->tracees)
        if (!ARRAY_PUSH(&tids, (int32_t)entry->key))
            break;
    for (size_t i = 0; i < tids.count; i++) {
        siginfo_t stop;
        if (find_stop(tids.items[i], WNOWAIT | WNOHANG, &stop))
            serve_in_sight(tracer, &stop);
    }
    free(tids.items);
}

/*
 * Waking an idle CPU takes longer than a busy tracee does to reach its next stop. Spinning is in
 * vain if the tracee blocks, computes or waits for this very CPU, and then becomes ever rarer.
 */
static bool spin_for_stop(struct spin_backoff *spin, siginfo_t *stop)
{
    if (spin->left) {
        spin->left--;
        return false;
    }
    for (uint64_t end = clock_now() + SPIN_TIME; clock_now() < end;) {
        if (find_stop(0, WNOWAIT | WNOHANG, stop)) {
            spin->pause -= (spin->pause + 7) / 8;
            return true;
        }
    }
    spin->left = spin->pause = MIN(2 * spin->pause + 1, SPIN_PAUSE_MOST);
    return false;
}

void stops_serve(struct tracer *tracer)
{
    timer_begin(tracer);
    ending_prepare();
    struct spin_backoff spin = {0};
    for (size_t served = 0; !ending_is_due(tracer);) {
        siginfo_t stop;
        if (spin_for_stop(&spin, &stop) || find_stop(0, WNOWAIT, &stop))
            serve_in_sight(tracer, &stop);
        else if (errno != EINTR)
            break;
        size_t count = tracer->tracees.count;
        if (count > 1 && ++served >= MAX(count, STOPS_BETWEEN_SWEEPS)) {
            sweep(tracer);
            served = 0;
        }
        timer_serve(tracer);
    }
    __atomic_store_n(&tracer->signs->is_done, true, __ATOMIC_RELEASE);
}
