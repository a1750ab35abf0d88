/* Signals, as a thread takes them. */
#pragma once

#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/syscalls/capture.bpf.h"

#define SIGKILL 9
#define PENDING_MAX 16

/* The siginfo of a signal that is still queued, or 0. */
__noinline long queued_info(__u64 head, __u32 signal)
{
    __u64 link = READ_AT(__u64, head);
    for (__u32 i = 0; i < PENDING_MAX && link && link != head; i++) {
        __u64 info = link - OFFSET(sigqueue, list) + OFFSET(sigqueue, info);
        if (READ_AT(__u32, info) == signal)
            return info;
        link = READ_AT(__u64, link);
    }
    return 0;
}

/*
 * When a process ends, the kernel reports a SIGKILL without siginfo to each of its threads,
 * whatever the cause: exit_group, an exec, or a SIGTERM that nothing handles and that is then never
 * dequeued. This finds the real signal, for just one of the threads. Returns 0 where there is none
 * to show.
 */
static __always_inline __u32 fatal_signal(const struct task_struct *task, __u64 *info)
{
    __u64 address = bpf_get_current_task();
    __u64 shared = READ(task_struct, address, signal);
    __u32 signal = READ_AS(__u32, signal_struct, shared, group_exit_code) & 0x7f;
    if (!signal)
        return 0;
    *info = queued_info(address + OFFSET(task_struct, pending_list), signal);
    if (*info)
        return signal;
    if (task->pid != task->tgid)
        return 0;
    *info = queued_info(shared + OFFSET(signal_struct, pending_list), signal);
    return *info || signal == SIGKILL ? signal : 0;
}

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *ctx)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return 0;
    __u32 signal = ctx[0];
    __u64 info = ctx[1];
    if (signal == SIGKILL) {
        info = 0;
        signal = fatal_signal(task, &info);
        if (!signal)
            return 0;
    }
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return 0;
    struct signal_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    bool failed = bpf_probe_read_kernel(record->info, sizeof record->info, (const void *)info);
    record->header.piece.detail = signal;
    ring_add_head(ring, &record->header, RECORD_SIGNAL,
                  failed ? sizeof record->header : sizeof *record, pid, task_tid(task));
    if (settings.signal_stack)
        stack_capture(ctx, ring);
    return ring_commit(ring);
}
