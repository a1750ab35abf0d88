/* Picks the threads that holder.c is to hold, and wakes it on whichever CPU they are to run. */
#include "kernel/stack_wire.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/probes/holder_wire.h"

#define SIGTRAP 5
#define SIGCHLD 17
#define MMF_HAS_UPROBES 19
#define REQUESTS_MAX 1024

struct mm_struct {
    unsigned long flags;
} KERNEL_TYPE;

/* From Linux 6.18. */
struct mm_struct___bitmap {
    struct {
        unsigned long __mm_flags[1];
    } flags;
} KERNEL_TYPE;

struct task_struct___holder {
    unsigned int ptrace;
    struct task_struct *parent; /* the tracer, if there is one */
} KERNEL_TYPE;

/* By the thread's id in the initial namespace. The holder deletes a request when it acts on it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, REQUESTS_MAX);
    __type(key, __u32);
    __type(value, struct hold_request);
} requests SEC(".maps");

/* The processes whose debugger has been reported. The recorder deletes them when it has left. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, REQUESTS_MAX);
    __type(key, __u32);
    __type(value, __u32);
} debugged SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} calls SEC(".maps");

static __always_inline void call_holder(void *context, __u32 key)
{
    bpf_perf_event_output(context, &calls, BPF_F_CURRENT_CPU, &key, sizeof key);
}

static __always_inline int request(void *context, const struct task_struct *thread, __u32 pid,
                                   enum hold_reason reason)
{
    struct hold_request wanted = {bpf_ktime_get_ns(), 0, pid, task_tid(thread), reason};
    wanted.is_being_mended =
        reason == HOLD_TRAP && ((const struct task_struct___holder *)thread)->ptrace;
    const __u64 *registers = (void *)bpf_task_pt_regs(current_task());
    __u32 key = thread->pid;
    bpf_probe_read_kernel(&wanted.ip, sizeof wanted.ip, registers + SAVED_IP);
    if (!bpf_map_update_elem(&requests, &key, &wanted, BPF_ANY))
        call_holder(context, key);
    return 0;
}

/* It is attached after the program that decides whether the child is traced, and so runs after. */
SEC("tp_btf/task_newtask")
int weft_hold_fork(__u64 *context)
{
    const struct task_struct *child = (void *)context[0];
    __u32 pid = task_pid(child);
    if (child->pid != child->tgid)
        return 0;
    if (is_traced(pid))
        return request(context, child, pid, HOLD_NEW_PROCESS);
    if (is_traced(task_pid(current_task())))
        return request(context, child, pid, HOLD_UNTRACED_CHILD);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int weft_hold_exec(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    __u32 pid = task_pid(task);
    if (target_state(pid) == TARGET_IGNORED)
        return 0;
    return request(context, task, pid, (int)context[1] == task->pid ? HOLD_EXEC : HOLD_NEW_PROCESS);
}

static __always_inline bool has_had_breakpoints(const struct task_struct *task)
{
    const struct mm_struct *memory = task->mm;
    const struct mm_struct___bitmap *newer = (const void *)memory;
    __u64 flags = bpf_core_field_exists(memory->flags) ? BPF_CORE_READ(memory, flags)
                                                       : BPF_CORE_READ(newer, flags.__mm_flags[0]);
    return flags >> MMF_HAS_UPROBES & 1;
}

static __always_inline bool is_holder(const struct task_struct *task)
{
    for (unsigned i = 0; i < sizeof HOLDER_NAME; i++)
        if (task->comm[i] != HOLDER_NAME[i])
            return false;
    return true;
}

/*
 * A debugger can change nothing before its target has stopped. Either it sends a signal for that,
 * or the target sends it SIGCHLD on stopping.
 */
SEC("tp_btf/signal_generate")
int weft_hold_signal(__u64 *context)
{
    int signal = context[0];
    const struct task_struct *receiver = (void *)context[2];
    const struct task_struct *task = signal == SIGCHLD ? current_task() : receiver;
    const struct task_struct___holder *traced = (const void *)task;
    __u32 pid = task_pid(task);
    if (!traced->ptrace || is_holder(traced->parent)) {
        if (signal == SIGTRAP && task->pid == current_task()->pid && is_traced(pid))
            request(context, task, pid, HOLD_TRAP);
        return 0;
    }
    if (is_traced(pid) && has_had_breakpoints(task) &&
        !bpf_map_update_elem(&debugged, &pid, &pid, BPF_NOEXIST))
        request(context, traced->parent, pid, HOLD_DEBUGGER);
    return 0;
}

SEC("tp_btf/sched_switch")
int weft_hold_switch(__u64 *context)
{
    __u32 key = ((const struct task_struct *)context[2])->pid;
    if (bpf_map_lookup_elem(&requests, &key))
        call_holder(context, key);
    return 0;
}
