/* What the CPU is doing. The program's loader sets `interrupts` from interrupt_layout_find. */
#pragma once

#include "record/sources/common/interrupts.h"
#include "record/sources/common/target.bpf.h"

#define SERVING_SOFT_INTERRUPT 0x100
#define BACKLOG_SCHEDULED 1

struct cfs_rq___interrupts {
    void *rq;
} KERNEL_TYPE;

struct task_struct___interrupts {
    struct {
        __u64 preempt_count; /* on arm64 */
    } thread_info;
    struct {
        struct cfs_rq___interrupts *cfs_rq;
    } se;
} KERNEL_TYPE;

struct softnet_data___interrupts {
    bool in_net_rx_action; /* from Linux 6.4 */
    struct {
        unsigned long state;
    } backlog;
} KERNEL_TYPE;

const volatile struct interrupt_layout interrupts;

/* `task` is the current one. */
static __always_inline enum cpu_context cpu_context_of(const struct task_struct *task)
{
    const struct task_struct___interrupts *current = (const void *)task;
#if defined(__TARGET_ARCH_x86)
    __u32 count;
    if (!bpf_core_field_exists(current->se.cfs_rq) || !interrupts.count_offset ||
        bpf_probe_read_kernel(&count, sizeof count,
                              BPF_CORE_READ(current, se.cfs_rq, rq) + interrupts.count_offset))
        return CONTEXT_UNKNOWN;
#else
    __u32 count = current->thread_info.preempt_count;
#endif
    if (count & interrupts.hard_mask)
        return CONTEXT_IRQ;
    return count & SERVING_SOFT_INTERRUPT ? CONTEXT_SOFTIRQ : CONTEXT_THREAD;
}

/* Within a soft interrupt: false if it is not handing on the packets that this machine sent to
 * itself, which wait in the CPU's backlog. Those of a network card do not, unless RPS steers them.
 */
static __always_inline bool may_be_delivering_locally(const struct task_struct *task)
{
    const struct task_struct___interrupts *current = (const void *)task;
    if (!bpf_core_field_exists(current->se.cfs_rq) || !interrupts.network_offset)
        return true;
    const struct softnet_data___interrupts *network =
        BPF_CORE_READ(current, se.cfs_rq, rq) + interrupts.network_offset;
    if (bpf_core_field_exists(network->in_net_rx_action) &&
        !BPF_CORE_READ(network, in_net_rx_action))
        return false;
    return BPF_CORE_READ(network, backlog.state) & BACKLOG_SCHEDULED;
}
