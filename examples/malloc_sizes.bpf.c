/*
 * Counts a program's calls of malloc by size, in the kernel, and records only those of a mebibyte
 * or more as events.
 *
 *     clang -target bpf -O2 -g -I/usr/include/$(gcc -dumpmachine) -c malloc_sizes.bpf.c
 *     weft record --only none -g --bpf malloc_sizes.bpf.o -- python3 -c 'bytearray(1 << 24)'
 *     weft report
 */
#include <weft/bpf.h>

WEFT_COUNTS(sizes, __u64, 16384);

__u64 total_bytes;

WEFT_PROBE("libc:malloc $arg1")
int count_malloc(void *context, int missing, __u64 size)
{
    if (missing)
        return 0;
    weft_add(&sizes, &size, 1);
    __sync_fetch_and_add(&total_bytes, size);
    return size >= 1 << 20;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
