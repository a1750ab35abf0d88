/* Copies of stacks that outlast their input. Equal stacks share one copy. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/host.h"
#include "model/stack.h"

struct pooled_stack {
    struct stack stack;
    uint64_t functions; /* a hash that is equal for stacks through the same functions */
};

/* Zero is an empty pool. */
struct stack_pool {
    struct map by_serial, by_contents, modules, hosts, texts;
    struct arena arena;
};

/* Each returns NULL without memory. */
const struct host *stack_pool_add_host(struct stack_pool *pool, const struct host *host);
const struct stack *stack_pool_add(struct stack_pool *pool, const struct stack *stack);
const char *stack_pool_add_text(struct stack_pool *pool, const char *text, size_t length);

void stack_pool_deinit(struct stack_pool *pool);

static inline uint64_t pooled_functions(const struct stack *stack)
{
    return stack ? CONTAINER_OF(stack, const struct pooled_stack, stack)->functions : 0;
}

/* Whether a frame of the kernel's, or else of the program's, has one of the words in its name. */
bool stack_mentions(const struct stack *stack, bool in_kernel, const char *const *words);

/* The innermost frame outside the kernel and the language's own libraries, or NULL. */
const struct frame *stack_own_frame(const struct stack *stack);
