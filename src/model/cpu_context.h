/* What a CPU was serving when it woke a thread. For kernel programs and user space alike. */
#pragma once

enum cpu_context {
    CONTEXT_THREAD,
    CONTEXT_SOFTIRQ,
    CONTEXT_IRQ,
    CONTEXT_UNKNOWN,
};
