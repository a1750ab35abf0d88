/*
 * The kernel drops a signal that a thread ignores, unless the thread is traced. Then the signal
 * wakes it, and a call that has done part of its work returns early: a write of 1 MiB to a pipe
 * reports 64 KiB. Unlike EINTR (see restart.c), that cannot be undone afterwards.
 *
 * So for the length of such a call, the tracer blocks the signals that the process ignores. That is
 * the shield. A tracer that is killed would leave them blocked, so it is raised only for the calls
 * that need it, which leaves out the waits in which programs spend most of their time.
 */
#include <linux/io_uring.h>
#include <linux/major.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/proc.h"
#include "record/ptrace/tracee.h"

#define PENDING_MAX 8
/* The same on i386 and arm. */
#define COMPAT_WRITE 4
#define COMPAT_WRITEV 146

/* A read takes what there is, but from a device such as /dev/urandom or below a socket's mark. */
static bool may_read_in_parts(const struct tracer *tracer, struct tracee *tracee)
{
    struct signal_shield *shield = &tracee->shield;
    uint32_t fd = (uint32_t)tracee->call.operands[0];
    uint64_t bit = fd < 64 ? UINT64_C(1) << fd : 0;
    if (shield->plain_era != tracer->descriptor_era || tracer->has_patient_sockets)
        shield->plain_fds = 0;
    shield->plain_era = tracer->descriptor_era;
    struct statx file;
    if (shield->plain_fds & bit || !tracee_stat(tracee, (int32_t)fd, &file))
        return false;
    shield->plain_fds |= S_ISCHR(file.stx_mode) ? 0 : bit;
    shield->is_on_terminal = S_ISCHR(file.stx_mode) && file.stx_rdev_major != MEM_MAJOR;
    return S_ISCHR(file.stx_mode) || (S_ISSOCK(file.stx_mode) && tracer->has_patient_sockets);
}

/* A call that sets a mask of its own restores it only after its exit, so it must be left alone. */
static bool uring_sets_mask(const struct tracee *tracee)
{
    const uint64_t *operands = tracee->call.operands;
    struct io_uring_getevents_arg argument;
    if (!(operands[3] & IORING_ENTER_EXT_ARG))
        return operands[4];
    return tracee_read(tracee, operands[4], &argument, sizeof argument) != sizeof argument ||
           argument.sigmask;
}

static bool may_return_early(const struct tracer *tracer, struct tracee *tracee)
{
    const struct tracee_call *call = &tracee->call;
    const uint64_t *operands = call->operands;
    switch (native_number(call)) {
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
        return operands[2] > 1;
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_copy_file_range:
    case SYS_getrandom:
    case SYS_fallocate:
    case SYS_ioctl:
    case SYS_bpf:
        return true;
    case SYS_read:
    case SYS_pread64:
        return operands[2] > 1 && may_read_in_parts(tracer, tracee);
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
        return may_read_in_parts(tracer, tracee);
    case SYS_recvfrom:
        return operands[3] & MSG_WAITALL || tracer->has_patient_sockets;
    case SYS_recvmsg:
        return operands[2] & MSG_WAITALL || tracer->has_patient_sockets;
    case SYS_recvmmsg:
        return !(operands[3] & (MSG_DONTWAIT | MSG_WAITFORONE));
    case SYS_close:
        return tracer->has_patient_sockets;
    case SYS_io_getevents:
        return operands[1] > 1;
    case SYS_io_pgetevents:
        return operands[1] > 1 && !operands[5];
    case SYS_io_uring_enter:
        return (uint32_t)operands[2] > !(uint32_t)operands[1] && !uring_sets_mask(tracee);
    default:
        return call->plan == PLAN_COMPAT &&
               (call->number == COMPAT_WRITE || call->number == COMPAT_WRITEV);
    }
}

static bool set_mask(const struct tracee *tracee, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof mask, &mask) == 0;
}

static bool is_any_pending(const struct tracee *tracee, uint64_t signals, uint32_t queue)
{
    siginfo_t pending[PENDING_MAX];
    struct __ptrace_peeksiginfo_args range = {.flags = queue, .nr = PENDING_MAX};
    for (long i = ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &range, pending); i-- > 0;)
        if (signals >> (pending[i].si_signo - 1) & 1)
            return true;
    return false;
}

bool shield_raise(struct tracer *tracer, struct tracee *tracee)
{
    struct signal_shield *shield = &tracee->shield;
    /* It is still up for a call that was postponed, and nothing has got through since. */
    if (shield->added)
        return false;
    shield->is_on_terminal = false;
    if (tracee->is_armed || !may_return_early(tracer, tracee))
        return false;
    if (shield->era != tracer->signal_era + 1) {
        struct proc_status status;
        shield->ignored =
            proc_read_status(tracee->pid, tracee->tid, &status) ? signals_ignored(&status) : 0;
        shield->era = tracer->signal_era + 1;
    }
    if (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof shield->own_mask, &shield->own_mask) != 0)
        return false;
    uint64_t added = shield->ignored & ~shield->own_mask;
    if (!added || !set_mask(tracee, shield->own_mask | added))
        return false;
    shield->added = added;
    /* One that came just before this stop has left a mark that only user mode clears. */
    return is_any_pending(tracee, added, 0) ||
           is_any_pending(tracee, added, PTRACE_PEEKSIGINFO_SHARED);
}

void shield_lower(struct tracee *tracee)
{
    if (tracee->shield.added)
        set_mask(tracee, tracee->shield.own_mask);
    tracee->shield.added = 0;
}

void shield_check(struct tracee *tracee)
{
    struct proc_status status;
    if (tracee->shield.added && proc_read_status(tracee->pid, tracee->tid, &status) &&
        status.pending_signals & tracee->shield.added & ~signals_ignored(&status))
        ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}
