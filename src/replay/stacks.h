/* One copy of each distinct stack, in bounded memory. The copies outlast their input. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/host.h"
#include "model/stack.h"

/* Zero is empty. */
struct stack_store {
    struct map by_hash;
    struct map by_serial; /* a cache */
    struct map texts, modules, hosts;
    struct arena arena;
    size_t size_max; /* 0 for 16 MiB */
    bool is_full;    /* a stack had to be refused */
};

/*
 * The copy, whose serial counts from 0. NULL for a stack that is NULL or empty, and once the store
 * is full. With `user_only`, the kernel's frames are left out.
 */
const struct stack *stack_store_keep(struct stack_store *store, const struct stack *stack,
                                     bool user_only);

/* Equal texts have one copy. Both return NULL without memory. */
const char *stack_store_keep_text(struct stack_store *store, const char *text, size_t length);
const struct host *stack_store_keep_host(struct stack_store *store, const struct host *host);

void stack_store_deinit(struct stack_store *store);
