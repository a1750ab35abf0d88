/* A sample's stack: its call chain, its dump of the user's stack unwound, or its address alone. */
#pragma once

#include "input/perf_data/machine.h"

enum {
    PERF_FRAMES_MAX = 2 * UNWIND_FRAMES_MAX,
    STACK_MEMORY_SLOTS = 1 << 14,
};

struct perf_stacks {
    struct perf_machine *machine;
    const char *architecture; /* of the recording, as uname has it; or NULL */
    struct unwinder *unwinder;

    const struct space *space; /* of the sample at hand */
    uint64_t hash;
    struct stack stack;
    struct frame frames[PERF_FRAMES_MAX];
    struct frame unwound[UNWIND_FRAMES_MAX];

    uint64_t last_serial;
    struct {
        uint64_t hash, serial;
    } recent[STACK_MEMORY_SLOTS];
};

/* NULL if the sample has no address. It lasts until the next call, and its strings for good. */
const struct stack *perf_stacks_make(struct perf_stacks *stacks, const struct perf_sample *sample);
