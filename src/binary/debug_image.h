/*
 * Gives libdw a file's DWARF without letting it map the file, read all of it, or open others. It
 * sees an ELF image in private memory, whose largest sections read as zero until a part is loaded.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "binary/elf_file.h"

struct debug_image;

/* NULL if there is no DWARF, or what must be held whole (all, if compressed) exceeds the budget. */
struct debug_image *debug_image_open(const struct elf_file *elf, size_t budget);

/* With every section held from the start, and those that describe variables too. */
struct debug_image *debug_image_open_whole(const struct elf_file *elf, size_t budget);

void debug_image_close(struct debug_image *image); /* accepts NULL */
DEFINE_CLEANUP(struct debug_image, debug_image_close)

Dwarf *debug_image_dwarf(const struct debug_image *image);

/* With an estimate of libdw's own, which only closing frees. */
size_t debug_image_memory(const struct debug_image *image);

/* A part of a section, loaded, and cut short at the section's end. Failed if it cannot be had. */
struct cursor debug_image_read(struct debug_image *image, enum section_name name, uint64_t offset,
                               uint64_t size);

/* Loads the string that libdw pointed at. NULL if that fails or it is not in this image. */
const char *debug_image_string(struct debug_image *image, const char *text);

/* Forgets what was loaded, if that is more than `allowed`. Pointers must then be loaded again. */
void debug_image_trim(struct debug_image *image, size_t allowed);

/*
 * Steps through the units, from an *offset of 0 to that of the next, with the first entry of each
 * loaded. libdw can follow references only to the units that this has passed.
 */
bool debug_image_next_unit(struct debug_image *image, uint64_t *offset, Dwarf_Die *root);

/* Loads an entry and `size` bytes from its start. False if that fails or it is not in this image.
 */
bool debug_image_load_entry(struct debug_image *image, const Dwarf_Die *die, uint64_t size);
