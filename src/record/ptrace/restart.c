/*
 * A traced thread is woken by signals that it ignores, and by the tracer's own interruptions. Most
 * calls then start again unseen, but a few fail with EINTR. Those are made to start again too.
 */
#include <errno.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/proc.h"
#include "record/ptrace/tracee.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
/* Starts again unless a handler runs, and is EINTR if one does. */
#define ERESTARTNOHAND 514
/* With no signal in between. A file system or a seccomp filter may be the one that says EINTR. */
#define RESTARTS_MAX 8U
/* IORING_ENTER_ABS_TIMER and IORING_ENTER_EXT_ARG_REG, which are newer than the headers. */
#define URING_OTHER_TIMEOUTS (1U << 5 | 1U << 6)

/* What the operand is that leads to a call's timeout. */
enum timeout {
    TIMEOUT_NONE,
    TIMEOUT_MILLISECONDS,
    TIMEOUT_TIMESPEC,
    TIMEOUT_URING,
    TIMEOUT_RECEIVING_SOCKET,
    TIMEOUT_SENDING_SOCKET,
};

// clang-format off
#define RECEIVING(number) {number, TIMEOUT_RECEIVING_SOCKET, 0, -EAGAIN}
#define SENDING(number) {number, TIMEOUT_SENDING_SOCKET, 0, -EAGAIN}
// clang-format on

static const struct restartable_call {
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
    {SYS_io_pgetevents, TIMEOUT_TIMESPEC, 4},
    {SYS_rt_sigtimedwait, TIMEOUT_TIMESPEC, 2, -EAGAIN},
    {SYS_semtimedop, TIMEOUT_TIMESPEC, 3, -EAGAIN},
    {SYS_semop},
    {SYS_io_uring_enter, TIMEOUT_URING, 4, -ETIME},
    {SYS_connect, TIMEOUT_SENDING_SOCKET, 0, -EINPROGRESS},
    // clang-format off
    RECEIVING(SYS_accept), RECEIVING(SYS_accept4), RECEIVING(SYS_read), RECEIVING(SYS_readv),
    RECEIVING(SYS_preadv2), RECEIVING(SYS_recvfrom), RECEIVING(SYS_recvmsg),
    RECEIVING(SYS_recvmmsg), RECEIVING(SYS_splice),
    SENDING(SYS_write), SENDING(SYS_writev), SENDING(SYS_pwritev2), SENDING(SYS_sendto),
    SENDING(SYS_sendmsg), SENDING(SYS_sendmmsg), SENDING(SYS_sendfile),
    // clang-format on
};

uint64_t signals_ignored(const struct proc_status *status)
{
    uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    return status->ignored_signals | (by_default & ~status->caught_signals);
}

static const struct restartable_call *find_restartable(long number)
{
    for (size_t i = 0; i < COUNT_OF(restartables); i++)
        if (restartables[i].number == number)
            return &restartables[i];
    return NULL;
}

bool tracee_has_real_signal(const struct tracee *tracee)
{
    struct proc_status status;
    return !proc_read_status(tracee->pid, tracee->tid, &status) ||
           status.pending_signals & ~status.blocked_signals & ~signals_ignored(&status);
}

/* These return TIME_NEVER for no timeout. */
static uint64_t read_timespec(const struct tracee *tracee, uint64_t address)
{
    struct timespec time;
    if (tracee_read(tracee, address, &time, sizeof time) != sizeof time || time.tv_sec >= INT32_MAX)
        return TIME_NEVER;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t read_uring_timeout(const struct tracee *tracee, uint64_t address)
{
    struct io_uring_getevents_arg argument;
    if ((tracee->call.operands[3] & (IORING_ENTER_EXT_ARG | URING_OTHER_TIMEOUTS)) !=
            IORING_ENTER_EXT_ARG ||
        tracee_read(tracee, address, &argument, sizeof argument) != sizeof argument)
        return TIME_NEVER;
    return read_timespec(tracee, argument.ts);
}

static uint64_t read_socket_timeout(struct tracee *tracee, int32_t fd, int option)
{
    int family = AF_UNSPEC;
    uint64_t timeout = describe_timeout(tracee, fd, option, &family);
    if (!timeout && native_number(&tracee->call) == SYS_splice)
        timeout = describe_timeout(tracee, (int32_t)tracee->call.operands[2], SO_SNDTIMEO, &family);
    /* Its connect does not go on in the background. */
    if (family == AF_UNIX)
        tracee->result_at_deadline = -EAGAIN;
    return timeout ?: TIME_NEVER;
}

static uint64_t read_timeout(struct tracee *tracee, const struct restartable_call *call)
{
    uint64_t operand = tracee->call.operands[call->operand];
    switch (call->timeout) {
    case TIMEOUT_MILLISECONDS:
        return (int32_t)operand < 0 ? TIME_NEVER : (uint32_t)operand * MILLISECOND;
    case TIMEOUT_TIMESPEC:
        return read_timespec(tracee, operand);
    case TIMEOUT_URING:
        return read_uring_timeout(tracee, operand);
    case TIMEOUT_RECEIVING_SOCKET:
        return read_socket_timeout(tracee, (int32_t)operand, SO_RCVTIMEO);
    case TIMEOUT_SENDING_SOCKET:
        return read_socket_timeout(tracee, (int32_t)operand, SO_SNDTIMEO);
    default:
        return TIME_NEVER;
    }
}

static void note_deadline(struct tracee *tracee, const struct restartable_call *call)
{
    tracee->result_at_deadline = call->result_at_timeout;
    uint64_t timeout = read_timeout(tracee, call);
    tracee->deadline = timeout == TIME_NEVER ? 0 : tracee->call.entered_at + timeout;
}

/* io_pgetevents starts again of itself, but with its whole timeout. */
static bool was_interrupted(long number, int64_t result)
{
    return result == (number == SYS_io_pgetevents ? -ERESTARTNOHAND : -EINTR);
}

void restart_after_call(struct tracer *tracer, struct tracee *tracee)
{
    uint64_t *result = &tracee->call.operands[OPERAND_RESULT];
    long number = native_number(&tracee->call);
    /* The first try has begun the connection, which the kernel holds against the second. */
    if (number == SYS_connect && tracee->restarts && (int64_t)*result == -EALREADY &&
        tracee_set_result(tracee, -EINPROGRESS))
        *result = (uint64_t)-EINPROGRESS;
    const struct restartable_call *call =
        was_interrupted(number, (int64_t)*result) ? find_restartable(number) : NULL;
    if (tracer->now - tracee->call.entered_at > 10 * MILLISECOND)
        tracee->restarts = MIN(tracee->restarts, 1U);
    if (!call || tracee->restarts > RESTARTS_MAX || tracee_has_real_signal(tracee)) {
        tracee->deadline = tracee->restarts = 0;
        return;
    }
    /* The arguments are left alone, so the call waits in full again until the timer ends it. */
    if (!tracee->restarts++)
        note_deadline(tracee, call);
    if (tracee->deadline && tracer->now >= tracee->deadline) {
        tracee->deadline = tracee->restarts = 0;
        if (tracee_set_result(tracee, tracee->result_at_deadline))
            *result = (uint64_t)tracee->result_at_deadline;
    } else if (tracee_restart_call(tracee, -ERESTARTNOHAND)) {
        tracer->has_new_deadline |= tracee->deadline != 0;
        *result = (uint64_t)-ERESTARTNOHAND;
    }
}

void restart_after_attach(int32_t tid)
{
#if defined(__x86_64__)
    const struct tracee *tracee = &(struct tracee){.tid = tid};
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
    (void)tid;
#endif
}
