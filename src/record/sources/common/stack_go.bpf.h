/*
 * A thread of a Go program has two stacks, the goroutine's and the system stack, and a call chain
 * may cross between them. This finds both in the runtime's own structures: `g`, for each stack, and
 * `m`, for the thread.
 *
 * It needs nothing from the recorder, so it works from a process's first instruction. Go gives each
 * thread a signal stack of one size, so other programs pay only for comparing that. A thread is
 * then taken for Go's if a thread-local variable leads to an `m` that describes this signal stack.
 */
#pragma once

#include "kernel/stack_wire.h"
#include "record/sources/common/ring.bpf.h"

#if defined(__TARGET_ARCH_x86)
#define GO_STACKS_ARE_KNOWN 1
#else
#define GO_STACKS_ARE_KNOWN 0
#endif

enum {
    GO_SIGNAL_STACK_SIZE = 32 << 10,
    GO_THREAD_LOCALS_MAX = 32,          /* words; those of C code may lie after Go's one */
    GO_OWN_SYSTEM_STACK_MAX = 16 << 10, /* a larger one is the kernel's or the C library's */
    GO_VDSO_SAVED_WORDS = 10,

    G_STACK = 0, /* its low end and its high end */
    G_THREAD = 48,
    G_SAVED = 56, /* a stack pointer and an instruction pointer */
    M_SYSTEM = 0,
    M_SIGNAL = 72, /* or a word further on, in older releases */
    M_SIGNAL_TO_CURRENT = 112,
};

/* A part of a stack to copy. */
struct stack_span {
    __u64 sp;
    __u64 top; /* or 0 if it is unknown */
};

/* 0 if it cannot be read. */
static __always_inline __u64 go_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

/* Where the thread's `m` points to the `g` of its signal stack, or 0. */
static __always_inline __u64 go_find_signal_slot(__u64 thread_pointer, __u64 signal_stack, __u64 *m)
{
    for (__u32 word = 1; word <= GO_THREAD_LOCALS_MAX; word++) {
        __u64 g = go_word(thread_pointer - 8ULL * word);
        *m = g ? go_word(g + G_THREAD) : 0;
        if (!*m)
            continue;
        __u64 slot = *m + M_SIGNAL, signal = go_word(slot);
        /* In the older layout this is the thread's id, and a read that faults is slow. */
        if (signal <= 1 << 22)
            signal = go_word(slot += 8);
        if (go_word(signal + G_STACK) == signal_stack && go_word(signal + G_THREAD) == *m)
            return slot;
    }
    return 0;
}

/* Without branches, each of which would have the verifier go through the copying again. */
static __always_inline __u64 go_lower(__u64 lowest, __u64 candidate, __u64 low)
{
    __u64 is_better = ((candidate - lowest) & ~(candidate - low)) >> 63;
    OPAQUE(is_better);
    return lowest + (candidate - lowest) * is_better;
}

/*
 * Adds a STACK_PIECE_GO if the thread is Go's. `spans[0]` comes with the stack pointer, and gets
 * its top if Go knows better. `spans[1]` comes as zero, and gets what is in use of the other stack.
 */
static __noinline int stack_describe_go(struct ring *ring, __u64 thread_pointer, __u64 signal_stack,
                                        const __u64 *saved, struct stack_span spans[2])
{
    __u64 m, slot = go_find_signal_slot(thread_pointer, signal_stack, &m);
    struct stack_go_piece *go = slot ? ring_reserve(ring, sizeof *go) : NULL;
    if (!go)
        return 0;
    __u64 system = go_word(m + M_SYSTEM), g = go_word(slot + M_SIGNAL_TO_CURRENT);
    if (g && go_word(g + G_THREAD) != m)
        return 0;
    go->goroutine = g;
    go->system_sp = go_word(system + G_SAVED);
    go->stack[0] = go->stack[1] = go->saved[0] = go->saved[1] = 0;
    if (g) {
        bpf_probe_read_user(go->stack, sizeof go->stack, (void *)(g + G_STACK));
        bpf_probe_read_user(go->saved, sizeof go->saved, (void *)(g + G_SAVED));
    }
    __u64 sp = spans[0].sp, low = go->stack[0], high = go->stack[1], system_sp = go->system_sp;
    __u64 lowest = go_lower(high, go->saved[0], low);
    ring_add_piece(ring, &go->piece, PART_STACK, STACK_PIECE_GO, sizeof *go);

    __u64 system_low = go_word(system + G_STACK), system_high = go_word(system + G_STACK + 8);
    bool is_own = system_high - system_low <= GO_OWN_SYSTEM_STACK_MAX;
    if (sp - low < high - low) {
        spans[0].top = high;
        /* C code may have called this goroutine, but only on a stack that is not Go's own. */
        spans[1].sp = is_own ? 0 : system_sp;
        return 0;
    }
    if (is_own && sp - system_low < system_high - system_low)
        spans[0].top = system_high;
    /* A call of the vDSO saves nothing in `g`. It keeps registers, which the vDSO may have pushed.
     */
    lowest = go_lower(lowest, saved[SAVED_FP], low);
    for (__u32 word = 1; word <= GO_VDSO_SAVED_WORDS; word++)
        lowest = go_lower(lowest, go_word(system_sp - 8ULL * word), low);
    if (lowest < high)
        spans[1] = (struct stack_span){lowest, high};
    return 0;
}
