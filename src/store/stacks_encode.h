/* The stacks of a chunk that is being written: a tree in which stacks share their callers. */
#pragma once

#include "model/stack.h"
#include "store/packer.h"

/* Zero is an empty table. */
struct stack_table {
    struct interner names;     /* that frames were added with */
    struct interner locations; /* struct location_key */
    struct interner nodes;     /* struct node_key */
    struct interner stacks;    /* struct stack_key */
    /* The last stack from its root, which the next one mostly shares. */
    ARRAY(struct path_step) previous;
};

/* The stack's number, from 1; 0 without memory. */
uint32_t stack_table_add(struct stack_table *table, const struct stack *stack);

/* Bytes of memory held. */
size_t stack_table_footprint(const struct stack_table *table);

/* Names the frames that have no name, if there is a namer, and appends the section. */
void stack_table_pack(struct stack_table *table, struct frame_namer namer, struct packer *packer,
                      struct buffer *payload);

void stack_table_deinit(struct stack_table *table);
