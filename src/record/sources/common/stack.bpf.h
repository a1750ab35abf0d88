/*
 * Adds the current task's stack to the record being written, as its last pieces:
 *
 *     if (wants_stack)
 *         stack_capture(ctx, ring);
 *     return ring_commit(ring);
 *
 * It cannot fail: what does not fit is left out, and the stack is then marked incomplete. Behind a
 * constant that is false, the verifier sees only weft_stack_page, which is short.
 */
#pragma once

#include "kernel/stack_wire.h"
#include "record/sources/common/python.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack_go.bpf.h"

#define TASK_FORKED_WITHOUT_EXEC 0x40
#define TASK_KERNEL_THREAD 0x200000

struct mm_struct___stack {
    unsigned long start_code;
    unsigned long start_stack;
} KERNEL_TYPE;

#if defined(__TARGET_ARCH_x86)
struct thread_struct___stack {
    unsigned long fsbase;
    struct {
        __u16 limit0;
    } tls_array[3];
} KERNEL_TYPE;
#define THREAD_POINTER(task) ((task)->thread.fsbase)
/* A signal's ucontext lies under register state whose size depends on the processor. */
enum {
    CONTEXT_ALIGNMENT = 64,
    CONTEXT_LEAST_DEPTH = 960,
    CONTEXT_SP_OFFSET = 160
};
#else
struct thread_struct___stack {
    struct {
        unsigned long tp_value;
    } uw;
} KERNEL_TYPE;
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
enum {
    CONTEXT_ALIGNMENT = 16,
    CONTEXT_LEAST_DEPTH = 4560,
    CONTEXT_SP_OFFSET = 432
};
#endif
enum {
    CONTEXT_STACK_OFFSET = 16,
    CONTEXT_PLACES = 176
};

struct task_struct___stack {
    unsigned int flags;
    int pid;
    int tgid;
    unsigned int in_execve : 1;
    struct mm_struct___stack *mm;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct___stack thread;
} KERNEL_TYPE;

enum stack_page_result {
    PAGE_COPIED,
    PAGE_UNREADABLE,
    PAGE_NO_ROOM
};

/* Copies from `address` to `end` or the end of the page. It is global so as to be verified once. */
__noinline int weft_stack_page(__u32 ring_index, __u64 address, __u64 end)
{
    struct ring *ring = ring_at(ring_index);
    /* Stack memory is the first thing to give way: it leaves room for other events. */
    if (!ring || ring->cursor + ring->size / 8 > ring->limit)
        return PAGE_NO_ROOM;
    struct stack_memory_piece *memory = ring_reserve(ring, sizeof *memory);
    if (!memory)
        return PAGE_NO_ROOM;
    __u64 size = STACK_PAGE_SIZE - (address & (STACK_PAGE_SIZE - 1));
    if (size > end - address)
        size = end - address;
    CLAMP(size, STACK_PAGE_SIZE); /* it is no more than that already */
    if (bpf_probe_read_user(memory->bytes, size, (void *)address))
        return PAGE_UNREADABLE;
    memory->address = address;
    ring_add_piece(ring, &memory->piece, PART_STACK, STACK_PIECE_MEMORY,
                   __builtin_offsetof(struct stack_memory_piece, bytes) + size);
    return PAGE_COPIED;
}

/* Below a known top, a page that cannot be read is an untouched part of some large frame. */
static __noinline int stack_copy(__u32 ring_index, __u64 sp, __u64 top)
{
    __u64 end = top ? top : sp + STACK_COPY_BLIND;
    __u64 address = sp - STACK_RED_ZONE;
    __u64 tolerate_until = top ? top : sp;
    OPAQUE(tolerate_until);
    for (__u32 page = 0; page < STACK_COPY_MAX / STACK_PAGE_SIZE + 2 && address < end; page++) {
        int result = weft_stack_page(ring_index, address, end);
        address = (address | (STACK_PAGE_SIZE - 1)) + 1;
        if (result != PAGE_COPIED && (result == PAGE_NO_ROOM || address > tolerate_until))
            break;
    }
    return 0;
}

/* An i386 thread has its control block at the base of its first segment descriptor. */
static __always_inline __u64 stack_control_block(const struct task_struct___stack *task)
{
    __u64 block = THREAD_POINTER(task);
#if defined(__TARGET_ARCH_x86)
    if (!block) {
        bpf_probe_read_kernel(&block, sizeof block, &task->thread.tls_array);
        block = (block >> 16 & 0xffffff) | (block >> 32 & 0xff000000);
    }
#endif
    return block;
}

/*
 * The top of the thread's own stack if `sp` is within reach of it, or else 0, as in a coroutine.
 * The first thread's frames end at its arguments. glibc, musl and bionic keep any other thread's
 * control block just above its frames, and a child forked by such a thread goes on using them.
 */
static __always_inline __u64 stack_top(const struct task_struct___stack *task, __u64 sp)
{
    __u64 top = task->mm->start_stack;
    if (top - sp <= STACK_COPY_MAX)
        return top;
    if (task->pid == task->tgid && !(task->flags & TASK_FORKED_WITHOUT_EXEC))
        return 0;
    top = stack_control_block(task);
    return top - sp <= STACK_COPY_MAX ? top : 0;
}

/* The sp that the outermost handler on an alternate stack interrupted, or 0. Its context is
 * recognised by the description of that stack, which the kernel saves in it. */
static __noinline __u64 stack_interrupted_sp(__u64 base, __u64 size)
{
    __u64 context = (base + size - CONTEXT_LEAST_DEPTH) & -(__u64)CONTEXT_ALIGNMENT;
    for (__u32 place = 0; place < CONTEXT_PLACES; place++, context -= CONTEXT_ALIGNMENT) {
        __u64 saved[3];
        bpf_probe_read_user(saved, sizeof saved, (void *)(context + CONTEXT_STACK_OFFSET));
        __u64 difference = (saved[0] ^ base) | (saved[2] ^ size);
        OPAQUE(difference);
        if (!difference) {
            bpf_probe_read_user(saved, sizeof saved[0], (void *)(context + CONTEXT_SP_OFFSET));
            return saved[0];
        }
    }
    return 0;
}

/* False if the task has a user side and there was no room for its registers. */
static __noinline bool stack_capture_user(struct ring *ring)
{
    struct task_struct *current = bpf_get_current_task_btf();
    const struct task_struct___stack *task = (const void *)current;
    if (!task->mm || task->flags & TASK_KERNEL_THREAD)
        return true;
    struct stack_registers_piece *registers = ring_reserve(ring, sizeof *registers);
    if (!registers || bpf_probe_read_kernel(registers->saved, sizeof registers->saved,
                                            (void *)bpf_task_pt_regs(current)))
        return false;
    __u64 sp = SAVED_STACK_POINTER(registers->saved);
    /* The kernel's workers within a process, such as io_uring's, never run its code. */
    if (!registers->saved[SAVED_IP])
        return true;
    /* Late in an exec the old program is gone, and the new one has not begun. */
    if ((!task->mm->start_code || sp == task->mm->start_stack) &&
        BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return true;
    ring_add_piece(ring, &registers->piece, PART_STACK, STACK_PIECE_REGISTERS, sizeof *registers);

    __u64 base = task->sas_ss_sp, size = task->sas_ss_size;
    if (sp - base < size) {
        stack_copy(ring->index, sp, base + size);
        sp = stack_interrupted_sp(base, size);
        if (!sp)
            return true;
    }
    struct stack_span spans[2] = {{sp, stack_top(task, sp)}};
    if (GO_STACKS_ARE_KNOWN && size == GO_SIGNAL_STACK_SIZE) {
        stack_describe_go(ring, THREAD_POINTER(task), base, registers->saved, spans);
        /* Linux 6.1's verifier overlooks what a callee may store here, and cuts out the second copy
         * as dead code. What a helper writes is unknown to it. */
        bpf_probe_read_kernel(spans, sizeof spans, spans);
    }
    if (spans[1].sp && !spans[1].top)
        spans[1].top = stack_top(task, spans[1].sp);
    stack_copy(ring->index, sp, spans[0].top);
    if (spans[1].top)
        stack_copy(ring->index, spans[1].sp, spans[1].top);
    python_walk(ring->index, THREAD_POINTER(task));
    return true;
}

/* Ends the kernel piece, given what bpf_get_stack or bpf_get_task_stack returned. */
static __always_inline void stack_add_kernel(struct ring *ring, struct stack_kernel_piece *kernel,
                                             long size, enum stack_piece_flags flags)
{
    kernel->piece.detail = flags;
    ring_add_piece(ring, &kernel->piece, PART_STACK, STACK_PIECE_KERNEL,
                   sizeof kernel->piece + (size > 0 ? size : 0));
}

/* Leaves out the innermost kernel frames, as a kprobe must: its first is no return address. */
static __always_inline void stack_capture_skipping(void *ctx, struct ring *ring, const __u8 skipped)
{
    struct stack_kernel_piece *kernel = ring_reserve(ring, sizeof *kernel);
    if (!kernel) {
        struct piece_header *empty = ring_reserve(ring, sizeof *empty);
        if (empty)
            stack_add_kernel(ring, (void *)empty, 0, STACK_USER_MISSING);
        return;
    }
    stack_add_kernel(ring, kernel,
                     bpf_get_stack(ctx, kernel->addresses, sizeof kernel->addresses, skipped), 0);
    if (!stack_capture_user(ring))
        kernel->piece.detail = STACK_USER_MISSING;
}

static __always_inline void stack_capture(void *ctx, struct ring *ring)
{
    stack_capture_skipping(ctx, ring, 0);
}
