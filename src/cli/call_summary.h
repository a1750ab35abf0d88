/* What `weft trace -c` shows: a line for each system call, as strace -c has. */
#pragma once

#include "input/input.h"

/* Runs the input and writes the table; or with `json`, all that `weft report --json` would. */
struct error *call_summary_write(struct input *input, bool json, int fd);
