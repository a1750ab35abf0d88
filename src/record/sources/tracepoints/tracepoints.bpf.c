/*
 * Copies a tracepoint's record into the ring. Tracepoints with no filter share the programs here;
 * one with a filter gets an emitted program that calls the same routines.
 */
#include "record/sources/common/routines.bpf.h"
#include "record/sources/tracepoints/records.h"

#define RAW_SIZE_USUAL 512U

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct tracepoint_plan);
} plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct hit_tally);
} tallies SEC(".maps");

/* One is enough, since the kernel never runs one of their users within another. From Linux 7.2
 * that does not hold for the tracepoints of the system `syscalls`, whose filters do without. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct filter_workbench);
} workbenches SEC(".maps");

/* Before the start and after the end, hits are of no interest. */
bool is_recording;

/* The whole system takes in the idle threads, and the recorder, which interrupts also land on. */
static __always_inline bool is_wanted(bool spares_recorder)
{
    const struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    if (!constants.whole_system)
        return is_traced(pid);
    return pid ? !spares_recorder || pid != constants.recorder_pid : !task->pid;
}

static __always_inline struct hit_tally *this_tally(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&tallies, &cpu);
}

/* See witness.h. */
ROUTINE int weft_witness(void)
{
    struct hit_tally *tally = is_wanted(false) ? this_tally() : NULL;
    if (tally)
        __sync_fetch_and_add(&tally->witnessed, 1);
    return 0;
}

/* The plan for this hit, or NULL if it is not wanted. */
ROUTINE const struct tracepoint_plan *weft_admit(__u32 index)
{
    const struct tracepoint_plan *plan = bpf_map_lookup_elem(&plans, &index);
    if (!plan || !is_wanted(plan->spares_recorder))
        return NULL;
    struct hit_tally *tally = plan->has_witness ? this_tally() : NULL;
    if (tally)
        tally->seen++;
    return is_recording ? plan : NULL;
}

ROUTINE struct filter_workbench *weft_fetch(const __u8 *raw, __u32 size)
{
    __u32 first = 0;
    struct filter_workbench *workbench = bpf_map_lookup_elem(&workbenches, &first);
    if (workbench)
        bpf_probe_read_kernel(workbench->raw, size, raw);
    return workbench;
}

/* False if it is too long for its place. `word` and `base` are as in a plan. */
ROUTINE __u64 weft_fetch_string(const __u8 *raw, char *place, __u32 word, __u32 base)
{
    __u64 length = word >> 16;
    OPAQUE(length);
    if (length >= WORKBENCH_STRING_SIZE)
        return false;
    place[length] = 0;
    return !bpf_probe_read_kernel(place, length, raw + base + (word & 0xffff));
}

/* The kernel does not say how long a record is, but its dynamic fields tell. */
static __always_inline __u64 measure(const __u8 *raw, const struct tracepoint_plan *plan)
{
    __u64 size = plan->fixed_size;
    for (__u32 i = 0; i < PLAN_DYNAMIC_MAX && i < plan->dynamic_count; i++) {
        __u32 word;
        bpf_probe_read_kernel(&word, sizeof word, raw + plan->dynamic[i].offset);
        /* The larger of the two, with no branch for the verifier to follow. */
        __s64 excess = plan->dynamic[i].base + (word & 0xffff) + (word >> 16) - size;
        __s64 is_short = excess >> 63;
        OPAQUE(is_short);
        size += excess & ~is_short;
    }
    return size;
}

static __always_inline struct tracepoint_record *copy_fields(struct ring *ring, const __u8 *raw,
                                                             __u64 size, const __u32 most)
{
    struct tracepoint_record *record = ring_reserve(ring, sizeof *record + most);
    OPAQUE(size);
    if (!record || size > most ||
        bpf_probe_read_kernel(record->fields, size, raw + RAW_COMMON_SIZE))
        return NULL;
    return record;
}

/* Returns the ring, for the caller to commit; or NULL if the event was lost. */
ROUTINE struct ring *weft_copy(const __u8 *raw, const struct tracepoint_plan *plan, __u32 index)
{
    __u64 size = measure(raw, plan) - RAW_COMMON_SIZE;
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return NULL;
    struct tracepoint_record *record = size <= RAW_SIZE_USUAL
                                           ? copy_fields(ring, raw, size, RAW_SIZE_USUAL)
                                           : copy_fields(ring, raw, size, RAW_SIZE_MAX);
    if (!record) {
        ring_abandon(ring, 1);
        return NULL;
    }
    task_copy_comm(record->comm, current_task());
    weft_head(ring, &record->header, RECORD_TRACEPOINT, sizeof *record + size, index);
    return ring;
}

ROUTINE int weft_add_stack(struct ring *ring, void *context)
{
    if (task_pid(current_task()) != constants.recorder_pid)
        stack_capture(context, ring);
    return 0;
}

static __always_inline int record_hit(void *context, const bool wants_stack)
{
    __u32 index = bpf_get_attach_cookie(context);
    const struct tracepoint_plan *plan = weft_admit(index);
    struct ring *ring = plan ? weft_copy(context, plan, index) : NULL;
    if (!ring)
        return PASS_ON;
    if (wants_stack)
        weft_add_stack(ring, context);
    ring_commit(ring);
    return PASS_ON;
}

SEC("tracepoint")
int weft_tracepoint(void *context)
{
    return record_hit(context, false);
}

SEC("tracepoint")
int weft_tracepoint_stack(void *context)
{
    return record_hit(context, true);
}

/* Copies for the tracepoints that have no witness, so that the kernel counts their skips apart. */
SEC("tracepoint")
int weft_unwitnessed(void *context)
{
    return record_hit(context, false);
}

SEC("tracepoint")
int weft_unwitnessed_stack(void *context)
{
    return record_hit(context, true);
}

ROUTINES(COMMON_ROUTINES NAMED(weft_witness) NAMED(weft_admit) NAMED(weft_fetch)
             NAMED(weft_fetch_string) NAMED(weft_copy) NAMED(weft_add_stack))
