/* The least that any tracer of system calls must pay: two hooks that only read the clock. */
#include "record/sources/common/kernel_types.bpf.h"

SEC("tp_btf/sys_enter")
int floor_enter(void *context)
{
    bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sys_exit")
int floor_exit(void *context)
{
    bpf_ktime_get_ns();
    return 0;
}
