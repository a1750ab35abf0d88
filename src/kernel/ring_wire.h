/* What kernel programs and the recorder share: the per-CPU rings and the table of targets. */
#pragma once

#include <linux/types.h>

/*
 * A ring is a power-of-two run of blocks in one memory-mapped array. No record crosses a block,
 * which is what lets the verifier prove each write in bounds.
 */
#define RING_BLOCK_SIZE 65536U

/*
 * A ring has one writer at a time. A program that interrupts or preempts the writer takes the
 * CPU's next lane: a smaller ring of its own. So times rise within a ring, and a stalled writer
 * holds back no record but its own.
 */
#define RING_LANES 4U
#define RING_BUSY 1ULL

struct ring {
    /* Bytes published, with RING_BUSY while there is a writer. */
    __u64 state;
    /* The writer's own. */
    __u64 cursor;
    __u64 limit;
    __u64 now;
    /* Totals: failed writes, and the events in them. */
    __u64 gaps;
    __u64 lost;
    /* `gaps` as of the last RECORD_GAP, and the time of the first failure since. */
    __u64 gaps_marked;
    __u64 gap_start;
    /* Fixed. */
    __u32 index;
    __u32 first_block;
    __u64 size;
    __u64 padding[6];
    /* Bytes consumed. The recorder writes it, so it has a cache line of its own. */
    __u64 tail;
    __u64 tail_padding[7];
};

/* Each source numbers its records from its base, and has 16 numbers. */
enum record_kind {
    RECORD_SKIP = 0, /* the rest of the block is unused */
    RECORD_GAP = 1,
    RECORD_BASE_PROCESS = 16,
    RECORD_BASE_SCHED = 32,
    RECORD_BASE_SYSCALLS = 48,
    RECORD_BASE_MAPPINGS = 64,
    RECORD_BASE_SAMPLES = 80,
    RECORD_BASE_WAITS = 96,
    RECORD_BASE_COUNTERS = 112,
    RECORD_BASE_TRACEPOINTS = 128,
    RECORD_BASE_PROBES = 144,
    RECORD_BASE_APP = 160,
    RECORD_BASE_REQUESTS = 176,
    RECORD_KINDS = 256,
};

enum record_part {
    PART_HEAD = 0,
    PART_PIECE = 1, /* more of the record before it; `kind` is the source's to choose */
    PART_STACK = 2, /* likewise, and for the stack service */
};

/* A record is a head and any number of pieces, published together. */
struct piece_header {
    __u16 size; /* with this header, and exact: the next part starts at the next multiple of 8 */
    __u8 kind;
    __u8 part;    /* enum record_part */
    __u32 detail; /* the source's own */
};

struct record_header {
    struct piece_header piece;
    __u32 pid;
    __u32 tid;
    __u64 ts;
};

struct gap_record {
    struct record_header header; /* its time is that of the first failed write */
    __u64 until;
    __u64 gaps;
    __u64 lost;
};

/* One byte for each possible process id. Every fork rewrites the child's, so none is stale. */
#define TARGET_PAGE_SIZE 4096U
#define TARGET_PAGES 1024U

enum target_state {
    TARGET_IGNORED = 0,
    TARGET_ARMED = 1, /* a launched command, traced from its exec on */
    TARGET_TRACED = 2,
};

/* No kernel has this helper. The recorder turns a call of it into one of bpf_rdonly_cast. */
#define HELPER_FOR_CAST 0x77656674

/* Constant once loaded, so that the verifier removes the branches that do not apply. */
struct kernel_constants {
    __u64 pid_namespace; /* the recorder's, as a kernel address; 0 in the initial namespace */
    __u32 pid_level;
    __u32 recorder_pid;
    __u64 cgroup_id; /* 0 unless the target is a cgroup */
    __u32 whole_system;
    __u32 padding;
};
