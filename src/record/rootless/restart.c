/*
 * A traced thread is woken by signals that it ignores, and by the tracer's own interruptions. Most
 * calls then start again unseen, but a few fail with EINTR. Those are made to start again too.
 */
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/proc.h"
#include "record/rootless/tracee.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
/* Starts again unless a handler runs, and is EINTR if one does. */
#define ERESTARTNOHAND 514
/* With no signal in between. A file system or a seccomp filter may be the one that says EINTR. */
#define RESTARTS_MAX 8U

enum timeout {
    TIMEOUT_NONE, /* or one that is an option of the socket */
    TIMEOUT_MILLISECONDS,
    TIMEOUT_TIMESPEC,
};

static const struct restartable {
    long number;
    enum timeout timeout;
    unsigned operand;
    int result_at_timeout;
} restartables[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, TIMEOUT_MILLISECONDS, 3},
#endif
    {SYS_epoll_pwait, TIMEOUT_MILLISECONDS, 3},
    {SYS_epoll_pwait2, TIMEOUT_TIMESPEC, 3},
    {SYS_io_getevents, TIMEOUT_TIMESPEC, 4},
    {SYS_rt_sigtimedwait, TIMEOUT_TIMESPEC, 2, -EAGAIN},
    {SYS_semtimedop, TIMEOUT_TIMESPEC, 3, -EAGAIN},
    // clang-format off
    {SYS_semop}, {SYS_io_uring_enter}, {SYS_accept}, {SYS_accept4}, {SYS_connect},
    {SYS_read}, {SYS_readv}, {SYS_recvfrom}, {SYS_recvmsg}, {SYS_recvmmsg},
    {SYS_write}, {SYS_writev}, {SYS_sendto}, {SYS_sendmsg}, {SYS_sendmmsg},
    // clang-format on
};

uint64_t signals_ignored(const struct proc_status *status)
{
    uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    return status->ignored_signals | (by_default & ~status->caught_signals);
}

static const struct restartable *find_restartable(long number)
{
    for (size_t i = 0; i < COUNT_OF(restartables); i++)
        if (restartables[i].number == number)
            return &restartables[i];
    return NULL;
}

static bool has_real_signal(const struct tracee *tracee)
{
    struct proc_status status;
    return !proc_read_status(tracee->pid, tracee->tid, &status) ||
           status.pending_signals & ~status.blocked_signals & ~signals_ignored(&status);
}

/* 0 for none. */
static uint64_t read_deadline(const struct tracee *tracee, const struct restartable *call)
{
    uint64_t operand = tracee->call.operands[call->operand];
    struct timespec time;
    if (call->timeout == TIMEOUT_MILLISECONDS && (int32_t)operand >= 0)
        return tracee->call.entered_at + (uint32_t)operand * MILLISECOND;
    if (call->timeout == TIMEOUT_TIMESPEC &&
        tracee_read(tracee, operand, &time, sizeof time) == sizeof time && time.tv_sec < INT32_MAX)
        return tracee->call.entered_at + (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
    return 0;
}

void restart_after_call(struct tracer *tracer, struct tracee *tracee)
{
    uint64_t *result = &tracee->call.operands[OPERAND_RESULT];
    const struct restartable *call =
        (int64_t)*result == -EINTR ? find_restartable(native_number(&tracee->call)) : NULL;
    if (tracer->now - tracee->call.entered_at > 10 * MILLISECOND)
        tracee->restarts = MIN(tracee->restarts, 1U);
    if (!call || tracee->restarts > RESTARTS_MAX || has_real_signal(tracee)) {
        tracee->deadline = tracee->restarts = 0;
        return;
    }
    /* The arguments are left alone, so the call waits in full again until the timer ends it. */
    if (!tracee->restarts++)
        tracee->deadline = read_deadline(tracee, call);
    if (tracee->deadline && tracer->now >= tracee->deadline) {
        tracee->deadline = tracee->restarts = 0;
        if (tracee_set_result(tracee, call->result_at_timeout))
            *result = (uint64_t)call->result_at_timeout;
    } else if (tracee_restart_call(tracee, -ERESTARTNOHAND)) {
        tracer->has_new_deadline |= tracee->deadline != 0;
        *result = (uint64_t)-ERESTARTNOHAND;
    }
}

void restart_after_attach(const struct tracee *tracee)
{
#if defined(__x86_64__)
    enum {
        SAVED_RESULT = 10,
        SAVED_NUMBER = 15,
    };
    __u64 saved[SAVED_COUNT];
    if (tracee_read_registers(tracee, saved) && (int64_t)saved[SAVED_RESULT] == -EINTR &&
        find_restartable((long)saved[SAVED_NUMBER]))
        tracee_set_result(tracee, -ERESTARTNOHAND);
#else
    /* By this stop, arm64 has settled the call's fate and forgotten its first argument. */
    (void)tracee;
#endif
}
