/* What the emitted programs, their routines and the recorder agree on. */
#pragma once

#include "kernel/ring_wire.h"

/* The header's `detail` is the site's number. A payload follows the header. */
#define RECORD_PROBE RECORD_BASE_PROBES

/* A cookie has the process to which it is attached, or 0 for all, above the point's number. */
#define COOKIE_OWNER_SHIFT 32

#define VECTOR_REGISTERS 32
#define LINK_REGISTER 30 /* of arm64 */

/* A call that has begun. Its stack pointer tells it from the thread's others. */
struct call_key {
    __u64 stack;
    __u32 tid;
    __u32 site;
};

/*
 * Where a hit gathers its values. A probe may sleep or be preempted meanwhile, so it cannot use a
 * ring or the memory of its CPU: it takes one of a pool of these. A call that has begun is stored
 * as a copy of all from `entry_time` on.
 */
struct workspace {
    __u64 busy;
    __u8 vectors_state; /* enum value_state */
    __u8 unknown;       /* always VALUE_UNKNOWN, for filters to find */
    __u8 padding[6];
    __u64 vectors[VECTOR_REGISTERS][2];
    __u64 entry_time;
    __u64 return_address;
    /* A byte of enum value_state for each slot, and then the slots. */
    __u8 payload[];
};

/* A hit looks at so many from its CPU's first on. Each thread that is preempted in one holds it. */
#define WORKSPACES_PER_CPU 8
#define WORKSPACES_SHARED 128

/* Of the switch for which a probe waits to see its vector registers, in rounds of some 200 ns. */
#define SWITCH_PATIENCE 2000
#define WAKEUP_RING_SIZE 65536 /* the largest page */
