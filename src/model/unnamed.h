/*
 * A frame in a stripped binary has no name, but its unwind entry tells where its function starts.
 * The upper half of the frame's flags holds how far back that is, so that all the addresses in one
 * function can be counted together.
 */
#pragma once

#include "model/stack.h"

#define FRAME_START_MASK UINT32_C(0xffff0000)

enum {
    FRAME_START_SHIFT = 16,
    /* From this value on, what exceeds it counts 16-byte steps back to an aligned start. */
    FRAME_START_COARSE = 0x8000,
};

/* The flags for a frame at this code address. 0, as for an unknown start, if it is too far. */
static inline uint32_t frame_start_flags(uint64_t address, uint64_t start)
{
    uint64_t distance = address - start;
    if (distance < FRAME_START_COARSE)
        return (uint32_t)distance << FRAME_START_SHIFT;
    if (start % 16 || distance / 16 >= FRAME_START_COARSE)
        return 0;
    return (uint32_t)(FRAME_START_COARSE + distance / 16) << FRAME_START_SHIFT;
}

/* The start of an unnamed frame's function if that is known, and otherwise its own address. */
static inline uint64_t frame_group_address(const struct frame *frame)
{
    uint32_t back = frame->flags >> FRAME_START_SHIFT;
    if (!back)
        return frame->address;
    if (back < FRAME_START_COARSE)
        return frame_code_address(frame) - back;
    return (frame_code_address(frame) / 16 - (back - FRAME_START_COARSE)) * 16;
}
