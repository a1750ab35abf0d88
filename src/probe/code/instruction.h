/* As much of an instruction as it takes to find the ways out of a function. */
#pragma once

#include <stdbool.h>

#include "probe/operation.h"

enum instruction_flow {
    FLOW_ONWARD, /* calls too */
    FLOW_RETURN,
    FLOW_JUMP, /* to `target` */
    FLOW_INDIRECT_JUMP,
};

struct instruction {
    unsigned size;
    enum instruction_flow flow;
    bool is_conditional;
    bool refuses_probe;     /* the kernel cannot step over it, or would do so wrongly */
    bool is_call_sized_nop; /* which some kernels turn into a call */
    uint64_t target;
    uint64_t slot; /* the fixed address through which an indirect jump goes, or 0 */
    /* Of an indirect jump: pushes its target. None if it has a `slot`. */
    struct operation operations[10];
    unsigned operation_count;
};

/* False for bytes that are no instruction, or one that is not known here. */
bool decode_x86_64(const uint8_t *bytes, size_t size, uint64_t address,
                   struct instruction *instruction);
bool decode_arm64(const uint8_t *bytes, size_t size, uint64_t address,
                  struct instruction *instruction);

/* The instruction that the kernel puts at a uprobe, and how far it moves the program counter. */
#if defined(__x86_64__)
#define TRAP_BYTES "\xcc"
#define TRAP_ADVANCE 1
#else
#define TRAP_BYTES "\xa0\x00\x20\xd4"
#define TRAP_ADVANCE 0
#endif
#define TRAP_SIZE (sizeof TRAP_BYTES - 1)
