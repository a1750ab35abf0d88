/* What tracepoints.bpf.c shares with the recorder. */
#pragma once

#include "kernel/ring_wire.h"

#define RECORD_TRACEPOINT RECORD_BASE_TRACEPOINTS

/* The kernel's PERF_MAX_TRACE_SIZE: it makes no larger record for a program. */
#define RAW_SIZE_MAX 8192U
/* In place of the common fields, a program gets a pointer to the registers. */
#define RAW_COMMON_SIZE 8U

/* What a program returns. Anything else would take the event from every user of perf. */
#define PASS_ON 1

#define PLAN_DYNAMIC_MAX 24U

/* How to record one tracepoint. Its index is the cookie of its link. */
struct tracepoint_plan {
    __u16 fixed_size;
    __u8 dynamic_count;
    __u8 has_witness;
    __u8 spares_recorder; /* from a recording of the whole system */
    __u8 padding[3];
    struct {
        __u16 offset; /* of the word that gives the data's length and place */
        __u16 base;   /* from where that place counts */
    } dynamic[PLAN_DYNAMIC_MAX];
};

struct tracepoint_record {
    struct record_header header; /* `detail` is the plan's index */
    char comm[16];
    __u8 fields[]; /* the kernel's record from RAW_COMMON_SIZE on */
};

/* A CPU's count of the wanted hits that the programs saw, and of those that the witnesses did. */
struct hit_tally {
    __u64 seen;
    __u64 witnessed;
    __u64 padding[6];
};

#define WORKBENCH_STRINGS 8U
#define WORKBENCH_STRING_SIZE 256U

/* Where a filter finds the fields. */
struct filter_workbench {
    __u8 raw[RAW_SIZE_MAX];
    char strings[WORKBENCH_STRINGS][WORKBENCH_STRING_SIZE];
};
