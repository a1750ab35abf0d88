/* The stacks of a chunk that is being written: a tree in which stacks share their callers. */
#pragma once

#include "model/stack.h"
#include "store/packer.h"

/* Zero is an empty table. */
struct chunk_stacks {
    struct interner names;     /* that frames were added with */
    struct interner locations; /* struct location_key */
    struct interner nodes;     /* struct node_key */
    struct interner stacks;    /* struct stack_key */
    /* The last stack from its root, which the next one mostly shares. */
    ARRAY(struct path_step) previous;
};

/* The stack's number, from 1; 0 without memory. */
uint32_t chunk_stacks_add(struct chunk_stacks *table, const struct stack *stack);

/* Bytes of memory held. */
size_t chunk_stacks_footprint(const struct chunk_stacks *table);

/* Names the frames that have no name, if there is a namer, and appends the section. */
void chunk_stacks_pack(struct chunk_stacks *table, struct frame_namer namer, struct packer *packer,
                       struct buffer *payload);

void chunk_stacks_deinit(struct chunk_stacks *table);
