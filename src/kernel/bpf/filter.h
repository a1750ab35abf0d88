/* Filter expressions as BPF. */
#pragma once

#include "kernel/bpf/assembler.h"
#include "model/filter.h"

/*
 * Where a program has the value of a field. Places form the same tree as the fields do.
 *
 *     numbers, enums   `size` is 1, 2, 4 or 8 bytes (4 or 8 for a float).
 *                      A bit field also sets `bit_width`
 *     strings          end at a NUL byte or after `size` bytes, all of which may be read
 *     bytes            exactly `size`
 *     structs          `members` has a place for each
 *     sequences        `count` elements, `size` bytes apart; `members` is the place of the first.
 *                      With a `size` of 0 it has a place for each
 */
struct field_place {
    bool is_known;  /* otherwise the kernel leaves tests of this field undecided */
    uint8_t base;   /* R6 to R9, or FRAME. Members have their parent's */
    int32_t offset; /* from `base`; for a member, from its parent */
    uint32_t size;
    uint32_t count;
    uint8_t bit_offset, bit_width;
    bool is_unsigned; /* an enum that has no negative values */
    /* Unless the value is always there: where a byte holds its enum value_state. That is
     * `state_offset` bytes from where `offset` counts from. */
    bool has_state;
    int32_t state_offset;
    const struct field_place *members;
};

/* A longer string is read through a moving pointer, so it cannot be in the program's context. */
#define PLACE_UNROLLED_MAX 16

/* The filter's code spoils R0 to R5, and the top of the frame down to FRAME - FILTER_FRAME_SIZE. */
#define FILTER_FRAME_SIZE 64

/* It calls these routines of sources/common/routines.bpf.h for `pid` and `tid`. */
#define ROUTINE_PID "weft_pid"
#define ROUTINE_TID "weft_tid"

/* Whether the filter reads this field of the type, which must then be in its place. */
bool filter_uses_field(const struct filter *filter, const struct event_type *type, uint32_t index);

/*
 * Emits code that jumps to `rejected` if the filter does not hold, and otherwise goes on. `places`
 * has one for each field of the type, which has passed filter_check.
 *
 * A few tests are beyond the kernel, such as those of `ts`, of two strings with each other, and of
 * fields with no place. The code then goes on wherever the filter might hold, and the result
 * is false: the caller must apply filter_matches to the events that come.
 */
bool emit_filter(struct assembler *code, const struct filter *filter, const struct event_type *type,
                 const struct field_place *places, jump_label rejected);
