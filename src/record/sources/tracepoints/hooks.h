/* The perf events by which programs hang on tracepoints. They count and sample nothing. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Zero is empty. */
struct hook_set {
    ARRAY(int) events;
    ARRAY(int) links;
    size_t closed; /* of the links */
};

/* The error's `system_code` is the kernel's. */
struct error *hook_set_add(struct hook_set *set, uint32_t tracepoint_id, int program,
                           uint64_t cookie);

/* Detaches the programs. The kernel may take seconds longer to let go of many events. */
void hook_set_deinit(struct hook_set *set);
