/* Names addresses in a binary's static data, such as those of locks. */
#pragma once

#include "base/arena.h"
#include "binary/binary.h"
#include "binary/elf_file.h"

/*
 * "table_lock" or "cache+0x28" for an offset from the base address, or NULL. Each call reads the
 * whole symbol table, so keep the result.
 */
const char *elf_name_data(const struct elf_file *elf, uint64_t offset, struct arena *arena);

/* The same from the binary's own file, unless its table is too large to read while recording. */
const char *binary_name_data(struct binary *binary, uint64_t offset, struct arena *arena);

/*
 * Sets each of `addresses` to the address in the file of the symbol with that name, or to 0. It
 * reads the dynamic symbols, and the full table too if they leave a name unfound.
 */
void binary_find_symbols(struct binary *binary, const char *const *names, size_t count,
                         uint64_t *addresses);

/* Reads what the file has at one of its own addresses. Slow: the file is opened each time. */
bool binary_read(struct binary *binary, uint64_t address, void *to, size_t size);
