/* Which tasks are traced, and their ids as the recorder's PID namespace knows them. */
#pragma once

#include "kernel/ring_wire.h"
#include "record/sources/common/kernel_types.bpf.h"

const volatile struct kernel_constants constants SEC(".rodata.shared");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, TARGET_PAGES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, TARGET_PAGE_SIZE);
} weft_targets SEC(".maps");

/* 0 for a task outside the recorder's namespace. */
static __always_inline __u32 id_in_namespace(const struct pid *pid)
{
    if (BPF_CORE_READ(pid, level) < constants.pid_level)
        return 0;
    const struct upid *number = pid_number(pid, constants.pid_level);
    return (__u64)BPF_CORE_READ(number, ns) == constants.pid_namespace ? BPF_CORE_READ(number, nr)
                                                                       : 0;
}

/* These take a pointer that the verifier knows as a task, such as a tracepoint's argument. */
static __always_inline __u32 task_pid(const struct task_struct *task)
{
    return constants.pid_namespace ? id_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid))
                                   : task->tgid;
}

static __always_inline __u32 task_tid(const struct task_struct *task)
{
    return constants.pid_namespace ? id_in_namespace(BPF_CORE_READ(task, thread_pid)) : task->pid;
}

/* Into 16 aligned bytes, with no helper call. What follows the name's NUL is undefined. */
static __always_inline void task_copy_comm(char *comm, const struct task_struct *task)
{
    ((__u64 *)comm)[0] = *(const __u64 *)&task->comm[0];
    ((__u64 *)comm)[1] = *((const __u64 *)&task->comm[0] + 1);
}

static __always_inline struct task_struct *current_task(void)
{
    return bpf_get_current_task_btf();
}

static __always_inline __u8 *target_slot(__u32 pid)
{
    __u32 page = pid / TARGET_PAGE_SIZE;
    __u8 *states = bpf_map_lookup_elem(&weft_targets, &page);
    return states ? states + (pid & (TARGET_PAGE_SIZE - 1)) : NULL;
}

static __always_inline enum target_state target_state(__u32 pid)
{
    const __u8 *slot = target_slot(pid);
    return slot ? *slot : TARGET_IGNORED;
}

static __always_inline bool is_traced(__u32 pid)
{
    return target_state(pid) == TARGET_TRACED;
}

/* For the hooks that see an exec begin or end: this is where an armed command starts to count. */
static __always_inline bool is_traced_at_exec(__u32 pid)
{
    enum target_state state = target_state(pid);
    if (state == TARGET_ARMED) {
        __u8 *slot = target_slot(pid);
        if (slot)
            *slot = TARGET_TRACED;
    }
    return state != TARGET_IGNORED;
}
