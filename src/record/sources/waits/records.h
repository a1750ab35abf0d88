/* The record of a wait, and the account of one that is still open. */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>

#include "kernel/stack_wire.h"

enum {
    RECORD_WAIT = RECORD_BASE_WAITS,
    RECORD_FILE_LOCK_WAIT, /* a wait_record at the start of such a wait, with no pieces */
    RECORD_STINT,
};

/* Values of `since` that are no time. */
enum {
    WAIT_NONE = 0,
    WAIT_BEFORE_TRACING = 1
};

enum lock_kind {
    LOCK_NONE,
    LOCK_FUTEX, /* which may yet prove to be no lock */
    LOCK_FLOCK,
    LOCK_RECORD, /* of fcntl, whether a process or an open file holds it */
    LOCK_GIL,    /* Python's global interpreter lock */
};

/* What was seen, at one moment, of the lock that a thread waits for. */
struct lock_sight {
    __u32 kind;
    /* Of a file lock. */
    __u32 fd;
    __u32 locker; /* the process that took it, or 0; of the GIL, its holder's own id */
    /* Of a futex: the call's arguments, and the memory before and from its address. */
    __u32 operation;
    __u64 address;
    __u32 expected;
    __u32 before[3];
    __u32 words[10];
};

static inline bool futex_inherits_priority(__u32 operation)
{
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2;
}

static inline bool futex_may_be_lock(__u32 operation, __u32 expected)
{
    __u32 command = operation & FUTEX_CMD_MASK;
    return futex_inherits_priority(operation) ||
           (expected && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET));
}

static inline bool is_file_lock(const struct lock_sight *sight)
{
    return sight->kind == LOCK_FLOCK || sight->kind == LOCK_RECORD;
}

struct wait {
    __u64 since;
    __u32 state;     /* enum task_state */
    __u32 waker_tid; /* or 0 */
    char waker_comm[16];
    struct lock_sight lock;
};

/* The path of a locked file follows, as a struct code_piece; and the stack. */
struct wait_record {
    struct record_header header;
    struct wait wait;
    __u64 futex; /* the address that it waited on, or 0 */
};

/* What the iterator writes for a traced thread that is waiting. */
struct thread_report {
    struct wait_record record;
    __u64 stack_top; /* or 0 */
    __u64 thread_pointer;
    __u32 is_still_waiting; /* if not, its stack is no longer that of the wait */
    __u32 kernel_size;
    __u64 saved[SAVED_COUNT]; /* with no ip if the thread has no user side */
    __u64 kernel[STACK_KERNEL_DEPTH];
};

/* See enum stint_field. A time is 0 if it has not come, or came before the thread was traced. */
struct stint_facts {
    __u64 start, left, woken;
    __u64 awake_since;
    __u64 held;
    __u32 preempted;
    __u32 waker_pid, waker_tid, holder_tid;
    __u8 state; /* enum task_state */
    bool is_by_packet, is_for_io;
    char waker_comm[16] __attribute__((aligned(8)));
    char holder_comm[16];
};

#define STINT_ARGUMENTS 6U
#define STINT_CALLS 512U

struct stint_record {
    struct record_header header;
    struct stint_facts facts;
    char comm[16];
    __u64 end;
    __s32 call; /* -1 if it is in none, and then the rest is not set */
    bool is_signalled;
    __s64 timeout;
    __u64 arguments[STINT_ARGUMENTS];
};

enum timeout_unit {
    TIMEOUT_NONE,
    TIMEOUT_IN_MILLISECONDS,
    TIMEOUT_IN_TIMESPEC,
    TIMEOUT_IN_TIMEVAL,
    TIMEOUT_UNREAD, /* all that matters is whether there is one */
};

/* Where a call has its timeout. */
struct timeout_shape {
    __u8 unit; /* enum timeout_unit */
    __u8 argument;
};

struct stint_constants {
    bool is_on;
    struct timeout_shape timeouts[STINT_CALLS];
};
