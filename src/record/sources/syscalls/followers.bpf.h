/*
 * Every program on the system call tracepoints slows each call on the machine, traced or not. So
 * another source may put its programs into these maps instead of attaching them. They then run
 * after ours, for traced processes only, and only for the calls that can bear on a socket.
 */
#pragma once

#include "record/sources/syscalls/capture.bpf.h"

static __always_inline bool is_followed(enum side side, __u32 number)
{
    __u64 word = number / 64;
    CLAMP(word, PLAN_UNKNOWN / 64 - 1); /* a follower checks the number again */
    return settings.followed[side][word] >> number % 64 & 1;
}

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
