/* The fields that the kernel prints as text of its own making. */
#pragma once

#include "kernel/ftrace/format.h"

/* Appends the text for a field's bytes. False if they do not hold what they should. */
bool ftrace_render(struct buffer *out, const struct ftrace_format *format,
                   const struct ftrace_place *place, const uint8_t *data, size_t size);
