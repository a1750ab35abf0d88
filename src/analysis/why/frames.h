/* What a stack says of where a thread is. */
#pragma once

#include <stdbool.h>

#include "base/text.h"
#include "model/stack.h"

enum futex_use {
    FUTEX_NONE,
    FUTEX_IS_LOCK,
    FUTEX_IS_SEMAPHORE,
    FUTEX_IS_CONDITION,
    FUTEX_IS_JOIN,
    FUTEX_IS_OTHER,
};

/* Whether a frame of the kernel's, or else of the runtime's, has one of the words in its name. */
bool stack_mentions(const struct stack *stack, bool in_kernel, const char *const *words);

/* FUTEX_NONE if the stack is NULL or does not tell. */
enum futex_use stack_futex_use(const struct stack *stack);

/* Whether the thread waits for Python's global interpreter lock. */
bool stack_awaits_gil(const struct stack *stack);

/* Whether it is in the kernel or the language's own libraries. */
bool frame_is_foreign(const struct frame *frame);

/* Where to look for the program's own frames: at its innermost in a language, or else at 0. */
uint32_t stack_first_own(const struct stack *stack);

/* The innermost frame from there on that is not foreign, or NULL. */
const struct frame *stack_own_frame(const struct stack *stack);

/* The innermost of those that has a name, or NULL. */
const struct frame *stack_named_frame(const struct stack *stack);

/* For names of one stack table, which keeps each only once. */
bool stack_has_function(const struct stack *stack, const char *function);

/* Whether the thread is in Node's garbage collector. */
bool stack_collects_garbage(const struct stack *stack);

/* Whether the kernel is making room, for lack of memory or because of a cgroup's limit. */
bool stack_reclaims_memory(const struct stack *stack);

/* The innermost frame outside the kernel and a runtime's machinery, or NULL. */
const struct frame *stack_user_frame(const struct stack *stack);

/* Equal for stacks that came the same way through the program, wherever the kernel then was. */
uint64_t stack_place(const struct stack *stack);

/* Likewise, but anywhere within the same functions. For the stacks of one store. */
uint64_t stack_functions(const struct stack *stack);
