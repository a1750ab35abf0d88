/* Where the kernel's modules and BPF programs lie now. kallsyms gives only where symbols start. */
#pragma once

#include "binary/ranges.h"

/* A range's value tells one occupant of an address from the next, and has this bit for BPF. */
enum {
    EXTENT_IS_PROGRAM = 1
};

/* Replaces the contents. What the caller may not see is left out. */
void kernel_extents_read(struct ranges *extents);

/* Adds those of a text in the form of /proc/modules, which it changes. */
void kernel_extents_add_modules(struct ranges *extents, char *text);
