/* Puts the verifier's refusal of a user's function in terms of that function's source. */
#pragma once

#include "kernel/bpf/linker.h"

/* The first of the program's functions that is a user's, or NULL. */
const struct linked_function *first_user_function(const struct linked_code *program);

/* `log` is the verifier's, at level 1, for a program that was linked with `library`. */
RETURNS_ERROR struct error *refusal_explain(const struct linked_code *program,
                                            const struct linked_code *library, const char *log);
