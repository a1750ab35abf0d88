/* Inlined frames, files and lines, from DWARF. */
#pragma once

#include "base/arena.h"
#include "binary/elf_file.h"

struct debug_info;

/* `alt` is dwz's shared file, and may be no file. NULL if there is nothing usable in the budget. */
struct debug_info *debug_info_open(const struct elf_file *elf, const struct elf_file *alt,
                                   size_t budget);
void debug_info_close(struct debug_info *info); /* accepts NULL */
size_t debug_info_memory(const struct debug_info *info);

/*
 * Sets `function`, `file` and `line`, where they are known, of the frames at the address, innermost
 * first. Returns how many there are, from 1 to INLINE_DEPTH_MAX.
 */
size_t debug_info_find(struct debug_info *info, uint64_t address, struct frame *frames,
                       struct arena *arena);
