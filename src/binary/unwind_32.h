/* Unwinds the stacks of i386 and 32-bit Arm programs, on any host. */
#pragma once

#include "binary/unwind.h"

/* Registers have their DWARF numbers. */
enum {
    I386_EAX,
    I386_ECX,
    I386_EDX,
    I386_EBX,
    I386_ESP,
    I386_EBP,
    I386_ESI,
    I386_EDI,
    I386_EIP,
};
enum {
    ARM_SCRATCH = 12, /* after r0 to r11 */
    ARM_SP,
    ARM_LR,
    ARM_PC,
    REGISTERS_32_COUNT,
    ARM_STATUS_THUMB = 0x20, /* a bit of the status register */
};

enum arm_state {
    ARM_STATE_UNKNOWN, /* it is then judged from the code */
    ARM_STATE_ARM,
    ARM_STATE_THUMB,
};

struct registers_32 {
    uint16_t machine; /* EM_386 or EM_ARM */
    enum arm_state arm_state;
    uint32_t valid; /* a bit for each of `values` */
    uint32_t values[REGISTERS_32_COUNT];
};

/* As unwind(). Of the request it uses only the memory and `find_code`. */
size_t unwind_32(struct unwinder *unwinder, const struct unwind_request *request,
                 const struct registers_32 *registers, struct frame *frames, size_t capacity,
                 enum stack_end *end);
