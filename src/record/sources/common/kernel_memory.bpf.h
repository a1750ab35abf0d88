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
/* The verifier turns this into a move, and guards the load that follows. */
static void *(*const bpf_rdonly_cast)(const void *address, __u32 type) = (void *)HELPER_FOR_CAST;

#define READ_AT(type, address)                                                                     \
    (*(const type *)bpf_rdonly_cast((const void *)(address), kernel_layout.word_type))
#else
#define READ_AT(type, address)                                                                     \
    ({                                                                                             \
        type value_;                                                                               \
        bpf_probe_read_kernel(&value_, sizeof value_, (const void *)(address));                    \
        value_;                                                                                    \
    })
#endif

#define OFFSET(structure, member) ((__u64)kernel_layout.offsets.structure##_##member)
#define READ_AS(type, structure, address, member)                                                  \
    READ_AT(type, (address) + OFFSET(structure, member))
/* For pointers and 64-bit numbers. */
#define READ(structure, address, member) READ_AS(__u64, structure, address, member)
