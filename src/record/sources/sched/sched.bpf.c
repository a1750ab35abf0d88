#include "model/task_state.h"
#include "record/sources/common/interrupts.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/sched/records.h"
#include "record/sources/sched/throttling.bpf.h"

struct thread_info___sched {
    __u32 cpu;
} KERNEL_TYPE;

struct task_struct___sched {
    struct thread_info___sched thread_info;
    unsigned int __state;
    int on_cpu;
    unsigned int cpu; /* until Linux 5.16 */
} KERNEL_TYPE;

const volatile bool switch_gives_state; /* from Linux 5.18 */
const volatile bool is_light;           /* so only throttling is told of */
const volatile bool wants_stack[SCHED_EVENTS];

/* Set when the recording ends. */
bool is_ending;

static __always_inline __u32 task_cpu(const struct task_struct *task)
{
    const struct task_struct___sched *scheduled = (const void *)task;
    return bpf_core_field_exists(scheduled->cpu) ? scheduled->cpu : scheduled->thread_info.cpu;
}

static __always_inline int report(void *context, enum sched_event event,
                                  const struct task_struct *task, const struct task_struct *other,
                                  __u32 detail)
{
    struct ring *ring = is_light ? NULL : ring_begin(RING_BULK, 1);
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
    bool leaves = is_traced(task_pid(previous)), arrives = is_traced(task_pid(next));
    if (!leaves && !arrives)
        return 0;
    __u32 state = ((const struct task_struct___sched *)previous)->__state;
    if (switch_gives_state)
        state = *(volatile __u64 *)&context[3];
    bool preempted = context[0] & 1;
    enum task_state reason = preempted ? STATE_RUNNABLE : task_state_from_kernel(state);
    /* In this order, a thread's throttling lies between its two switches. */
    if (arrives)
        quota_wait_end(next, 0);
    report(context, SCHED_SWITCH, previous, next, reason);
    if (leaves && reason == STATE_RUNNABLE)
        quota_wait_begin(previous, 0);
    return 0;
}

/* Unlike at sched_waking, the thread is in its queue. */
SEC("tp_btf/sched_wakeup")
int weft_woken(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    if (is_traced(task_pid(task)))
        quota_wait_begin(task, 0);
    return 0;
}

SEC("tp_btf/sched_waking")
int weft_waking(__u64 *context)
{
    return report_if_traced(context, SCHED_WAKING, 0);
}

SEC("tp_btf/sched_wakeup_new")
int weft_wakeup_new(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    if (is_traced(task_pid(task)))
        quota_wait_begin(task, 0);
    return report_if_traced(context, SCHED_WAKEUP_NEW, 0);
}

SEC("tp_btf/sched_migrate_task")
int weft_migrate(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    if (is_traced(task_pid(task)))
        quota_wait_migrate(task, context[1]);
    return report_if_traced(context, SCHED_MIGRATE, context[1]);
}

/* For the threads that are throttled as the recording begins or ends. */
SEC("iter/task")
int weft_quota_edge(struct bpf_iter__task *context)
{
    const struct task_struct *task = context->task;
    const struct task_struct___sched *scheduled = (const void *)task;
    if (!task || !is_traced(task_pid(task)) || !has_quota(task) ||
        BPF_CORE_READ_BITFIELD_PROBED(scheduled, on_cpu))
        return 0;
    /* An idle CPU's clock stands still. This one's is at most a tick old. */
    const struct task_struct___quota *recorder = (const void *)current_task();
    __u64 now = BPF_CORE_READ(recorder, se.cfs_rq, rq, clock);
    if (is_ending)
        quota_wait_end(task, now);
    else if (!scheduled->__state)
        quota_wait_begin(task, now);
    return 0;
}
