/* What the system call programs and the recorder share: plans one way, records the other. */
#pragma once

#include "record/sources/common/call_pieces.h"

#define VARIANT_BITS 7
#define VARIANTS_MAX (1U << VARIANT_BITS)
#define CONTENTS_MAX (16 * CHUNK_SIZE)
#define STRINGS_MAX 1024U
#define ENVIRONMENT_MAX 4096U
#define DIRECTORY_ENTRIES_MAX 4096U
#define NETLINK_MAX (8 * CHUNK_SIZE) /* the most that the kernel puts in one reply */
#define MESSAGES_MAX 8U
#define CONTROL_MAX 2048U /* room for the most descriptors that a message can pass */
#define CONTROL_PIDFD 4   /* SCM_PIDFD, which is newer than the headers */
#define SOCKET_ADDRESS_MAX 128U

/* x86-64 packs struct epoll_event, so that 32-bit programs have the same layout on both. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define EPOLL_EVENT_SIZE 12U
#else
#define EPOLL_EVENT_SIZE 16U
#endif

/* What a step does with its argument. All from ACTION_COPY on copy the memory that it points to. */
enum action {
    ACTION_NONE,
    ACTION_DESCRIBE,  /* name the descriptor */
    ACTION_DIRECTORY, /* likewise, or the working directory if the path before was relative */
    ACTION_CAPACITY,  /* remember the room that the program offers for an address */
    ACTION_MESSAGE_CAPACITY,
    ACTION_COPY,
    ACTION_COPY_INDIRECT, /* through one more pointer */
    ACTION_CONTENTS,
    ACTION_STRING,
    ACTION_STRINGS,
    ACTION_COUNT_STRINGS,
    ACTION_DESCRIPTORS, /* an array whose elements each begin with a descriptor */
    ACTION_POLLED,      /* struct pollfd, of which only the ready ones are named */
    ACTION_FD_SET,
    ACTION_FILLED, /* as many bytes as the kernel says, in *counted_by, that it wrote */
    ACTION_VECTOR,
    ACTION_MESSAGES,
    ACTION_EPOLL,
    ACTION_COUNT_ENTRIES, /* of a directory; the unit is where each one has its length */
    ACTION_NETLINK,       /* a buffer, if the first argument is a netlink socket */
    ACTION_NETLINK_MESSAGE,
    ACTION_CONTROL, /* of a message; never a step by itself */
};

/* The results for which an exit step runs. */
enum step_condition {
    IF_SUCCEEDED,
    IF_POSITIVE,
    IF_ZERO,
    IF_INTERRUPTED,
    IF_ANY,
};

static inline int is_error(__s64 result)
{
    return (__u64)result >= (__u64)-4095;
}

static inline int condition_holds(enum step_condition condition, __s64 result)
{
    enum {
        INTERRUPTED = -4,
        FIRST_RESTART = -512,
        LAST_RESTART = -516,
    };
    switch (condition) {
    case IF_SUCCEEDED:
        return !is_error(result);
    case IF_POSITIVE:
        return result > 0;
    case IF_ZERO:
        return result == 0;
    case IF_INTERRUPTED:
        return result == INTERRUPTED || (result <= FIRST_RESTART && result >= LAST_RESTART);
    default:
        return 1;
    }
}

/* A step's operands are the arguments, and these. */
enum {
    OPERAND_RESULT = ARGUMENTS_MAX,
    OPERAND_FIXED, /* as a count: always `most` */
    OPERANDS,
};

/* For a second look at an argument, whose pieces must not mix with those of the first. */
#define TAG_EXTRA OPERAND_FIXED

struct step {
    __u8 action;     /* enum action */
    __u8 operand;    /* the pointer or descriptor */
    __u8 counted_by; /* the operand that holds the number of units */
    __u8 is_int;     /* only the low half of that one counts */
    __u8 condition;  /* enum step_condition */
    __u8 may_retry;  /* the call leaves the memory as it is, so it can be copied at exit instead */
    __u8 tag;        /* on its pieces: the operand, or TAG_EXTRA */
    __u8 word_size;  /* of the program's pointers */
    __u16 unit;      /* bytes */
    __u16 most;      /* units */
};

enum plan_flags {
    PLAN_SELECTED = 1 << 0,
    PLAN_ENTRY_STACK = 1 << 1,
    PLAN_NOTED = 1 << 2,      /* the entry may leave a note for the exit */
    PLAN_RENUMBERED = 1 << 3, /* at exit, the registers may not say which call this was */
    PLAN_EXEC = 1 << 4,
    PLAN_EXIT_STACK = 1 << 5,
    PLAN_FORKS = 1 << 6,
    PLAN_REGISTERS = 1 << 7,      /* epoll_ctl, which is followed whenever epoll_wait is recorded */
    PLAN_WRITES = 1 << 8,         /* some argument points to memory that the call writes */
    PLAN_ONLY_DESCRIBES = 1 << 9, /* the entry's one step names the first argument */
};

enum side {
    SIDE_ENTRY,
    SIDE_EXIT,
    SIDES,
};

/*
 * How to record a call. A variant replaces it where (argument `selector` & mask) == value. A call's
 * variants are in order of their values.
 */
struct plan {
    __u16 flags;
    __u8 words[SIDES]; /* how many of call_record's to keep */
    __u8 step_count[SIDES];
    __u8 selector;
    __u8 variant_count;
    __u32 first_variant;
    __u32 mask;
    __u32 value;
    struct step steps[SIDES][ARGUMENTS_MAX];
};

/* A 32-bit call's slot is its number, or one of these plus the number that it has among its kind.
 */
enum {
    SLOT_SOCKETCALL = 512,
    SLOT_ARM_PRIVATE = SLOT_SOCKETCALL,
    SLOT_IPC = SLOT_SOCKETCALL + 21,
    NARROW_SLOTS = SLOT_IPC + 25,
};

/* A call's plan is at its number. */
enum {
    PLAN_UNKNOWN = 512,
    PLAN_COMPAT, /* an i386 or arm call, until its slot is known, or if it has none */
    PLAN_X32,
    PLAN_FIRST_NARROW,
    PLAN_FIRST_VARIANT = PLAN_FIRST_NARROW + NARROW_SLOTS,
    PLANS = 1920,
};

struct syscall_constants {
    __u32 data_bytes;
    __u32 entry_stack; /* on some plan */
    __u32 exit_stack;
    __u32 signal_stack;
    __u64 followed[SIDES][PLAN_UNKNOWN / 64]; /* a bit for each call: see followers.bpf.h */
};

enum {
    RECORD_ENTRY = RECORD_BASE_SYSCALLS,
    RECORD_EXIT,
    RECORD_SIGNAL,
};

/*
 * An entry's words are the arguments and then the call's number. An exit's are the result and then
 * the same. The header's detail is the index of the plan, with the flags below.
 */
struct call_record {
    struct record_header header;
    __u64 words[ARGUMENTS_MAX + 2];
};

#define CALL_PLAN 0xffffU
#define CALL_DENIED 0x10000U    /* by seccomp, so nothing was written back */
#define CALL_NO_RESULT 0x20000U /* and turned into a signal */

struct signal_record {
    struct record_header header; /* its detail is the signal */
    __u8 info[32];               /* the start of the siginfo_t, unless the record ends before it */
};

enum memory_flags {
    MEMORY_OPERAND = 7,
    MEMORY_CUT = 1 << 3,
    MEMORY_FAULT = 1 << 4, /* the piece holds only a tag for late_key */
    MEMORY_UNKNOWN = 1 << 5,
    MEMORY_COUNT_SHIFT = 8,
};

/* Finds the memory_piece that was unreadable at an entry and was copied at its exit. */
struct late_key {
    __u64 entered_at;
    __u64 tag;
    __u32 pid;
    __u32 operand;
};
