/* Finds the name that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Set `wanted` and zero the rest. `best` stays NULL until a name comes near enough. */
struct suggestion {
    const char *wanted;
    const char *best; /* one of the candidates, not a copy */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);

/* Adds "did you mean" to the error, if there is a name to offer. */
RETURNS_ERROR struct error *suggestion_add_to(const struct suggestion *suggestion,
                                              struct error *error);
