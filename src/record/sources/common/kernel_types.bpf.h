/*
 * The kernel's types, with only the members that the shared code reads. CO-RE finds them by name at
 * load time, so the build does not depend on any kernel. A program that needs more declares a
 * flavour of its own, such as `struct task_struct___waits`, and casts to it.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, flags, sp;
} KERNEL_TYPE;
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc, pstate, orig_x0;
    __s32 syscallno;
} KERNEL_TYPE;
#else
#error "unsupported architecture"
#endif

struct pid_namespace;
struct mm_struct;

struct upid {
    int nr;
    struct pid_namespace *ns;
} KERNEL_TYPE;

struct pid {
    unsigned int level;
    struct upid numbers[1];
} KERNEL_TYPE;

static __always_inline const struct upid *pid_number(const struct pid *pid, __u64 level)
{
    return (const void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

struct task_struct {
    unsigned int flags;
    int pid;
    int tgid;
    int prio;
    char comm[16];
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
} KERNEL_TYPE;

struct bpf_iter_meta {
    struct seq_file *seq;
} KERNEL_TYPE;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
} KERNEL_TYPE;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
