/*
 * Sums the time that libc's open takes for each path, and records the calls that fail. The probe
 * has four values, so the function takes them as a struct.
 *
 *     clang -target bpf -O2 -g -I/usr/include/$(gcc -dumpmachine) -c failed_opens.bpf.c
 *     weft trace --bpf failed_opens.bpf.o -- cat /etc/hostname /no/such/file
 */
#include <weft/bpf.h>

#define ACCESS_MODE 3

typedef char path[128];

struct open_call {
    WEFT_VALUES;
    path name;
    int flags;
    int result;
    __u64 duration;
};

WEFT_COUNTS(nanoseconds, path, 4096);

__u64 opened_to_write;

WEFT_PROBE("libc:open%return (char*)$arg1 (int)$arg2 (int)$retval $duration")
int opened(void *context, int missing, const struct open_call *call)
{
    if (missing)
        return 1;
    weft_add(&nanoseconds, call->name, (__s64)call->duration);
    if (call->result >= 0 && call->flags & ACCESS_MODE)
        __sync_fetch_and_add(&opened_to_write, 1);
    return call->result < 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
