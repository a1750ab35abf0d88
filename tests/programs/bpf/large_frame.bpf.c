/* A function with most of the stack, which counts the calls in which its frame was overwritten. */
#include <weft/bpf.h>

#ifndef PLACE
#define PLACE "./subject:callee n"
#endif
#define WORDS 54

long calls, spoiled;

WEFT_PROBE(PLACE)
int fill(void *context, int missing)
{
    volatile __u64 words[WORDS];
    __u64 mark = bpf_get_current_pid_tgid();
    for (int i = 0; i < WORDS; i++)
        words[i] = mark;
    for (int i = 0; i < WORDS; i++)
        if (words[i] != mark)
            __sync_fetch_and_add(&spoiled, 1);
    __sync_fetch_and_add(&calls, 1);
    return 1;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
