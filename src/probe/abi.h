/* Where the calling conventions (System V x86-64, AAPCS64) put arguments and results. */
#pragma once

#include "probe/scope.h"

/* Integer argument `index`, from 0, at a function's first instruction. NULL without memory. */
struct variable *abi_raw_argument(struct arena *arena, enum machine machine, unsigned index);
struct variable *abi_raw_result(struct arena *arena, enum machine machine);

struct signature {
    struct ctype *result; /* CTYPE_VOID for none */
    struct ctype *const *arguments;
    size_t argument_count;
};

/*
 * Sets the type and pieces of each of `arguments` as they are at the first instruction, and of
 * `result` as it is after the return. What the convention leaves in doubt is PIECE_MISSING.
 */
struct error *abi_place(struct arena *arena, enum machine machine,
                        const struct signature *signature, struct variable *arguments,
                        struct variable *result);
