/* One lasting copy of each distinct stack, in bounded memory. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/stack.h"

/* Zero is empty. */
struct stack_store {
    struct map by_hash;
    struct map by_serial; /* a cache */
    struct map texts;
    struct arena arena;
    bool is_full; /* a stack had to be refused */
};

/*
 * The copy, whose serial counts from 0. NULL for a stack that is NULL or empty, and once the store
 * is full. With `user_only`, the kernel's frames are left out.
 */
const struct stack *stack_store_keep(struct stack_store *store, const struct stack *stack,
                                     bool user_only);

void stack_store_deinit(struct stack_store *store);
