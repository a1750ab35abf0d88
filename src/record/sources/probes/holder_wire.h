/* What holder.bpf.c tells holder.c. */
#pragma once

#include <linux/types.h>

/* The name of the holder's threads, by which any recording tells them from debuggers. */
#define HOLDER_NAME "weft-holder"

enum hold_reason {
    HOLD_NEW_PROCESS,    /* after a fork, or an exec that gave the process another first thread */
    HOLD_UNTRACED_CHILD, /* it was born outside the target, with its parent's breakpoints */
    HOLD_EXEC,
    HOLD_TRAP,     /* SIGTRAP is about to be delivered */
    HOLD_DEBUGGER, /* the thread to hold is the debugger's, and `pid` is the debugged process */
};

struct hold_request {
    __u64 ts;
    __u64 ip; /* after a fork or an exec: where the thread will enter user space */
    __u32 pid;
    __u32 tid;
    __u32 reason;
    __u32 is_being_mended; /* the holder is its tracer for a moment, to write to its code */
};
