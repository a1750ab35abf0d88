/* The page's form of stacks: a tree of calls, in which a stack is the number of its leaf. */
#pragma once

#include "model/event.h"
#include "replay/stacks.h"
#include "store/interner.h"

struct stack_node {
    uint32_t caller; /* a node's number, or 0 at the root */
    uint32_t frame;
};

/* Zero is empty, once stack_tree_init has been called. */
struct stack_tree {
    struct stack_table table;
    size_t budget;                  /* in bytes; beyond it, a new stack ends in "[more]" */
    struct interner frames;         /* "name\tplace", and then "\tkernel" or "\tthread" */
    ARRAY(struct stack_node) nodes; /* numbered from 1 */
    ARRAY(uint32_t) leaves;         /* of the table's stacks so far */
    struct map by_call;
    struct buffer scratch;
    bool is_cut; /* a stack was cut short */
};

void stack_tree_init(struct stack_tree *tree, size_t budget);

/* The leaf of one of the table's stacks, or 0 for 0. */
uint32_t stack_tree_leaf(struct stack_tree *tree, uint32_t stack);

/* The same for a stack that may not be in the table yet. A NULL stack is all missing. */
uint32_t stack_tree_add(struct stack_tree *tree, const struct stack *stack);

/* A node beyond the leaf of the event's stack, with the name that its thread had at the time. */
uint32_t stack_tree_add_with_thread(struct stack_tree *tree, const struct event *event);

static inline bool stack_tree_failed(const struct stack_tree *tree)
{
    return tree->frames.failed || tree->scratch.failed;
}

void stack_tree_deinit(struct stack_tree *tree);
