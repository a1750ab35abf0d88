/* Unwinding Go code by its own table, and from one of a thread's stacks to the other. */
#pragma once

#include "binary/go_table.h"
#include "binary/thread_state.h"

/* False if the code is not Go's, or on an architecture where Go is unwound by frame pointers. */
bool go_draft_rule(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                   bool is_return, struct rule_draft *rule);

/* What a walk knows of a Go thread at its current frame. */
struct go_walk {
    struct go_thread thread; /* zero if it was not captured */
    bool has_left_goroutine; /* the scheduler has been seen, which is nobody's callee */
};

enum go_outcome {
    GO_FOLLOW_STEPS,
    GO_MOVED, /* the state is already the caller's */
    GO_STOP,
};

/* Before a rule's steps: puts the stack pointer on the stack where the function has its frame. */
enum go_outcome go_switch_stack(struct go_walk *walk, enum go_role role, bool is_return,
                                struct thread_state *state, enum stack_end *end);
