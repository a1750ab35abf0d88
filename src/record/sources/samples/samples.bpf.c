/* Runs at each tick of a CPU's sampling event, and keeps the ticks that hit a traced task. */
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/samples/records.h"

/* The context. Its registers have the layout of ptrace's, whatever the kernel's own is. */
struct bpf_perf_event_data {
#if defined(__TARGET_ARCH_x86)
    __u64 registers[21];
#else
    __u64 registers[34];
#endif
    __u64 sample_period;
};

/* For weft_missed_tick. */
struct ticker {
    __u64 timer; /* the address of the one that drives the sampling event */
    __u64 period;
    bool has_ticked; /* since a timer last ended */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct ticker);
} tickers SEC(".maps");

const volatile bool makes_up_ticks;

static __always_inline struct ticker *this_ticker(void)
{
    __u32 first = 0;
    return bpf_map_lookup_elem(&tickers, &first);
}

static __always_inline int take_sample(void *context, __u64 period, enum sample_origin origin)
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
    record->header.piece.detail = origin;
    record->period = period;
    record->count = 1;
    ring_add_head(ring, &record->header, RECORD_SAMPLE, sizeof *record, pid, task_tid(task));
    stack_capture(context, ring);
    return ring_commit(ring);
}

SEC("perf_event")
int weft_sample(struct bpf_perf_event_data *context)
{
    struct ticker *ticker = makes_up_ticks ? this_ticker() : NULL;
    if (ticker) {
        ticker->period = context->sample_period;
        ticker->has_ticked = true;
    }
    return take_sample(context, context->sample_period, SAMPLE_AT_TICK);
}

/*
 * The kernel skips weft_sample, and keeps no count, where the tick interrupts a tracepoint's
 * program. This kind of program is exempt, and runs as each timer ends, in the same interrupt.
 */
SEC("tp_btf/hrtimer_expire_exit")
int weft_missed_tick(__u64 *context)
{
    struct ticker *ticker = this_ticker();
    if (!ticker)
        return 0;
    if (!ticker->has_ticked)
        return ticker->timer == context[0] ? take_sample(context, ticker->period, SAMPLE_AFTER_TICK)
                                           : 0;
    ticker->timer = context[0];
    ticker->has_ticked = false;
    return 0;
}
