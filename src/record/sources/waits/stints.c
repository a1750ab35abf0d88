#include "record/sources/waits/stints.h"

#include <sys/syscall.h>

#include "model/task_state.h"

/* A poll's timer was set a moment before its thread left the CPU. */
#define TIMER_LEAD MILLISECOND

#define CALL(name, ...) [SYS_##name] = {#name, {__VA_ARGS__}}

/* The calls in which threads are known to wait. */
static const struct {
    const char *name;
    struct timeout_shape timeout;
} calls[STINT_CALLS] = {
// clang-format off
#ifdef SYS_poll
    CALL(epoll_wait, TIMEOUT_IN_MILLISECONDS, 3), CALL(poll, TIMEOUT_IN_MILLISECONDS, 2),
    CALL(select, TIMEOUT_IN_TIMEVAL, 4), CALL(pause), CALL(vfork), CALL(fork), CALL(open),
    CALL(stat), CALL(lstat), CALL(access), CALL(rename), CALL(unlink), CALL(mkdir), CALL(rmdir),
#endif
    CALL(epoll_pwait, TIMEOUT_IN_MILLISECONDS, 3), CALL(epoll_pwait2, TIMEOUT_IN_TIMESPEC, 3),
    CALL(ppoll, TIMEOUT_IN_TIMESPEC, 2), CALL(pselect6, TIMEOUT_IN_TIMESPEC, 4),
    CALL(futex, TIMEOUT_UNREAD, 3), CALL(semtimedop, TIMEOUT_UNREAD, 3),
    CALL(rt_sigtimedwait, TIMEOUT_UNREAD, 2),
    CALL(nanosleep), CALL(clock_nanosleep), CALL(restart_syscall), CALL(rt_sigsuspend),
    CALL(wait4), CALL(waitid), CALL(clone), CALL(clone3), CALL(execve), CALL(exit_group),
    CALL(accept), CALL(accept4), CALL(connect), CALL(recvfrom), CALL(recvmsg), CALL(recvmmsg),
    CALL(sendto), CALL(sendmsg), CALL(sendmmsg), CALL(sendfile), CALL(splice),
    CALL(read), CALL(readv), CALL(pread64), CALL(preadv), CALL(preadv2),
    CALL(write), CALL(writev), CALL(pwrite64), CALL(pwritev), CALL(pwritev2),
    CALL(fsync), CALL(fdatasync), CALL(msync), CALL(sync), CALL(syncfs), CALL(sync_file_range),
    CALL(openat), CALL(close), CALL(newfstatat), CALL(statx), CALL(getdents64), CALL(unlinkat),
    CALL(renameat), CALL(renameat2), CALL(mkdirat), CALL(ftruncate), CALL(fallocate),
    CALL(copy_file_range), CALL(flock), CALL(fcntl), CALL(ioctl), CALL(semop), CALL(msgrcv),
    CALL(msgsnd), CALL(mq_timedreceive), CALL(mq_timedsend), CALL(io_getevents),
    CALL(io_pgetevents), CALL(io_submit), CALL(io_uring_enter), CALL(mmap), CALL(munmap),
    CALL(mremap), CALL(mprotect), CALL(madvise), CALL(brk), CALL(getrandom),
    // clang-format on
};

struct stint_constants stint_constants(void)
{
    struct stint_constants constants = {.is_on = true};
    for (size_t i = 0; i < STINT_CALLS; i++)
        constants.timeouts[i] = calls[i].timeout;
    return constants;
}

static void take_call(struct stint *stint, const struct stint_record *record)
{
    uint32_t number = MIN((uint32_t)record->call, STINT_CALLS - 1);
    stint->call = calls[number].name ?: "syscall";
    stint->is_signalled = record->is_signalled;
    if (number == SYS_futex) {
        stint->futex = record->arguments[0];
        stint->futex_operation = (uint32_t)record->arguments[1];
        stint->futex_value = (uint32_t)record->arguments[2];
    }
    enum timeout_unit unit = calls[number].timeout.unit;
    bool is_due =
        unit && record->timeout >= 0 &&
        (record->facts.left == WAIT_BEFORE_TRACING ? unit == TIMEOUT_UNREAD
         : !record->timeout                        ? unit == TIMEOUT_UNREAD
                            : stint->left + (uint64_t)record->timeout <= stint->woken + TIMER_LEAD);
    if (is_due && stint->waking == STINT_WOKEN_BY_INTERRUPT && !stint->is_signalled)
        stint->waking = STINT_WOKEN_BY_TIMEOUT;
    /* It counts from the start of a call, which must then be known. */
    if (unit != TIMEOUT_UNREAD &&
        (record->facts.left != WAIT_BEFORE_TRACING || record->timeout < 0))
        stint->timeout = record->timeout;
}

bool stint_from_record(struct stint *stint, const struct stint_record *record, uint64_t since,
                       uint64_t threshold)
{
    const struct stint_facts *facts = &record->facts;
    uint64_t end = record->end, left = MAX(since, facts->left ? (uint64_t)facts->left : end);
    if (left > end)
        return false;
    bool has_blocked = facts->left && facts->state != STATE_RUNNABLE;
    *stint = (struct stint){
        .start = MIN(MAX(since, (uint64_t)facts->start), left),
        .left = left,
        .woken = !has_blocked   ? left
                 : facts->woken ? MIN(MAX(left, (uint64_t)facts->woken), end)
                                : end,
        .end = end,
        .pid = (int32_t)record->header.pid,
        .tid = (int32_t)record->header.tid,
        .state = has_blocked ? facts->state : STATE_RUNNABLE,
        .waking = STINT_WOKEN_BY_INTERRUPT,
        .is_for_io = has_blocked && facts->is_for_io,
    };
    stint->preempted = (uint32_t)MIN((uint64_t)facts->preempted, left - stint->start);
    stint->is_long = end - MAX(since, (uint64_t)facts->awake_since) > threshold;
    memcpy(stint->comm, record->comm, COMM_SIZE);
    if (has_blocked && facts->waker_tid) {
        stint->waking = facts->is_by_packet ? STINT_WOKEN_BY_PACKET : STINT_WOKEN_BY_THREAD;
        stint->waker_pid = (int32_t)facts->waker_pid;
        stint->waker_tid = (int32_t)facts->waker_tid;
        memcpy(stint->waker_comm, facts->waker_comm, COMM_SIZE);
    }
    if (facts->holder_tid) {
        stint->held = MIN((uint64_t)facts->held, end - stint->woken);
        stint->holder_tid = (int32_t)facts->holder_tid;
        memcpy(stint->holder_comm, facts->holder_comm, COMM_SIZE);
    }
    if (has_blocked && record->call >= 0)
        take_call(stint, record);
    return end > stint->start;
}
