/* Whether a CPU is serving an interrupt. For kernel programs and user space alike. */
#pragma once

#include <linux/types.h>

#include "model/cpu_context.h"

/* How to tell that an interrupt is being served, where that is not kept in the task. */
struct interrupt_layout {
    __s64 count_offset;   /* of the CPU's preemption count, from its run queue; 0 if unknown */
    __s64 network_offset; /* of its softnet_data, likewise */
    __u32 hard_mask;
    __u32 padding;
};

#ifndef __bpf__
struct session;

struct interrupt_layout interrupt_layout_find(struct session *session);
#endif
