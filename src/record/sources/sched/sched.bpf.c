#include "model/task_state.h"
#include "record/sources/common/interrupts.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/sched/records.h"

/* Events give a priority as LTTng does: 20 for nice 0, and below 0 for real time. */
#define REAL_TIME_PRIORITIES 100

struct thread_info___sched {
    __u32 cpu;
} KERNEL_TYPE;

struct task_struct___sched {
    struct thread_info___sched thread_info;
    unsigned int __state;
    unsigned int cpu; /* until Linux 5.16 */
} KERNEL_TYPE;

const volatile bool switch_gives_state; /* from Linux 5.18 */
const volatile bool wants_stack[SCHED_EVENTS];

static __always_inline __u32 task_cpu(const struct task_struct *task)
{
    const struct task_struct___sched *scheduled = (const void *)task;
    return bpf_core_field_exists(scheduled->cpu) ? scheduled->cpu : scheduled->thread_info.cpu;
}

static __always_inline int report(void *context, enum sched_event event,
                                  const struct task_struct *task, const struct task_struct *other,
                                  __u32 detail)
{
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return 0;
    struct sched_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    task_copy_comm(record->comm, task);
    task_copy_comm(record->other_comm, other);
    record->other_tid = task_tid(other);
    record->other_prio = other->prio - REAL_TIME_PRIORITIES;
    if (event == SCHED_WAKING)
        record->header.piece.detail = cpu_context_of(task);
    if (event == SCHED_SWITCH) {
        record->header.piece.detail = detail;
        record->prio = task->prio - REAL_TIME_PRIORITIES;
    } else {
        record->other_cpu = task_cpu(other);
        record->destination_cpu = detail;
    }
    __u32 pid = task_pid(task);
    ring_add_head(ring, &record->header, RECORD_BASE_SCHED + event, sizeof *record, pid,
                  task_tid(task));
    if (wants_stack[event] && is_traced(pid))
        stack_capture(context, ring);
    return ring_commit(ring);
}

static __always_inline int report_if_traced(__u64 *context, enum sched_event event, __u32 detail)
{
    const struct task_struct *other = (void *)context[0];
    return is_traced(task_pid(other)) ? report(context, event, current_task(), other, detail) : 0;
}

SEC("tp_btf/sched_switch")
int weft_switch(__u64 *context)
{
    const struct task_struct *previous = (void *)context[1];
    const struct task_struct *next = (void *)context[2];
    if (!is_traced(task_pid(previous)) && !is_traced(task_pid(next)))
        return 0;
    __u32 state = ((const struct task_struct___sched *)previous)->__state;
    if (switch_gives_state)
        state = *(volatile __u64 *)&context[3];
    bool preempted = context[0] & 1;
    return report(context, SCHED_SWITCH, previous, next,
                  preempted ? STATE_RUNNABLE : task_state_from_kernel(state));
}

SEC("tp_btf/sched_waking")
int weft_waking(__u64 *context)
{
    return report_if_traced(context, SCHED_WAKING, 0);
}

SEC("tp_btf/sched_wakeup_new")
int weft_wakeup_new(__u64 *context)
{
    return report_if_traced(context, SCHED_WAKEUP_NEW, 0);
}

SEC("tp_btf/sched_migrate_task")
int weft_migrate(__u64 *context)
{
    return report_if_traced(context, SCHED_MIGRATE, context[1]);
}
