/*
 * Notes when each traced thread leaves the CPU, and who wakes it. Only when it is back after a long
 * time is there a record: its stack is still the one that it waited with, and can now be read.
 *
 * The scheduler's hooks run under its locks, where nothing may be allocated: short of memory, the
 * allocator wakes kswapd, which takes the same locks. So a thread that is born traced gets its
 * state as it is born, and any other thread gets an entry in a table that was allocated beforehand.
 */
#include "model/task_state.h"
#include "record/sources/common/interrupts.bpf.h"
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/waits/locks.bpf.h"
#include "record/sources/waits/records.h"
#include "record/sources/waits/stints.bpf.h"

#define TASK_EXITING 0x4
#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_SOCKET 0140000

struct task_struct___waits {
    unsigned int __state;
    int on_cpu;
    int exit_state;
    unsigned long nvcsw, nivcsw;
    __u64 start_time;
} KERNEL_TYPE;

struct wait_state {
    struct wait wait;
    __u64 switches; /* as of the wait's start */
    bool ended_while_frozen;
    struct stint_state stint;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct wait_state);
} born_threads SEC(".maps");

/* By the task's address, since an exec may change its id. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct wait_state);
} adopted_threads SEC(".maps");

const volatile __u64 threshold;
const volatile bool switch_gives_state; /* from Linux 5.18 */
const volatile bool has_resume_tracepoint;

/* Set where nothing can be attached to a thread's return to the CPU. */
bool ends_at_switch;
/* Once this is set, every traced thread that starts later was born traced. */
__u64 adoptions_end;
/* Set once the iterator is to list every wait, and not only those for a lock. */
bool lists_all;
/* Set when the recording ends, so that the open waits stay as they are. */
bool frozen;
/* Waits that may have been long, and whose start or end was not seen. */
__u64 missed;

enum hook {
    AT_TRACEPOINT,
    AT_PROBE,
    AT_SWITCH
};

static __always_inline __u64 switches_of(const struct task_struct *task)
{
    const struct task_struct___waits *waiter = (const void *)task;
    return waiter->nvcsw + waiter->nivcsw;
}

static __always_inline __u32 kernel_state_of(const struct task_struct *task)
{
    return ((const struct task_struct___waits *)task)->__state;
}

static __always_inline bool is_on_cpu(const struct task_struct *task)
{
    const struct task_struct___waits *waiter = (const void *)task;
    return BPF_CORE_READ_BITFIELD_PROBED(waiter, on_cpu);
}

/* For one that was born traced, the kernel's storage may be busy or have been short of memory. */
static __always_inline bool may_be_adopted(const struct task_struct *task)
{
    return !adoptions_end || ((const struct task_struct___waits *)task)->start_time < adoptions_end;
}

static __always_inline struct wait_state *find_state(struct task_struct *task)
{
    __u64 key = (__u64)task;
    return bpf_task_storage_get(&born_threads, task, NULL, 0)
               ?: bpf_map_lookup_elem(&adopted_threads, &key);
}

/*
 * Another CPU may be doing the same. So the state is made whole, and the loser takes the other's.
 * Inlined, that copy would leave too little of the program's stack for capturing a thread's.
 */
static __noinline struct wait_state *adopt(struct task_struct *task, __u64 since)
{
    if (!may_be_adopted(task))
        return NULL;
    struct wait_state first;
    __builtin_memset(&first, 0, sizeof first);
    first.stint.facts.left = first.wait.since = since;
    first.stint.facts.state = first.wait.state = task_state_from_kernel(kernel_state_of(task));
    first.switches = switches_of(task);
    __u64 key = (__u64)task;
    bpf_map_update_elem(&adopted_threads, &key, &first, BPF_NOEXIST);
    return bpf_map_lookup_elem(&adopted_threads, &key);
}

/* This runs after the program that marks the child, which was attached first. */
SEC("tp_btf/task_newtask")
int weft_wait_birth(__u64 *context)
{
    struct task_struct *child = (void *)context[0];
    remember_pid(child);
    if (!is_traced(task_pid(child)))
        return 0;
    struct wait_state *state =
        bpf_task_storage_get(&born_threads, child, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (state && stint_settings.is_on)
        stint_begin_life(&state->stint);
    return 0;
}

/* A thread without a state has not left the CPU since it was traced. So if it is off the CPU, or
 * `is_back` on it just now, it has waited all that time, unless it has never run at all. */
static __always_inline struct wait_state *state_of(struct task_struct *task, const bool is_back)
{
    struct wait_state *state = find_state(task);
    if (state || !switches_of(task) || (!is_back && is_on_cpu(task)))
        return state;
    return adopt(task, WAIT_BEFORE_TRACING);
}

static __always_inline __u64 futex_of(struct task_struct *task)
{
    struct current_call call = call_of(task);
    return call.number == CALL_FUTEX ? call.arguments[0] : 0;
}

static __always_inline void write_wait(void *context, struct task_struct *task,
                                       const struct wait *wait, const enum hook hook)
{
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return;
    struct wait_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 1);
        return;
    }
    record->wait = *wait;
    record->futex = futex_of(task);
    ring_add_head(ring, &record->header, RECORD_WAIT, sizeof *record, task_pid(task),
                  task_tid(task));
    if (hook != AT_SWITCH) {
        struct current_call call = call_of(task);
        if (wait->state == STATE_SLEEPING && locks_file(&call))
            weft_add_lock_file(ring->index, call.arguments[0]);
        stack_capture_skipping(context, ring, hook == AT_PROBE);
    } else {
        struct stack_kernel_piece *kernel = ring_reserve(ring, sizeof *kernel);
        if (kernel)
            stack_add_kernel(
                ring, kernel,
                bpf_get_task_stack(task, kernel->addresses, sizeof kernel->addresses, 0),
                task->mm ? STACK_USER_MISSING : 0);
    }
    ring_commit(ring);
}

static __always_inline int end_wait(void *context, struct task_struct *task, const enum hook hook)
{
    struct wait_state *state = is_traced(task_pid(task)) ? state_of(task, true) : NULL;
    if (!state || (state->wait.since == WAIT_NONE && !stint_settings.is_on))
        return 0;
    if (frozen) {
        state->ended_while_frozen = true;
        return 0;
    }
    __u64 now = bpf_ktime_get_ns();
    if (stint_settings.is_on)
        stint_end(&state->stint, task, now, hook != AT_SWITCH, false);
    if (state->wait.since != WAIT_NONE && now - state->wait.since > threshold)
        write_wait(context, task, &state->wait, hook);
    state->wait.since = WAIT_NONE;
    state->wait.waker_tid = 0;
    return 0;
}

/* The recorder has to look for some holders itself, while they still hold the lock. */
static __always_inline void announce_file_lock(struct task_struct *task, const struct wait *wait)
{
    struct ring *ring = ring_begin(RING_BULK, 0);
    struct wait_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (record) {
        record->wait = *wait;
        ring_add_head(ring, &record->header, RECORD_FILE_LOCK_WAIT, sizeof *record, task_pid(task),
                      task_tid(task));
        ring_commit(ring);
    } else if (ring) {
        ring_abandon(ring, 0);
    }
}

static __always_inline void begin_wait(struct task_struct *task, struct task_struct *next,
                                       enum task_state reason)
{
    struct wait_state *state = find_state(task) ?: adopt(task, WAIT_NONE);
    /* Having a state at all shows that the thread has not been waiting from the start. */
    if (frozen)
        return;
    __u64 now = bpf_ktime_get_ns();
    if (!state || (state->wait.since != WAIT_NONE && now - state->wait.since > threshold))
        __sync_fetch_and_add(&missed, 1);
    if (!state)
        return;
    if (stint_settings.is_on)
        stint_leave_cpu(&state->stint, task, next, reason, now);
    state->wait.since = now;
    state->wait.state = reason;
    state->switches = switches_of(task);
    /* Its waker may come just before the switch. One that came sooner ended some other wait. */
    if (task_state_from_kernel(kernel_state_of(task)) != STATE_RUNNABLE)
        state->wait.waker_tid = 0;
    state->wait.lock.kind = LOCK_NONE;
    if (reason == STATE_SLEEPING && task->mm)
        sight_lock(task, &state->wait.lock, true);
    if (is_file_lock(&state->wait.lock) && state->wait.lock.locker)
        announce_file_lock(task, &state->wait);
}

/* The part of a thread's life after its exit is a stint too, if its id lasts that long. */
static __always_inline int end_stint_at_exit(struct task_struct *task)
{
    struct wait_state *state = is_traced(task_pid(task)) && !frozen ? find_state(task) : NULL;
    if (state)
        stint_end(&state->stint, task, bpf_ktime_get_ns(), false, true);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int weft_stint_exit(__u64 *context)
{
    return end_stint_at_exit((void *)context[0]);
}

SEC("tp_btf/sched_switch")
int weft_wait_begin(__u64 *context)
{
    struct task_struct *task = (void *)context[1];
    __u32 kernel_state = kernel_state_of(task);
    if (switch_gives_state)
        kernel_state = *(volatile __u64 *)&context[3];
    bool preempted = context[0] & 1;
    enum task_state reason = preempted ? STATE_RUNNABLE : task_state_from_kernel(kernel_state);
    struct task_struct *next = (void *)context[2];
    if (stint_settings.is_on) {
        struct wait_state *state = is_traced(task_pid(next)) && !frozen ? find_state(next) : NULL;
        if (state)
            stint_get_cpu(&state->stint, task);
        if (reason == STATE_DEAD)
            end_stint_at_exit(task);
    }
    __u64 key = (__u64)task;
    /* Whether or not it is still traced, since the next thread may have the same address. */
    if (reason == STATE_DEAD)
        bpf_map_delete_elem(&adopted_threads, &key);
    else if (is_traced(task_pid(task)))
        begin_wait(task, next, reason);
    if (!has_resume_tracepoint && ends_at_switch)
        end_wait(context, next, AT_SWITCH);
    return 0;
}

/* From Linux 6.15. */
SEC("tp_btf/sched_exit_tp")
int weft_wait_end(__u64 *context)
{
    bool has_switched = context[0] & 1;
    return has_switched ? end_wait(context, current_task(), AT_TRACEPOINT) : 0;
}

/* On finish_task_switch, the first thing that a thread does when it is back. */
SEC("kprobe")
int weft_wait_probe(void *context)
{
    return end_wait(context, current_task(), AT_PROBE);
}

static __always_inline bool is_socket(struct task_struct *task, __u64 fd)
{
    const struct file___locks *file = file_of(task, fd);
    return file && (BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK) == FILE_TYPE_SOCKET;
}

/* A socket that is being closed has already left the table. */
static __always_inline bool may_be_sending(struct task_struct *task)
{
    struct current_call call = call_of(task);
    if (task->flags & TASK_KERNEL_THREAD)
        return false;
    return task->flags & TASK_EXITING || call.number == CALL_CLOSE ||
           (call.number != -1 && is_socket(task, (__u32)call.arguments[0]));
}

/*
 * Whether the thread on this CPU merely happened to be interrupted. The delivery of a local packet
 * within a call on a socket counts as the thread's doing.
 */
static __always_inline bool is_bystander(struct task_struct *task)
{
    enum cpu_context context = cpu_context_of(task);
    if (context == CONTEXT_SOFTIRQ)
        return !may_be_delivering_locally(task) || !may_be_sending(task);
    return context == CONTEXT_IRQ;
}

SEC("tp_btf/sched_waking")
int weft_wait_wake(__u64 *context)
{
    struct task_struct *task = (void *)context[0];
    struct wait_state *state = is_traced(task_pid(task)) && !frozen ? state_of(task, false) : NULL;
    if (!state)
        return 0;
    struct task_struct *waker = current_task();
    state->wait.waker_tid = !waker->pid || is_bystander(waker) ? 0 : task_tid(waker);
    task_copy_comm(state->wait.waker_comm, waker);
    if (stint_settings.is_on)
        stint_wake(&state->stint, waker, state->wait.waker_tid);
    return 0;
}

/* Too large for the program's stack. The recorder runs one iterator at a time. */
struct thread_report report;

static __always_inline void report_stack(struct task_struct *task)
{
    long size = bpf_get_task_stack(task, report.kernel, sizeof report.kernel, 0);
    report.kernel_size = size > 0 ? size : 0;
    report.saved[SAVED_IP] = 0;
    if (!task->mm || task->flags & TASK_KERNEL_THREAD)
        return;
    bpf_probe_read_kernel(report.saved, sizeof report.saved, (void *)bpf_task_pt_regs(task));
    const struct task_struct___stack *owner = (const void *)task;
    __u64 sp = SAVED_STACK_POINTER(report.saved);
    report.thread_pointer = THREAD_POINTER(owner);
    report.stack_top = sp - owner->sas_ss_sp < owner->sas_ss_size
                           ? owner->sas_ss_sp + owner->sas_ss_size
                           : stack_top(owner, sp);
}

/* At the start, it notes how each thread is waiting, and lists the waits for a lock. */
SEC("iter/task")
int weft_wait_open(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    const struct task_struct___waits *waiter = (const void *)task;
    if (task)
        remember_pid(task);
    if (!task || !is_traced(task_pid(task)) || waiter->exit_state)
        return 0;
    const struct wait_state *state = state_of(task, false);
    if (!state || state->wait.since == WAIT_NONE)
        return 0;
    report.record.header.pid = task_pid(task);
    report.record.header.tid = task_tid(task);
    report.record.wait = state->wait;
    report.is_still_waiting = !is_on_cpu(task) && switches_of(task) == state->switches;
    report.record.futex = report.is_still_waiting ? futex_of(task) : 0;
    if (!report.is_still_waiting && !state->ended_while_frozen)
        return 0;
    struct lock_sight *lock = &report.record.wait.lock;
    lock->kind = LOCK_NONE;
    if (report.is_still_waiting && task->mm &&
        task_state_from_kernel(kernel_state_of(task)) == STATE_SLEEPING)
        sight_lock(task, lock, false);
    if (!lists_all && lock->kind == LOCK_NONE)
        return 0;
    report_stack(task);
    bpf_seq_write(context->meta->seq, &report, sizeof report);
    return 0;
}

/* Lists the stint that each traced thread is in. The recorder gives them their end. */
SEC("iter/task")
int weft_stint_open(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !is_traced(task_pid(task)) ||
        ((const struct task_struct___waits *)task)->exit_state)
        return 0;
    const struct wait_state *state = find_state(task);
    struct stint_record record;
    __builtin_memset(&record, 0, sizeof record);
    record.header.pid = task_pid(task);
    record.header.tid = task_tid(task);
    if (state)
        record.facts = state->stint.facts;
    else if (!is_on_cpu(task))
        return 0;
    stint_describe(&record, task, false);
    /* Its registers are no longer those of that call. */
    if (state && (state->ended_while_frozen || is_on_cpu(task)))
        record.call = -1;
    bpf_seq_write(context->meta->seq, &record, sizeof record);
    return 0;
}
