/* Where each architecture keeps a call's number and arguments. */
#pragma once

#include "record/sources/common/kernel_types.bpf.h"

struct task_struct___calls {
    struct {
        __u32 status;
    } thread_info;
    struct {
        int mode;
    } seccomp;
} KERNEL_TYPE;

static __always_inline bool is_under_seccomp(const struct task_struct___calls *task)
{
    return bpf_core_field_exists(task->seccomp.mode) && task->seccomp.mode;
}

#if defined(__TARGET_ARCH_x86)
#define TS_COMPAT 2
#define X32_BIT 0x40000000U

/* It is the way in that counts, so this is true of `int 0x80` in a 64-bit program too. */
static __always_inline bool is_compat(const struct task_struct___calls *task,
                                      const struct pt_regs *regs)
{
    return task->thread_info.status & TS_COMPAT;
}

static __always_inline bool is_x32(__u32 number)
{
    return number >> 30 == X32_BIT >> 30;
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
    return regs->di;
}

static __always_inline __u32 number_at_exit(const struct pt_regs *regs)
{
    return regs->orig_ax;
}

/* What a call that is turned into a signal leaves in place of a result. */
static __always_inline __u64 rolled_back(const struct pt_regs *regs)
{
    return regs->orig_ax;
}

/* A call leaves these registers as they were, so this serves at its exit too. */
static __always_inline void read_arguments(const struct pt_regs *regs, bool is_i386, __u64 *words)
{
    words[0] = regs->di, words[1] = regs->si, words[2] = regs->dx;
    words[3] = regs->r10, words[4] = regs->r8, words[5] = regs->r9;
    __asm__ volatile("" ::: "memory");
    if (__builtin_expect(is_i386, 0)) {
        words[4] = words[0], words[3] = words[1];
        words[0] = regs->bx, words[1] = regs->cx, words[5] = regs->bp;
    }
}
#else
#define PSR_MODE32 0x10

static __always_inline bool is_compat(const struct task_struct___calls *task,
                                      const struct pt_regs *regs)
{
    return regs->pstate & PSR_MODE32;
}

static __always_inline bool is_x32(__u32 number)
{
    return false;
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
    return regs->orig_x0;
}

static __always_inline __u32 number_at_exit(const struct pt_regs *regs)
{
    return regs->syscallno;
}

static __always_inline __u64 rolled_back(const struct pt_regs *regs)
{
    return regs->orig_x0;
}

static __always_inline void read_arguments(const struct pt_regs *regs, bool is_arm, __u64 *words)
{
    words[0] = regs->orig_x0, words[1] = regs->regs[1], words[2] = regs->regs[2];
    words[3] = regs->regs[3], words[4] = regs->regs[4], words[5] = regs->regs[5];
}
#endif
