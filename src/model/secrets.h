/* Keeps passwords and tokens out of the command lines that a trace stores. */
#pragma once

#include "base/arena.h"
#include "model/value.h"

/* What stands in place of a secret. */
#define MASKED "<masked>"

/*
 * Masks whatever looks like a secret in the words of a command. A word may be missing or
 * truncated. One that changes gets new text in the arena; without memory, all of it is masked.
 */
void mask_secrets(struct value *words, size_t count, struct arena *arena);

/*
 * Makes one line of a command whose words each end with a NUL byte, as /proc/PID/cmdline has them.
 * The line lives in the arena, with a NUL byte after it. It is truncated if the words were, and
 * unknown if there are none.
 */
struct value command_line(struct value words, bool keeps_secrets, struct arena *arena);
