/* Runs at each tick of a CPU's sampling event, and keeps the ticks that hit a traced task. */
#include "sources/common/stack.bpf.h"
#include "sources/common/target.bpf.h"
#include "sources/samples/records.h"

/* The context. Its registers have the layout of ptrace's, whatever the kernel's own is. */
struct bpf_perf_event_data {
#if defined(__TARGET_ARCH_x86)
    __u64 registers[21];
#else
    __u64 registers[34];
#endif
    __u64 sample_period;
};

SEC("perf_event")
int weft_sample(struct bpf_perf_event_data *context)
{
    const struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return 0;
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return 0;
    struct sample_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    record->period = context->sample_period;
    record->count = 1;
    ring_add_head(ring, &record->header, RECORD_SAMPLE, sizeof *record, pid, task_tid(task));
    stack_capture(context, ring);
    return ring_commit(ring);
}
