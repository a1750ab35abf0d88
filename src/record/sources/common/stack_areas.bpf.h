/*
 * Finds a process's memory areas. bpf_find_vma is newer than the oldest kernel supported, gives up
 * while another thread maps something, and cannot step over a gap. So this reads the kernel's tree
 * without a lock, and checks what it finds.
 */
#pragma once

#include "record/sources/common/kernel_types.bpf.h"

struct rb_node___areas {
    struct rb_node___areas *rb_right, *rb_left;
} KERNEL_TYPE;

struct vm_area_struct___areas {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    void *vm_mm;
    void *vm_file;
    struct rb_node___areas vm_rb;
} KERNEL_TYPE;

struct mm_struct___areas {
    struct {
        struct rb_node___areas *rb_node;
    } mm_rb; /* before Linux 6.1 */
    struct {
        void *ma_root;
    } mm_mt;
    struct {
        void *vdso;
    } context;
} KERNEL_TYPE;

/* A maple node is its parent, N pivots and N + 1 slots. A pointer to one carries its type. */
enum {
    MAPLE_LEAF = 1,
    MAPLE_RANGE = 2,
    MAPLE_RANGE_WITH_GAPS = 3
};
enum {
    MAPLE_PIVOTS = 15,
    MAPLE_PIVOTS_WITH_GAPS = 9,
    MAPLE_DEPTH_MAX = 8
};
enum {
    RED_BLACK_DEPTH_MAX = 40
};

/* The area at an address, or the gap there. */
struct area_search {
    const struct vm_area_struct___areas *area; /* NULL in a gap */
    __u64 last;                                /* the last address of either */
    __u64 pivots[MAPLE_PIVOTS];
};

static __always_inline bool area_in_maple_tree(const struct mm_struct___areas *mm, __u64 address,
                                               struct area_search *search)
{
    __u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
    for (__u32 depth = 0; depth < MAPLE_DEPTH_MAX; depth++) {
        const __u64 *pivots = (const __u64 *)(entry & ~0xffULL) + 1;
        __u32 type = entry >> 3 & 0xf;
        if (type < MAPLE_LEAF || type > MAPLE_RANGE_WITH_GAPS ||
            bpf_probe_read_kernel(search->pivots, sizeof search->pivots, pivots))
            return false;
        __u32 count = type == MAPLE_RANGE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS;
        __u32 slot = 0;
        for (; slot < count; slot++) {
            __u64 pivot = search->pivots[slot];
            if (pivot >= address) {
                search->last = pivot;
                break;
            }
            if (!pivot && slot)
                break;
        }
        bpf_probe_read_kernel(&entry, sizeof entry, pivots + count + slot);
        if (type == MAPLE_LEAF) {
            search->area = (const void *)entry;
            return true;
        }
    }
    return false;
}

static __always_inline bool area_in_red_black_tree(const struct mm_struct___areas *mm,
                                                   __u64 address, struct area_search *search)
{
    const struct rb_node___areas *node = BPF_CORE_READ(mm, mm_rb.rb_node);
    for (__u32 depth = 0; depth < RED_BLACK_DEPTH_MAX; depth++) {
        if (!node)
            return true;
        const struct vm_area_struct___areas *area = NULL;
        area = (const void *)node - bpf_core_field_offset(area->vm_rb);
        __u64 start = BPF_CORE_READ(area, vm_start);
        if (address < start) {
            search->last = start - 1;
            node = BPF_CORE_READ(node, rb_left);
        } else if (address >= BPF_CORE_READ(area, vm_end)) {
            node = BPF_CORE_READ(node, rb_right);
        } else {
            search->area = area;
            return true;
        }
    }
    return false;
}

/* False if the tree was being changed, or is of a kind not known here. */
static __always_inline bool area_find(const struct mm_struct___areas *mm, __u64 address,
                                      struct area_search *search)
{
    search->area = NULL;
    search->last = ~0ULL;
    if (!(bpf_core_field_exists(mm->mm_rb) ? area_in_red_black_tree(mm, address, search)
                                           : area_in_maple_tree(mm, address, search)))
        return false;
    const struct vm_area_struct___areas *area = search->area;
    if (!area)
        return true;
    search->last = BPF_CORE_READ(area, vm_end) - 1;
    return BPF_CORE_READ(area, vm_mm) == mm && BPF_CORE_READ(area, vm_start) <= address &&
           address <= search->last;
}
