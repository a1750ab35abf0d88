/* The registers of 32-bit Arm code at a later point, in terms of those that it has now. */
#pragma once

#include "binary/code_32.h"

enum arm_value_kind {
    ARM_UNKNOWN,
    ARM_SUM,    /* register `base` + offset */
    ARM_LOADED, /* the word that is now at that address */
};

struct arm_value {
    uint8_t kind; /* enum arm_value_kind */
    uint8_t base;
    uint32_t offset;
};

enum {
    ARM_STORES_MAX = 32
};

struct arm_frame {
    struct arm_value registers[REGISTERS_32_COUNT];
    size_t store_count;
    struct {
        struct arm_value address, value;
    } stores[ARM_STORES_MAX]; /* to the stack, on the way to that point */
};

static inline struct arm_value arm_add(struct arm_value value, uint32_t amount)
{
    value.offset += amount;
    return value.kind == ARM_SUM ? value : (struct arm_value){ARM_UNKNOWN};
}

static inline bool arm_equal(struct arm_value left, struct arm_value right)
{
    return left.kind == right.kind && left.base == right.base && left.offset == right.offset;
}

static inline struct arm_value arm_load(const struct arm_frame *frame, struct arm_value address)
{
    if (address.kind != ARM_SUM)
        return (struct arm_value){ARM_UNKNOWN};
    for (size_t i = 0; i < frame->store_count; i++)
        if (arm_equal(frame->stores[i].address, address))
            return frame->stores[i].value;
    address.kind = ARM_LOADED;
    return address;
}

/*
 * Makes the frame that of the caller, as the index says for the call that ends at `return_address`.
 * False, with the frame as it was, if it says nothing of use.
 */
bool arm_index_unwind(const struct elf_file *elf, const struct section *index,
                      uint32_t return_address, struct arm_frame *frame);

/* What an instruction does to the flow of control. */
enum arm_effect {
    ARM_GOES_ON,
    ARM_CALLS,
    ARM_JUMPS,   /* to `target` */
    ARM_RETURNS, /* to the frame's pc */
    ARM_IS_LOST, /* it traps, or jumps to a place that is not known */
};

struct arm_instruction {
    enum arm_effect effect;
    uint32_t size;
    uint32_t target;
    bool is_conditional;
    uint8_t guarded_count; /* of the instructions after it that Thumb's `it` makes conditional */
};

/* Applies the instruction at the start of `bits` to the frame, as if its condition held. */
struct arm_instruction arm_execute(struct arm_frame *frame, uint32_t address, uint32_t bits);
