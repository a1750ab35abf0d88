/* The records of sched.bpf.c. They carry names because either thread may be an untraced one. */
#pragma once

#include "kernel/ring_wire.h"

/* Their order is that of the event types in sched.c. */
enum sched_event {
    SCHED_SWITCH,
    SCHED_WAKING,
    SCHED_WAKEUP_NEW,
    SCHED_MIGRATE,
    SCHED_EVENTS,
};

/* From perf events, which tell of one thread alone: a header, with the state in its `detail`. */
enum {
    RECORD_SWITCH_OUT = RECORD_BASE_SCHED + SCHED_EVENTS,
    RECORD_SWITCH_IN,
};

enum {
    RECORD_THROTTLED = RECORD_SWITCH_IN + 1
};

/* If `detail` is set, its pieces are the names of the cgroup and of its parents, in that order. */
struct throttled_record {
    struct record_header header;
    __u64 duration;
};

#define GROUP_DEPTH_MAX 12

struct group_name_piece {
    struct piece_header piece;
    char name[256];
};

/* The header and `comm` are of the thread on the CPU, and the rest of the thread acted on. */
struct sched_record {
    /* `detail` is the state that a switch leaves its thread in, or a waking's enum cpu_context. */
    struct record_header header;
    char comm[16];
    char other_comm[16];
    __u32 other_tid;
    __s16 prio;
    __s16 other_prio;
    __u32 other_cpu;
    __u32 destination_cpu;
};
