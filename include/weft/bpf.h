/*
 * For BPF functions that `weft record --bpf` and `weft trace --bpf` call at their probes:
 *
 *     #include <weft/bpf.h>
 *
 *     WEFT_COUNTS(sizes, long, 4096);
 *
 *     WEFT_PROBE("libc:malloc $arg1")
 *     int count(void *context, int missing, long size)
 *     {
 *         weft_add(&sizes, &size, 1);
 *         return 0; // anything else records the hit as an event
 *     }
 *
 * Compile it with `clang -target bpf -O2 -g -c`. This header needs libbpf's. To use the kernel's
 * types, include a vmlinux.h before it. The manual's page bpf.md has the rest.
 */
#ifndef WEFT_BPF_H
#define WEFT_BPF_H

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#endif

#include <bpf/bpf_helpers.h>

/* Goes before a function. The spec is that of --probe. */
#define WEFT_PROBE(spec) SEC("probe/" spec)

/* Whether the value of this number, counted from 0, is null. It is then all zeros. */
#define WEFT_IS_MISSING(missing, number) (((unsigned)(missing) >> (number)) & 1)

/* A `const char *` parameter points at so many bytes: the string, and zeros after it. */
#define WEFT_STRING_SIZE 256

/*
 * Begins a struct that has a member for each of the probe's values, in their order. The function's
 * third parameter, and last, points at it.
 */
#define WEFT_VALUES char weft_values[0]

/* Defines a table of sums for weft_add, with room for so many keys. */
#define WEFT_COUNTS(name, key_type, keys)                                                          \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(max_entries, keys);                                                                 \
        __type(key, key_type);                                                                     \
        __type(value, __s64);                                                                      \
    } name SEC(".maps")

/* Weft reports what is counted here as lost events. */
__u64 weft_lost_updates __attribute__((weak));

/* Adds to a key's sum, safely beside other threads. If the table has no room, that is counted. */
static __always_inline void weft_add(void *table, const void *key, __s64 amount)
{
    __s64 *sum = bpf_map_lookup_elem(table, key);
    if (!sum) {
        if (!bpf_map_update_elem(table, key, &amount, BPF_NOEXIST))
            return;
        sum = bpf_map_lookup_elem(table, key);
    }
    if (sum)
        __sync_fetch_and_add(sum, amount);
    else
        __sync_fetch_and_add(&weft_lost_updates, 1);
}

#endif
