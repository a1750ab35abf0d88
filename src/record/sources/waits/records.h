/* The record of a wait, and the account of one that is still open. */
#pragma once

#include "kernel/stack_wire.h"

enum {
    RECORD_WAIT = RECORD_BASE_WAITS
};

/* Values of `since` that are no time. */
enum {
    WAIT_NONE = 0,
    WAIT_BEFORE_TRACING = 1
};

struct wait {
    __u64 since;
    __u32 state;     /* enum task_state */
    __u32 waker_tid; /* or 0 */
    char waker_comm[16];
};

/* Its stack follows. */
struct wait_record {
    struct record_header header;
    struct wait wait;
    __u64 futex; /* the address that it waited on, or 0 */
};

/* What the iterator writes for each traced thread that was waiting at the end. */
struct thread_report {
    struct wait_record record;
    __u64 stack_top;        /* or 0 */
    __u32 is_still_waiting; /* if not, its stack is no longer that of the wait */
    __u32 kernel_size;
    __u64 saved[SAVED_COUNT]; /* with no ip if the thread has no user side */
    __u64 kernel[STACK_KERNEL_DEPTH];
};
