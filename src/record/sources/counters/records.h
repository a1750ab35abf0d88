/* What counters.bpf.c and hooks.c share. */
#pragma once

#include "kernel/ring_wire.h"

enum {
    RECORD_IDLE_ENTRY = RECORD_BASE_COUNTERS, /* a bare header, with the state as its detail */
    RECORD_IDLE_EXIT,                         /* likewise, or IDLE_STATE_UNKNOWN */
    RECORD_FAULTS,
};

#define IDLE_STATE_UNKNOWN 0xffffffffU

struct faults_record {
    struct record_header header;
    __u64 minor;
    __u64 major;
};

/* One for each CPU, and a cache line each. */
struct cpu_tally {
    __u64 switches;
    __u64 idle_state; /* plus one, so that 0 is unknown */
    __u64 padding[6];
};
