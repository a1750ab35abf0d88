/*
 * Reading the kernel's structures by address. Addresses are plain numbers here, so that global
 * functions can take them. A bad address reads as zero.
 */
#pragma once

#include "kernel/ring_wire.h"
#include "record/sources/common/kernel_fields.h"
#include "record/sources/common/kernel_types.bpf.h"

const volatile struct kernel_layout kernel_layout SEC(".rodata.layout");

#ifdef DIRECT_READS
/* It becomes bpf_rdonly_cast, which the verifier turns into a move and a guard on the next load. */
static void *(*const cast_for_reading)(const void *address, __u32 type) = (void *)HELPER_FOR_CAST;

/* A member of kernel_layout that is put into the instruction itself, which spares two loads. */
#define STAND_IN(member) (LAYOUT_STAND_IN + __builtin_offsetof(struct kernel_layout, member))
#define FROM_LAYOUT(member)                                                                        \
    ({                                                                                             \
        __u64 number_;                                                                             \
        __asm__ volatile("%0 = %1" : "=r"(number_) : "i"(STAND_IN(member)));                       \
        number_;                                                                                   \
    })

#define READ_AT(type, address)                                                                     \
    (*(const type *)cast_for_reading((const void *)(address), FROM_LAYOUT(word_type)))
#define OFFSET(structure, member) FROM_LAYOUT(offsets.structure##_##member)
#else
#define READ_AT(type, address)                                                                     \
    ({                                                                                             \
        type value_;                                                                               \
        bpf_probe_read_kernel(&value_, sizeof value_, (const void *)(address));                    \
        value_;                                                                                    \
    })
#define OFFSET(structure, member) ((__u64)kernel_layout.offsets.structure##_##member)
#endif

#define READ_AS(type, structure, address, member)                                                  \
    READ_AT(type, (address) + OFFSET(structure, member))
/* For pointers and 64-bit numbers. */
#define READ(structure, address, member) READ_AS(__u64, structure, address, member)
