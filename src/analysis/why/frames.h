/* What a stack says of where a thread is. */
#pragma once

#include <stdbool.h>

#include "model/stack.h"

/* Whether a frame of the kernel's, or else of the program's, has one of the words in its name. */
bool stack_mentions(const struct stack *stack, bool in_kernel, const char *const *words);

/* The innermost frame outside the kernel and the language's own libraries, or NULL. */
const struct frame *stack_own_frame(const struct stack *stack);
