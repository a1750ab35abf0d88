/* The perf events by which programs hang on tracepoints. They count and sample nothing. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Zero is empty. */
struct hook_set {
    ARRAY(int) links;
};

/* The error's `system_code` is the kernel's. */
struct error *hook_set_add(struct hook_set *set, uint32_t tracepoint_id, int program,
                           uint64_t cookie);

/* Returns soon, though the kernel may take seconds to let go of many. */
void hook_set_deinit(struct hook_set *set);
