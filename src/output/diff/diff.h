/* Writes what changed between two runs. The names are those of their traces. */
#pragma once

#include "analysis/diff/changes.h"

/* One screen. */
void diff_write_text(const struct run_diff *diff, const char *const names[RUN_SIDES], bool colour,
                     struct buffer *out);

/* Every change. */
void diff_write_json(const struct run_diff *diff, const char *const names[RUN_SIDES],
                     struct buffer *out);
