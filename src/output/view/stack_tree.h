/* Numbers stacks. Unlike a profile it keeps the line of each call, and holds no weights. */
#pragma once

#include "base/map.h"
#include "model/stack.h"
#include "store/interner.h"

struct stack_node {
    uint32_t caller; /* a node's number, or 0 at the root */
    uint32_t frame;
};

/* Zero is empty, but for the budget. */
struct stack_tree {
    size_t budget;                  /* in bytes; beyond it, a new stack ends in "[more]" */
    struct interner frames;         /* "name\tplace", and then "\tkernel" for the kernel's */
    ARRAY(struct stack_node) nodes; /* numbered from 1 */
    struct map by_call, by_serial;
    struct buffer scratch;
    bool is_cut; /* a stack was cut short */
};

/* The number of the leaf's node. A NULL stack is all missing. All must come from one input. */
uint32_t stack_tree_add(struct stack_tree *tree, const struct stack *stack);

static inline bool stack_tree_failed(const struct stack_tree *tree)
{
    return tree->frames.failed || tree->scratch.failed;
}

void stack_tree_deinit(struct stack_tree *tree);
