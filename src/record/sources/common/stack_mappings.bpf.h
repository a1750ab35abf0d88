/*
 * Reports where a traced process has code, after each system call that may have changed that. A
 * second program on sys_exit would cost every call more than this check does, so whichever program
 * is there anyway calls mappings_after_syscall.
 *
 * A record says what the kernel has in the range, not what the call asked for. So it is right even
 * where the calls of two threads end in another order than they took effect.
 */
#pragma once

#include "kernel/stack_wire.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack_areas.bpf.h"
#include "record/sources/common/stack_files.bpf.h"
#include "record/sources/common/target.bpf.h"

/* The piece of each file not seen before, for a thread that opens it before it can go away. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 * 1024);
} weft_new_files SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(struct file_identity));
    __uint(value_size, sizeof(__u32));
} weft_seen_files SEC(".maps");

/* When one of these records was last lost. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u64));
} weft_code_loss SEC(".maps");

enum {
    MAPPING_EXECUTABLE = 4 /* both PROT_EXEC and VM_EXEC */,
    MAPPING_FIXED = 0x10,
    REMAPPING_FIXED = 2,
};
enum {
    MAPPING_STEPS_MAX = 96,
    MAPPING_FAILED = 0
};

#define MAPPING_FIRST_ERROR ((__u64)-4095)

/* The 32-bit numbers are the same on both architectures. */
#if defined(__TARGET_ARCH_x86)
enum {
    CALL_MMAP = 9,
    CALL_MPROTECT = 10,
    CALL_MUNMAP = 11,
    CALL_MREMAP = 25,
    CALL_PKEY = 329
};
#else
enum {
    CALL_MUNMAP = 215,
    CALL_MREMAP = 216,
    CALL_MMAP = 222,
    CALL_MPROTECT = 226,
    CALL_PKEY = 288
};
#endif
enum {
    CALL32_MUNMAP = 91,
    CALL32_MPROTECT = 125,
    CALL32_MREMAP = 163,
    CALL32_MMAP = 192
};

static __always_inline __u32 mapping_describe_file(const struct file___code *file,
                                                   struct code_piece *code)
{
    code_file_identify(file, &code->identity);
    code_file_name(file, code);
    __u32 tid = code->tid = task_tid(current_task());
    __u64 size = __builtin_offsetof(struct code_piece, names) + code->names_size;
    OPAQUE(size);
    struct file_identity identity = code->identity;
    if (size <= sizeof *code && !bpf_map_lookup_elem(&weft_seen_files, &identity) &&
        !bpf_ringbuf_output(&weft_new_files, code, size, BPF_RB_FORCE_WAKEUP))
        bpf_map_update_elem(&weft_seen_files, &identity, &tid, BPF_ANY);
    return size;
}

/* Adds a piece if there is code at the address. Returns the last address that is then dealt with,
 * or MAPPING_FAILED. */
__noinline __u64 weft_mapping_step(__u32 ring_index, __u64 address)
{
    struct ring *ring = ring_at(ring_index);
    struct code_piece *code = ring ? ring_reserve(ring, sizeof *code) : NULL;
    if (!code)
        return MAPPING_FAILED;
    const struct mm_struct___areas *mm = (const void *)current_task()->mm;
    OPAQUE(mm);
    struct area_search *search = (void *)code->names;
    if (!area_find(mm, address, search))
        return MAPPING_FAILED;
    const struct vm_area_struct___areas *area = search->area;
    __u64 last = search->last;
    if (!area || !(BPF_CORE_READ(area, vm_flags) & MAPPING_EXECUTABLE))
        return last;

    code->start = BPF_CORE_READ(area, vm_start);
    code->end = last + 1;
    const struct file___code *file = BPF_CORE_READ(area, vm_file);
    if (file) {
        code->page_offset = BPF_CORE_READ(area, vm_pgoff);
        ring_add_piece(ring, &code->piece, PART_PIECE, CODE_FILE,
                       mapping_describe_file(file, code));
    } else {
        bool is_vdso = code->start == (__u64)BPF_CORE_READ(mm, context.vdso);
        ring_add_piece(ring, &code->piece, PART_PIECE, is_vdso ? CODE_VDSO : CODE_ANONYMOUS,
                       __builtin_offsetof(struct code_piece, page_offset));
    }
    return last;
}

static __always_inline int mappings_note_loss(void)
{
    __u32 first = 0;
    __u64 *latest = bpf_map_lookup_elem(&weft_code_loss, &first);
    if (latest)
        *latest = bpf_ktime_get_ns();
    return 0;
}

__noinline int weft_mappings_report(__u64 start, __u64 end, __u32 flags)
{
    if (end <= start)
        return 0;
    struct ring *ring = ring_begin(RING_VITAL, 0);
    if (!ring)
        return mappings_note_loss();
    struct code_range_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        mappings_note_loss();
        return ring_abandon(ring, 0);
    }
    const struct task_struct *task = current_task();
    record->start = start;
    record->end = end;
    record->header.piece.detail = flags | RANGE_UNSURE;
    ring_add_head(ring, &record->header, RECORD_CODE_RANGE, sizeof *record, task_pid(task),
                  task_tid(task));
    for (__u32 step = 0; step < MAPPING_STEPS_MAX; step++) {
        __u64 last = weft_mapping_step(ring->index, start);
        /* Another thread was changing the tree, most likely, and has finished by now. */
        if (last == MAPPING_FAILED)
            continue;
        if (last >= end - 1) {
            record->header.piece.detail = flags;
            break;
        }
        start = last + 1;
    }
    return ring_commit(ring);
}

struct mapping_call {
    __u64 number, address, size, third, fourth, fifth;
};

/* The number is the native one, or -1. Arguments are still in their registers after the call. */
static __always_inline struct mapping_call mapping_call_of(__u64 number)
{
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(current_task());
    __u64 mode = 0;
    bpf_probe_read_kernel(&mode, sizeof mode, (const __u64 *)regs + SAVED_MODE);
#if defined(__TARGET_ARCH_x86)
    if (SAVED_MODE_IS_NATIVE(mode))
        return (struct mapping_call){number, regs->di, regs->si, regs->dx, regs->r10, regs->r8};
    struct mapping_call call = {0,        (__u32)regs->bx, (__u32)regs->cx, (__u32)regs->dx,
                                regs->si, (__u32)regs->di};
#else
    struct mapping_call call = {number,        regs->orig_x0, regs->regs[1],
                                regs->regs[2], regs->regs[3], regs->regs[4]};
    if (SAVED_MODE_IS_NATIVE(mode))
        return call;
#endif
    call.number = number == CALL32_MMAP       ? CALL_MMAP
                  : number == CALL32_MPROTECT ? CALL_MPROTECT
                  : number == CALL32_MUNMAP   ? CALL_MUNMAP
                  : number == CALL32_MREMAP   ? CALL_MREMAP
                                              : -1;
    return call;
}

/* Code that only loses its permission is not reported: it is still there, and cannot be run. */
__noinline int weft_mappings_check(__u64 number, __u64 result)
{
    if (result >= MAPPING_FIRST_ERROR)
        return 0;
    struct mapping_call call = mapping_call_of(number);
#if !defined(__TARGET_ARCH_x86)
    /* arm64 extends the sign of a 32-bit result, even of an address. */
    if ((__s64)result < 0)
        result = (__u32)result;
#endif
    switch (call.number) {
    case CALL_MMAP:
        if (call.third & MAPPING_EXECUTABLE || call.fourth & MAPPING_FIXED)
            weft_mappings_report(result, result + call.size, 0);
        break;
    case CALL_MPROTECT:
    case CALL_PKEY:
        if (call.third & MAPPING_EXECUTABLE)
            weft_mappings_report(call.address, call.address + call.size, 0);
        break;
    case CALL_MREMAP:
        weft_mappings_report(result, result + call.third, 0);
        /* fall through */
    case CALL_MUNMAP:
        weft_mappings_report(call.address, call.address + call.size, 0);
        break;
    }
    return 0;
}

static __always_inline bool mappings_may_change(__u32 number)
{
    switch (number) {
    case CALL_MMAP:
    case CALL_MPROTECT:
    case CALL_MUNMAP:
    case CALL_MREMAP:
    case CALL_PKEY:
    case CALL32_MMAP:
    case CALL32_MPROTECT:
    case CALL32_MUNMAP:
    case CALL32_MREMAP:
        return true;
    default:
        return false;
    }
}

/* For every call of a traced task, with its raw number, while no record is being written. */
static __always_inline void mappings_after_syscall(long number, long result)
{
    if (RARELY(mappings_may_change(number)))
        weft_mappings_check((__u32)number, result);
}
