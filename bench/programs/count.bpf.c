/* What bpftrace's `@[arg0] = count()` does, for probed.c. */
#include <weft/bpf.h>

WEFT_COUNTS(counts, long, 4096);

WEFT_PROBE("./probed:place $arg1")
int count(void *context, int missing, long first)
{
    weft_add(&counts, &first, 1);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
