/* The pieces of a stack in a ring, in the order in which they are written. */
#pragma once

#include "kernel/ring_wire.h"

enum stack_piece_kind {
    STACK_PIECE_KERNEL = 0,    /* always there; `detail` holds enum stack_piece_flags */
    STACK_PIECE_REGISTERS = 1, /* absent for a task that has no user side just then */
    STACK_PIECE_MEMORY = 2,    /* one for each page that could be read */
    STACK_PIECE_RUNTIME = 3,   /* an item of runtimes/cpython/items.h follows the header */
    STACK_PIECE_GO = 4,        /* only for a thread of a Go program */
};

enum stack_piece_flags {
    STACK_USER_MISSING = 1, /* the task has a user side, and it could not be taken */
    STACK_LEAF_GIVEN = 2, /* the first address is a probed function's, which the rest may repeat */
};

/* The `detail` of a sample's head. */
enum sample_origin {
    SAMPLE_AT_TICK = 0,
    SAMPLE_AFTER_TICK = 1, /* its kernel stack begins with the frames of the timer's interrupt */
};

#define STACK_KERNEL_DEPTH 127
#define STACK_PAGE_SIZE 4096U

/* The most memory copied from a stack whose top is known, and from one whose top is not. */
#define STACK_COPY_MAX (512U * 1024)
#define STACK_COPY_BLIND (64U * 1024)

/* Where the registers lie in the start of the kernel's pt_regs, which ptrace has made an ABI. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
enum {
    SAVED_FP = 4,
    SAVED_IP = 16,
    SAVED_MODE = 17,
    SAVED_SP = 19,
    SAVED_COUNT = 20
};
#define SAVED_MODE_IS_NATIVE(code_segment) (((code_segment)&0xff) == 0x33)
#define SAVED_MODE_32_BITS 0x23
#define SAVED_STACK_POINTER(saved) ((saved)[SAVED_SP])
/* A function may keep values here, below sp; so do those whose epilogue has just popped them. */
#define STACK_RED_ZONE 128U
#else
enum {
    SAVED_FP = 29,
    SAVED_SP = 31,
    SAVED_IP = 32,
    SAVED_MODE = 33,
    SAVED_COUNT = 34
};
#define SAVED_MODE_IS_NATIVE(pstate) (!((pstate)&0x10))
/* No program runs in this mode. It stands for either Arm or Thumb, which perf does not tell. */
#define SAVED_MODE_32_BITS 0x1f
/* A 32-bit program's is r13. */
#define SAVED_STACK_POINTER(saved)                                                                 \
    (SAVED_MODE_IS_NATIVE((saved)[SAVED_MODE]) ? (saved)[SAVED_SP] : (__u32)(saved)[13])
#define STACK_RED_ZONE 0U
#endif

struct stack_kernel_piece {
    struct piece_header piece;
    __u64 addresses[STACK_KERNEL_DEPTH]; /* as many as the size says, leaf first */
};

struct stack_registers_piece {
    struct piece_header piece;
    __u64 saved[SAVED_COUNT];
};

/* As in struct go_thread. */
struct stack_go_piece {
    struct piece_header piece;
    __u64 goroutine;
    __u64 stack[2];
    __u64 saved[2];
    __u64 system_sp;
};

struct stack_memory_piece {
    struct piece_header piece;
    __u64 address;
    __u8 bytes[STACK_PAGE_SIZE]; /* as many as the size says */
};
