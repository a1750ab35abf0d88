/* What instructions tell about a frame where CFI does not. One file for each architecture. */
#pragma once

#include "binary/rule.h"

/* The instructions around an address. */
struct code_window {
    const uint8_t *at;
    size_t before;
    size_t after; /* including the byte at `at` */
};

enum {
    CODE_MARGIN = 32
}; /* enough on each side for all but code_sets_frame_pointer */

/* Whether these bytes are at this distance from the address. */
static inline bool code_has(const struct code_window *code, ptrdiff_t distance, const void *bytes,
                            size_t size)
{
    return distance >= -(ptrdiff_t)code->before &&
           distance + (ptrdiff_t)size <= (ptrdiff_t)code->after &&
           !__builtin_memcmp(code->at + distance, bytes, size);
}

/* Places where CFI is absent or misleads: signal returns, and the starts of threads and contexts.
 */
bool code_special_rule(const struct code_window *code, bool is_return, struct rule_draft *rule);

/* For an address in a PLT, at this offset from the start of its section. */
void code_plt_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule);

/* The same for the C library's _init and _fini, which have no CFI. False if they need no rule. */
bool code_init_rule(const struct code_window *code, uint64_t offset, struct rule_draft *rule);

/* For an interrupted instruction at which the frame pointer is not yet, or no longer, set up. */
bool code_edge_rule(const struct code_window *code, struct rule_draft *rule);

/* Whether it looks like the first instructions of a process. */
bool code_is_process_start(const struct code_window *code);

/* Whether any instruction before the address points the frame pointer at the stack. */
bool code_sets_frame_pointer(const struct code_window *code);

/* Whether a call ends at the address. *distance is that to its target, or 0 if it is indirect. */
bool code_follows_call(const struct code_window *code, int64_t *distance);
