/* What no file shows: each CPU's switches and idle states, and a process's last page faults. */
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/counters/records.h"

#define PWR_EVENT_EXIT 0xffffffffU

struct signal_struct___counters {
    int nr_threads;
    unsigned long min_flt, maj_flt; /* of the threads that are gone */
} KERNEL_TYPE;

struct task_struct___counters {
    struct signal_struct___counters *signal;
    unsigned long min_flt, maj_flt;
} KERNEL_TYPE;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_tally);
} weft_tallies SEC(".maps");

/* Both hooks that use it run with interrupts off. */
static __always_inline struct cpu_tally *own_tally(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&weft_tallies, &cpu);
}

SEC("tp_btf/sched_switch")
int weft_tally(void)
{
    struct cpu_tally *tally = own_tally();
    if (tally)
        tally->switches++;
    return 0;
}

SEC("tp_btf/cpu_idle")
int weft_idle(const __u64 *context)
{
    struct cpu_tally *tally = own_tally();
    if (!tally)
        return 0;
    __u32 state = context[0];
    bool is_exit = state == PWR_EVENT_EXIT;
    __u32 previous = tally->idle_state - 1;
    tally->idle_state = is_exit ? 0 : state + 1;

    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return 0;
    struct record_header *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    record->piece.detail = is_exit ? previous : state;
    ring_add_head(ring, record, is_exit ? RECORD_IDLE_EXIT : RECORD_IDLE_ENTRY, sizeof *record, 0,
                  0);
    return ring_commit(ring);
}

SEC("tp_btf/sched_process_exit")
int weft_faults(const __u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    const struct task_struct___counters *exiting = (const void *)task;
    __u32 pid = task_pid(task);
    /* While other threads linger, their faults are not in the process's totals. */
    if (!is_traced(pid) || exiting->signal->nr_threads != 1)
        return 0;

    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return 0;
    struct faults_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    record->minor = exiting->signal->min_flt + exiting->min_flt;
    record->major = exiting->signal->maj_flt + exiting->maj_flt;
    ring_add_head(ring, &record->header, RECORD_FAULTS, sizeof *record, pid, pid);
    return ring_commit(ring);
}
