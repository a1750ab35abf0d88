/*
 * Reading a thread's vector registers, which hold its floats. The kernel leaves them in the
 * processor when a probe is hit, where BPF cannot see them, but saves them when it switches to
 * another thread; the copy then holds until the thread is back in user space. So the probe wakes a
 * thread of the recorder on its own CPU (see switchers.c), and reads the copy once the kernel has
 * counted a switch. If none comes, the registers stay unknown.
 */
#pragma once

#include "probe/program/wire.h"
#include "record/sources/common/routines.bpf.h"

#define STATE_UNKNOWN 5

struct wakeup_ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WAKEUP_RING_SIZE);
};

/* One for each CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(__u32));
    __array(values, struct wakeup_ring);
} wakeups SEC(".maps");

struct task_struct___switches {
    unsigned long nvcsw, nivcsw;
} KERNEL_TYPE;

#if defined(__TARGET_ARCH_x86)
enum {
    SAVED_XMM_OFFSET = 160,
    SAVED_XMM_SIZE = 256,
    SAVED_FEATURES_OFFSET = 512,
    FEATURE_SSE = 2,
};

struct fpstate {
    unsigned int size;
    union {
        __u8 __padding[4096];
    } regs;
} KERNEL_TYPE;

struct fpu {
    struct fpstate *fpstate;
} KERNEL_TYPE;

struct task_struct___fpu {
    struct {
        struct fpu fpu;
    } thread;
} KERNEL_TYPE;

static __always_inline long copy_saved_vectors(struct workspace *workspace, const void *task)
{
    /* From Linux 6.16 it follows the task. */
    const struct task_struct___fpu *holder = task;
    const struct fpu *fpu = bpf_core_field_exists(holder->thread.fpu)
                                ? &holder->thread.fpu
                                : task + bpf_core_type_size(struct task_struct);
    const struct fpstate *state = BPF_CORE_READ(fpu, fpstate);
    const __u8 *saved = (const __u8 *)&state->regs;
    __u64 features = FEATURE_SSE;
    if (BPF_CORE_READ(state, size) > SAVED_FEATURES_OFFSET &&
        bpf_probe_read_kernel(&features, sizeof features, saved + SAVED_FEATURES_OFFSET))
        return -1;
    if (features & FEATURE_SSE)
        return bpf_probe_read_kernel(workspace->vectors, SAVED_XMM_SIZE, saved + SAVED_XMM_OFFSET);
    /* The processor does not write registers that are all zero. */
    __builtin_memset(workspace->vectors, 0, SAVED_XMM_SIZE);
    return 0;
}
#else
struct task_struct___fpu {
    struct {
        struct {
            struct {
                unsigned __int128 vregs[VECTOR_REGISTERS];
            } fpsimd_state;
        } uw;
        void *sve_state;
    } thread;
} KERNEL_TYPE;

static __always_inline long copy_saved_vectors(struct workspace *workspace, const void *task)
{
    const struct task_struct___fpu *holder = task;
    /* A thread that has used SVE may have them in another place and form. */
    if (BPF_CORE_READ(holder, thread.sve_state))
        return -1;
    return bpf_probe_read_kernel(workspace->vectors, sizeof workspace->vectors,
                                 &holder->thread.uw.fpsimd_state);
}
#endif

static __always_inline __u64 count_switches(void)
{
    const volatile struct task_struct___switches *task = (const void *)current_task();
    return task->nvcsw + task->nivcsw;
}

/* Global, so that it is verified once. Reading another task's memory is a chance to be preempted
 * even where the kernel gives few. */
__noinline int weft_has_switched(__u64 before)
{
    struct task_struct *task = current_task();
    __u8 byte;
    for (int round = 0; round < 20; round++) {
        if (count_switches() != before)
            return 1;
        bpf_copy_from_user_task(&byte, sizeof byte,
                                (void *)((struct task_struct___stack *)task)->mm->start_stack, task,
                                0);
    }
    return 0;
}

ROUTINE int weft_vectors(struct workspace *workspace)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 before = count_switches();
    void *wakeup = bpf_map_lookup_elem(&wakeups, &cpu);
    workspace->vectors_state = STATE_UNKNOWN;
    if (!wakeup || bpf_ringbuf_output(wakeup, &cpu, sizeof cpu, BPF_RB_FORCE_WAKEUP))
        return 0;
    for (int round = 0; !weft_has_switched(before); round++)
        if (round == SWITCH_PATIENCE / 20)
            return 0;
    if (!copy_saved_vectors(workspace, (const void *)bpf_get_current_task()))
        workspace->vectors_state = 0;
    return 0;
}
