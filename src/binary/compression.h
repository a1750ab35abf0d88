/* The compressed parts of ELF files. */
#pragma once

#include "binary/elf_file.h"

/* The size of a section's contents once expanded; 0 if it is absent or unreadable. */
uint64_t section_expanded_size(const struct elf_file *elf, enum section_name name);

/* Reads the contents, expanding zlib and zstd. `size` is the expanded size. */
bool section_read(const struct elf_file *elf, enum section_name name, void *data, size_t size);

/* The contents from malloc, with a NUL byte after them; else NULL, and a *size of 0. */
void *section_load(const struct elf_file *elf, enum section_name name, size_t size_max,
                   size_t *size);

/* The ELF file that MiniDebugInfo holds, or NULL. */
struct file *mini_debug_info_open(const struct elf_file *elf);
