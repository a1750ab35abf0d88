/* A critical path as text and as JSON. */
#pragma once

#include "analysis/why/path.h"

/* The answer for people; times are shown from `start`. With `in_full`, every share and stack. */
void critical_path_text(const struct critical_path *path, uint64_t start, bool in_full, bool colour,
                        struct buffer *out);
void critical_path_json(const struct critical_path *path, struct buffer *out);
