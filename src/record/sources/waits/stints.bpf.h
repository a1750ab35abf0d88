/*
 * For a light recording: one small record for each time that a thread comes back to a CPU, in place
 * of the scheduler's three and the system call's two. The thread is then still in the call that it
 * waited in, so its registers tell which that is.
 *
 * A brief preemption makes no record. It is added up, until that comes to PREEMPTED_MOST.
 */
#pragma once

#include "model/task_state.h"
#include "record/sources/common/interrupts.bpf.h"
#include "record/sources/common/registers.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/waits/records.h"

#define PREEMPTED_MOST 2000000
#define FIRST_FAIR_PRIORITY 100

struct sigpending___stints {
    struct {
        unsigned long sig[1];
    } signal;
} KERNEL_TYPE;

struct signal_struct___stints {
    struct sigpending___stints shared_pending;
} KERNEL_TYPE;

struct task_struct___stints {
    struct {
        __u64 sum_exec_runtime, prev_sum_exec_runtime;
    } se;
    unsigned int __state;
    unsigned int in_iowait : 1;
    struct signal_struct___stints *signal;
    struct sigpending___stints pending;
    struct {
        unsigned long sig[1];
    } blocked;
} KERNEL_TYPE;

struct stint_state {
    struct stint_facts facts;
    __u64 successor, successor_runtime; /* that got the CPU from it, while it was runnable */
};

const volatile struct stint_constants stint_settings;

static __always_inline __u64 runtime_of(const struct task_struct *task)
{
    return ((const struct task_struct___stints *)task)->se.sum_exec_runtime;
}

/* A new thread waits for a CPU. */
static __always_inline void stint_begin_life(struct stint_state *state)
{
    state->facts.start = state->facts.awake_since = state->facts.left = bpf_ktime_get_ns();
}

static __always_inline void stint_leave_cpu(struct stint_state *state, struct task_struct *task,
                                            struct task_struct *next, __u32 reason, __u64 now)
{
    const struct task_struct___stints *waiter = (const void *)task;
    /* The end of its last pause went unseen. */
    if (state->facts.left)
        state->facts.start = state->facts.awake_since = now;
    /* Its waker may come just before the switch. One that came sooner ended some other wait. */
    if (task_state_from_kernel(waiter->__state) != STATE_RUNNABLE)
        state->facts.woken = state->facts.waker_tid = 0;
    state->facts.left = now;
    state->facts.state = reason;
    state->facts.held = 0;
    state->facts.is_for_io =
        reason == STATE_UNINTERRUPTIBLE && BPF_CORE_READ_BITFIELD_PROBED(waiter, in_iowait);
    state->successor = reason == STATE_RUNNABLE ? (__u64)next : 0;
    state->successor_runtime = runtime_of(next);
}

/* `waker_tid` is 0 for an interrupt. */
static __always_inline void stint_wake(struct stint_state *state, struct task_struct *waker,
                                       __u32 waker_tid)
{
    state->facts.woken = bpf_ktime_get_ns();
    state->facts.waker_tid = waker_tid;
    if (!waker_tid)
        return;
    state->facts.waker_pid = task_pid(waker);
    state->facts.is_by_packet = cpu_context_of(waker) == CONTEXT_SOFTIRQ;
    task_copy_comm(state->facts.waker_comm, waker);
}

/* The fair scheduler counts each turn. Of one thread that came and went, all turns are known. */
static __always_inline void stint_get_cpu(struct stint_state *state, struct task_struct *holder)
{
    const struct task_struct___stints *fair = (const void *)holder;
    __u64 turn_start = fair->se.prev_sum_exec_runtime;
    /* Or one instruction loads this or the map's, which an older verifier refuses. */
    OPAQUE(turn_start);
    if (state->successor == (__u64)holder)
        state->facts.held = runtime_of(holder) - state->successor_runtime;
    else if (holder->prio >= FIRST_FAIR_PRIORITY)
        state->facts.held = runtime_of(holder) - turn_start;
    state->facts.holder_tid = task_tid(holder);
    task_copy_comm(state->facts.holder_comm, holder);
}

static __always_inline bool has_signal(const struct task_struct *task)
{
    const struct task_struct___stints *waiter = (const void *)task;
    return (waiter->pending.signal.sig[0] | waiter->signal->shared_pending.signal.sig[0]) &
           ~waiter->blocked.sig[0];
}

/* In nanoseconds; -1 for none, and 0 if it cannot be read. */
static __always_inline __s64 timeout_of(struct timeout_shape shape, const __u64 *arguments,
                                        const bool is_current)
{
    __u64 index = shape.argument, parts[2];
    CLAMP(index, STINT_ARGUMENTS - 1);
    __u64 given = arguments[index];
    if (shape.unit == TIMEOUT_IN_MILLISECONDS)
        return (__s32)given < 0 ? -1 : (__s64)(__s32)given * 1000000;
    if (!given)
        return -1;
    if (!is_current || shape.unit == TIMEOUT_UNREAD ||
        bpf_probe_read_user(parts, sizeof parts, (const void *)given))
        return 0;
    if (parts[0] >> 32)
        return -1;
    return parts[0] * 1000000000 + parts[1] * (shape.unit == TIMEOUT_IN_TIMEVAL ? 1000 : 1);
}

static __always_inline void stint_describe(struct stint_record *record, struct task_struct *task,
                                           const bool is_current)
{
    task_copy_comm(record->comm, task);
    record->call = -1;
    if (record->facts.state == STATE_RUNNABLE || !task->mm)
        return;
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
    if (is_compat((const void *)task, regs))
        return;
    __u64 number = record->call = number_at_exit(regs);
    read_arguments(regs, false, record->arguments);
    record->is_signalled = has_signal(task);
    record->timeout = 0;
    CLAMP(number, STINT_CALLS - 1); /* the last is no call's number */
    struct timeout_shape shape = {stint_settings.timeouts[number].unit,
                                  stint_settings.timeouts[number].argument};
    if (shape.unit)
        record->timeout = timeout_of(shape, record->arguments, is_current);
}

/* The thread is back on a CPU, or it `is_ending` there. */
static __always_inline void stint_end(struct stint_state *state, struct task_struct *task,
                                      __u64 now, const bool is_current, const bool is_ending)
{
    struct stint_facts *facts = &state->facts;
    if (is_ending) {
        facts->left = now;
        facts->state = STATE_RUNNABLE;
    } else if (!facts->left) {
        return;
    } else if (facts->state == STATE_RUNNABLE &&
               facts->preempted + (now - facts->left) < PREEMPTED_MOST) {
        facts->preempted += now - facts->left;
        facts->left = 0;
        return;
    }
    struct ring *ring = ring_begin(RING_BULK, 0);
    struct stint_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (record) {
        record->facts = *facts;
        record->end = now;
        stint_describe(record, task, is_current);
        ring_add_head(ring, &record->header, RECORD_STINT, sizeof *record, task_pid(task),
                      task_tid(task));
        ring_commit(ring);
    } else if (ring) {
        ring_abandon(ring, 0);
    }
    if (facts->state != STATE_RUNNABLE)
        facts->awake_since = now;
    facts->start = now;
    facts->left = facts->woken = facts->preempted = facts->waker_tid = 0;
}
