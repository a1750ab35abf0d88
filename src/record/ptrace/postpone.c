/*
 * The timer interrupts only a thread that is in no call, but the thread may have entered one by the
 * time that it notices. The call would then run as if a signal were pending, so that a large read
 * or write came out short. Such a call is not made. The thread goes back to user mode, which clears
 * that state, and makes it again.
 */
#include <errno.h>
#include <sys/syscall.h>

#include "base/proc.h"
#include "record/ptrace/tracee.h"

/* Starts again even if a handler runs. */
#define ERESTARTNOINTR 513
#define BAD_ADDRESS UINT64_MAX

/* With that value for that operand, the call has that result and no effect. */
struct dry_run {
    long number;
    unsigned operand;
    uint64_t value;
    int64_t result;
};

// clang-format off
#define FAULTING(number, operand) {number, operand, BAD_ADDRESS, -EFAULT}

/* The calls that a pending signal cuts short. */
static const struct dry_run dry_runs[] = {
    FAULTING(SYS_read, 1),     FAULTING(SYS_write, 1),
    FAULTING(SYS_readv, 1),    FAULTING(SYS_writev, 1),
    FAULTING(SYS_pread64, 1),  FAULTING(SYS_pwrite64, 1),
    FAULTING(SYS_preadv, 1),   FAULTING(SYS_pwritev, 1),
    FAULTING(SYS_preadv2, 1),  FAULTING(SYS_pwritev2, 1),
    FAULTING(SYS_recvfrom, 1), FAULTING(SYS_sendto, 1),
    FAULTING(SYS_recvmsg, 1),  FAULTING(SYS_sendmsg, 1),
    FAULTING(SYS_sendmmsg, 1), FAULTING(SYS_sendfile, 2),
    FAULTING(SYS_copy_file_range, 1),
    {SYS_getrandom, 1, 0, 0},
};
// clang-format on

static const struct dry_run *find_dry_run(long number)
{
    for (size_t i = 0; i < COUNT_OF(dry_runs); i++)
        if (dry_runs[i].number == number)
            return &dry_runs[i];
    return NULL;
}

bool postpone_call(struct tracee *tracee)
{
    /* A seccomp filter sees a skipped call as number -1, and may kill for that. */
    struct proc_status status;
    if (proc_read_status(tracee->pid, tracee->tid, &status) && !status.seccomp_mode &&
        tracee_step_back(tracee))
        return true;
    const struct dry_run *run = tracee->dry_run = find_dry_run(native_number(&tracee->call));
    if (!run)
        return false;
    tracee_set_operand(tracee, run->operand, run->value);
    return true;
}

bool postpone_finish(struct tracee *tracee, int64_t result)
{
    const struct dry_run *run = TAKE(tracee->dry_run);
    tracee_set_operand(tracee, run->operand, tracee->call.operands[run->operand]);
    bool is_postponed = result == run->result;
    if (is_postponed)
        tracee_restart_call(tracee, -ERESTARTNOINTR);
    return is_postponed;
}
