/* How a calling convention passes a value of one type. */
#pragma once

#include "probe/ctype.h"
#include "probe/operation.h"

enum abi_passing {
    ABI_DOUBT,
    ABI_REGISTERS, /* or on the stack, when they have run out */
    ABI_STACK,
    ABI_X87,      /* on the stack as an argument, and in st0 as a result */
    ABI_INDIRECT, /* as the address of a copy */
};

enum abi_part {
    PART_NONE,
    PART_UPPER, /* the upper half of the vector register before */
    PART_VECTOR,
    PART_GENERAL,
};

struct abi_class {
    enum abi_passing passing;
    uint64_t alignment;
    unsigned part_bits;
    unsigned count;
    uint8_t parts[8]; /* enum abi_part */
    bool must_fit;    /* its place is in doubt once the registers have run out */
};

struct abi_class abi_classify(enum machine machine, struct ctype *type);
