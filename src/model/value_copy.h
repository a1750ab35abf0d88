/* Keeping an event's values after it has been handled. */
#pragma once

#include "base/arena.h"
#include "model/type.h"
#include "model/value.h"

/* The values of `count` fields, with all that they point to. NULL without memory. */
struct value *values_copy(struct arena *arena, const struct field *fields,
                          const struct value *values, uint32_t count);
