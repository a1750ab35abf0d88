/* The stacks of a chunk that is being read. All its memory is the unpacker's. */
#pragma once

#include "model/folding.h"
#include "store/catalog.h"
#include "store/unpacker.h"

struct stack_tree {
    size_t stack_count;
    const uint64_t *leaves;
    const uint64_t *ends;
    const uint64_t *distances; /* from each node back to its caller */
    const uint64_t *node_locations;
    struct location *locations;
    struct frame *room; /* for the deepest stack */
    enum stack_folding folding;
    uint64_t serial_base;
    struct stack current;
};

/* `tree` is zeroed but for `folding` and `serial_base`. False if the section is malformed. */
bool stack_tree_unpack(struct stack_tree *tree, struct unpacker *unpacker, struct cursor section,
                       struct catalog *catalog, struct frame_namer namer);

/* The stack with this number, from 1 to `stack_count`. Valid until the next call. */
const struct stack *stack_tree_get(struct stack_tree *tree, size_t number);
