/* The programs for the entry and the exit of every system call. */
#pragma once

#include "record/sources/common/registers.bpf.h"
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/stack_mappings.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/syscalls/followers.bpf.h"
#include "record/sources/syscalls/signals.bpf.h"
#include "record/sources/syscalls/steps.bpf.h"
#include "record/sources/syscalls/uring.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PLANS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct plan));
} plans SEC(".maps");

enum note_state {
    NOTE_UNUSED,
    NOTE_IN_CALL,
    NOTE_BETWEEN_CALLS, /* kept up only under seccomp, to see that an entry was skipped */
};

/* What an entry leaves with its thread. Most calls need none, and do not pay for a look-up. */
struct call_note {
    struct entry_memo memo;
    __u64 entered_at;
    __u32 number;
    __u32 plan;
    __u32 state;
    __u32 counted_tid; /* under which memo_counts has it, or 0; an exec may change the id */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct call_note);
} notes SEC(".maps");

/*
 * Many calls may leave a memo, and few do. So memos are counted by the id of their thread, and an
 * exit looks for one only where the count is not zero.
 */
#define MEMO_COUNTS 1024U
static __u32 memo_counts[MEMO_COUNTS];

static __always_inline __u32 *memo_count(__u32 tid)
{
    __u64 index = tid % MEMO_COUNTS;
    CLAMP(index, MEMO_COUNTS - 1);
    return &memo_counts[index];
}

static __always_inline void forget_memo(struct call_note *note)
{
    if (RARELY(note->counted_tid))
        __sync_fetch_and_add(memo_count(note->counted_tid), -1);
    note->counted_tid = 0;
}

struct call_in_progress {
    __u64 operands[OPERANDS];
    __u64 task;
    __u32 number;
    __u32 plan;
    __u32 pid;
    __u32 tid;
    __u32 flags; /* CALL_DENIED and CALL_NO_RESULT */
    __u16 is_filtered;
    __u16 has_memo; /* in the thread's note */
};

static __always_inline const struct plan *plan_at(__u32 index)
{
    return bpf_map_lookup_elem(&plans, &index);
}

static __always_inline void read_call(struct call_in_progress *call, struct task_struct *task,
                                      const struct pt_regs *regs, __u32 number, __u32 pid)
{
    __u32 plan = number;
    if (RARELY(number >= PLAN_UNKNOWN))
        plan = is_x32(number) ? PLAN_X32 : PLAN_UNKNOWN;
    if (is_compat((const void *)task, regs))
        plan = PLAN_COMPAT;
    /* Given a compound literal, clang 13 keeps a second copy, for which the stack has no room. */
    __builtin_memset(call, 0, sizeof *call);
    call->task = (__u64)task;
    call->number = number;
    call->plan = plan;
    call->pid = pid;
    call->tid = task_tid(task);
    call->is_filtered = is_under_seccomp((const void *)task);
    read_arguments(regs, plan == PLAN_COMPAT, call->operands);
}

__noinline int choose_variant(struct call_in_progress *call, const struct plan *plan)
{
    if (!call || !plan)
        return 0;
    __u32 value = call->operands[plan->selector & (OPERANDS - 1)] & plan->mask;
    __u32 first = plan->first_variant, count = plan->variant_count;
    for (__u32 i = 0; i <= VARIANT_BITS && count; i++) {
        __u32 middle = first + count / 2;
        const struct plan *variant = plan_at(middle);
        if (!variant)
            break;
        if (variant->value == value) {
            call->plan = middle;
            break;
        }
        /* Without a branch, so that the verifier has one path to follow. */
        __u32 is_above = ((__u64)variant->value - value) >> 63;
        OPAQUE(is_above);
        first += (count / 2 + 1) & -is_above;
        count = (count - is_above) / 2;
    }
    return 0;
}

/* Takes a ring and writes the record's head. */
static __always_inline struct ring *begin_record(const struct call_in_progress *call,
                                                 enum side side, __u32 words)
{
    struct ring *ring = ring_begin(RING_BULK, 1);
    if (!ring)
        return NULL;
    struct call_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 1);
        return NULL;
    }
    if (side == SIDE_EXIT)
        record->words[0] = call->operands[OPERAND_RESULT];
    if (words > side) {
        __builtin_memcpy(record->words + side, call->operands, ARGUMENTS_MAX * sizeof(__u64));
        record->words[side + ARGUMENTS_MAX] = call->number;
    }
    record->header.piece.detail = call->plan | call->flags;
    ring_add_head(ring, &record->header, RECORD_ENTRY + side,
                  sizeof record->header + words * sizeof(__u64), call->pid, call->tid);
    return ring;
}

/* With just enough set up for naming a descriptor. */
static __always_inline struct capture *capture_of(const struct call_in_progress *call,
                                                  const struct ring *ring)
{
    __u32 index = ring->index;
    struct capture *capture = bpf_map_lookup_elem(&captures, &index);
    if (!capture)
        return NULL;
    capture->task = call->task;
    capture->budget_end = ring->cursor + ring->size / 4;
    capture->ring = index;
    capture->is_full = false;
    return capture;
}

static __always_inline struct capture *begin_capture(const struct call_in_progress *call,
                                                     const struct ring *ring, enum side side)
{
    struct capture *capture = capture_of(call, ring);
    if (!capture)
        return NULL;
    __builtin_memcpy(capture->operands, call->operands, sizeof capture->operands);
    capture->memo = (struct entry_memo){};
    capture->contents_left = at_most(CONTENTS_MAX, ring->size / 4);
    capture->pid = call->pid;
    capture->is_exit = side == SIDE_EXIT;
    capture->is_relative = capture->is_retry = false;
    return capture;
}

/* `memo` may be NULL. */
__noinline int leave_note(const struct call_in_progress *call, const struct entry_memo *memo,
                          __u64 now)
{
    struct call_note *note =
        bpf_task_storage_get(&notes, current_task(), 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!call || !note)
        return 0;
    forget_memo(note);
    *note = (struct call_note){{}, now, call->number, call->plan, NOTE_IN_CALL};
    if (memo) {
        note->memo = *memo;
        note->counted_tid = call->tid;
        __sync_fetch_and_add(memo_count(call->tid), 1);
    }
    return 0;
}

/* These return whether all that was to be copied found room. */
static __always_inline bool run_entry_steps(const struct call_in_progress *call,
                                            const struct plan *plan, const struct ring *ring)
{
    struct capture *capture = begin_capture(call, ring, SIDE_ENTRY);
    if (!capture)
        return false;
    for (__u32 i = 0; i < ARGUMENTS_MAX && i < plan->step_count[SIDE_ENTRY]; i++)
        run_step(capture, &plan->steps[SIDE_ENTRY][i]);
    if ((capture->memo.faults | capture->memo.capacities) && plan->flags & PLAN_NOTED &&
        !call->flags)
        leave_note(call, &capture->memo, ring->now);
    return !capture->is_full;
}

__noinline int capture_entry(const struct call_in_progress *call, const struct plan *plan,
                             __u32 ring_index)
{
    const struct ring *ring = ring_at(ring_index);
    return call && plan && ring && run_entry_steps(call, plan, ring);
}

__noinline int capture_exit(const struct call_in_progress *call, const struct plan *plan,
                            __u32 ring_index)
{
    struct ring *ring = ring_at(ring_index);
    if (!call || !plan || !ring)
        return false;
    struct capture *capture = begin_capture(call, ring, SIDE_EXIT);
    if (!capture)
        return false;
    const struct call_note *note =
        call->has_memo ? bpf_task_storage_get(&notes, current_task(), 0, 0) : NULL;
    if (note) {
        capture->memo = note->memo;
        capture->entered_at = note->entered_at;
    }
    for (__u32 i = 0; i < ARGUMENTS_MAX && i < plan->step_count[SIDE_EXIT]; i++)
        run_exit_step(capture, &plan->steps[SIDE_EXIT][i]);
    if (RARELY(capture->memo.faults)) {
        capture->is_retry = true;
        for (__u32 i = 0; i < ARGUMENTS_MAX && i < plan->step_count[SIDE_ENTRY]; i++)
            if (prepare_retry(capture, &plan->steps[SIDE_ENTRY][i], plan->flags))
                run_other_step(capture, &plan->steps[SIDE_ENTRY][i]);
    }
    return !capture->is_full;
}

static __always_inline int end_record(void *ctx, struct ring *ring, bool is_whole, bool wants_stack)
{
    if (RARELY(!is_whole))
        return ring_abandon(ring, 1);
    if (wants_stack)
        stack_capture(ctx, ring);
    return ring_commit(ring);
}

/* The plan to record the call by, or NULL if it is not selected. */
static __always_inline const struct plan *selected_plan(struct call_in_progress *call,
                                                        const struct plan *plan)
{
    if (!(plan->flags & PLAN_SELECTED))
        return NULL;
    if (!plan->variant_count)
        return plan;
    choose_variant(call, plan);
    return plan_at(call->plan);
}

/* Most calls that have steps at all have just this one. */
static __always_inline bool describe_argument(const struct call_in_progress *call,
                                              struct ring *ring)
{
    struct capture *capture = capture_of(call, ring);
    if (!capture)
        return false;
    describe(capture, call->operands[0], 0);
    return !capture->is_full;
}

static __always_inline int record_entry(void *ctx, const struct call_in_progress *call,
                                        const struct plan *plan)
{
    struct ring *ring = begin_record(call, SIDE_ENTRY, plan->words[SIDE_ENTRY]);
    if (!ring)
        return 0;
    bool is_whole = true;
    if (plan->flags & PLAN_ONLY_DESCRIBES)
        is_whole = describe_argument(call, ring);
    else if (plan->step_count[SIDE_ENTRY])
        is_whole = capture_entry(call, plan, ring->index);
    return end_record(ctx, ring, is_whole, settings.entry_stack && plan->flags & PLAN_ENTRY_STACK);
}

/* Stands in for the entry that seccomp skipped. The exit that follows can have the stack. */
__noinline int record_denied_entry(const struct call_in_progress *call, const struct plan *plan)
{
    if (!call || !plan)
        return 0;
    struct ring *ring = begin_record(call, SIDE_ENTRY, plan->words[SIDE_ENTRY]);
    return ring ? end_record(NULL, ring, run_entry_steps(call, plan, ring), false) : 0;
}

static __always_inline int enter_call(__u64 *ctx, struct task_struct *task, __u32 pid,
                                      enum target_state state)
{
    struct call_in_progress call;
    read_call(&call, task, (const void *)ctx[0], ctx[1], pid);
    if (call.plan == PLAN_COMPAT)
        call.plan = settle_narrow_call(&call.operands, call.number);
    const struct plan *plan = plan_at(call.plan);
    if (!plan ||
        (RARELY(state == TARGET_ARMED) && !(plan->flags & PLAN_EXEC && is_traced_at_exec(pid))))
        return 0;
    if (plan->flags & PLAN_RENUMBERED || call.is_filtered)
        leave_note(&call, NULL, 0);
    plan = selected_plan(&call, plan);
    return plan ? record_entry(ctx, &call, plan) : 0;
}

SEC("tp_btf/sys_enter")
int on_entry(__u64 *ctx)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    enum target_state state = target_state(pid);
    watch_unseen_changes((const void *)ctx[0], ctx[1], pid, state == TARGET_IGNORED);
    if (state == TARGET_IGNORED)
        return 0;
    enter_call(ctx, task, pid, state);
    if (is_followed(SIDE_ENTRY, ctx[1]))
        RUN_FOLLOWER(ctx, weft_after_entry);
    return 0;
}

/*
 * Settles which call is returning, from the note if its entry left one. Returns false for an exit
 * that is not to be recorded.
 */
__noinline int take_note(struct call_in_progress *call, __u32 plan_flags)
{
    if (!call)
        return false;
    struct call_note *note = bpf_task_storage_get(
        &notes, current_task(), 0, call->is_filtered ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
    bool is_renumbered = plan_flags & PLAN_RENUMBERED;
    if (note) {
        __u32 state = note->state;
        forget_memo(note);
        note->state = call->is_filtered ? NOTE_BETWEEN_CALLS : NOTE_UNUSED;
        /* seccomp turns a call away before the entry's tracepoint, yet its exit is reported. */
        if (state == NOTE_BETWEEN_CALLS) {
            call->flags = CALL_DENIED;
            return true;
        }
        /* rt_sigreturn forgets its number, and an exec takes that of the new program's execve. */
        if (state == NOTE_IN_CALL && is_renumbered) {
            call->number = note->number;
            call->plan = note->plan;
        }
        if (state == NOTE_IN_CALL && call->number == note->number) {
            call->has_memo = note->memo.faults || note->memo.capacities;
            return true;
        }
    }
    return !is_renumbered || (call->operands[OPERAND_RESULT] && call->number != -1U);
}

static __always_inline int leave_call(__u64 *ctx, struct task_struct *task, __u32 pid)
{
    const struct pt_regs *regs = (const void *)ctx[0];
    __s64 result = ctx[1];
    mappings_after_syscall(number_at_exit(regs), result);
    struct call_in_progress call;
    read_call(&call, task, regs, number_at_exit(regs), pid);
    call.operands[OPERAND_RESULT] = result;
    if (call.plan == PLAN_COMPAT)
        call.plan = settle_narrow_call(&call.operands, call.number);
    const struct plan *plan = plan_at(call.plan);
    if (!plan)
        return 0;
    if (plan->flags & PLAN_RENUMBERED || call.is_filtered ||
        (plan->flags & PLAN_NOTED && *memo_count(call.tid))) {
        plan = take_note(&call, plan->flags) ? plan_at(call.plan) : NULL;
        if (!plan)
            return 0;
    }
    if (RARELY(plan->flags & (PLAN_FORKS | PLAN_REGISTERS)) && !result && !call.flags) {
        /* x86-64 reports a new task's first return to user space, but the call was its parent's. */
        if (plan->flags & PLAN_FORKS)
            return 0;
        follow_registration(call.operands[0], call.operands[1], call.operands[2]);
    }
    plan = selected_plan(&call, plan);
    if (!plan)
        return 0;
    if (RARELY(call.flags)) {
        if (result == rolled_back(regs) && !is_error(result))
            call.flags |= CALL_NO_RESULT;
        record_denied_entry(&call, plan);
    }
    struct ring *ring = begin_record(&call, SIDE_EXIT, plan->words[SIDE_EXIT]);
    if (!ring)
        return 0;
    bool is_whole = call.flags || !(plan->step_count[SIDE_EXIT] | call.has_memo) ||
                    capture_exit(&call, plan, ring->index);
    return end_record(ctx, ring, is_whole, settings.exit_stack && plan->flags & PLAN_EXIT_STACK);
}

SEC("tp_btf/sys_exit")
int on_exit(__u64 *ctx)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return 0;
    leave_call(ctx, task, pid);
    const struct pt_regs *regs = (const void *)ctx[0];
    __u32 number = number_at_exit(regs);
    if (is_followed(SIDE_EXIT, number) || is_x32(number) || is_compat((const void *)task, regs))
        RUN_FOLLOWER(ctx, weft_after_exit);
    return 0;
}
