/*
 * Every program on the system call tracepoints slows each call on the machine, traced or not. So
 * another source may put its programs into these maps instead of attaching them. They then run
 * after ours, and for traced processes only.
 */
#pragma once

#include "record/sources/common/kernel_types.bpf.h"

/* Before Linux 6.0, arm64 has no tail calls in a program with functions. */
#if defined(DIRECT_READS) || defined(__TARGET_ARCH_x86)
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} weft_after_entry SEC(".maps"), weft_after_exit SEC(".maps");

#define RUN_FOLLOWER(context, map) bpf_tail_call(context, &(map), 0)
#else
#define RUN_FOLLOWER(context, map)
#endif
