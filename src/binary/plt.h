/* Which function a PLT entry leads to, for x86-64 and arm64 files on either machine. */
#pragma once

#include "binary/elf_file.h"

struct plt_target {
    uint32_t symbol;   /* an index into .dynsym, or 0 for an indirect function of the same file */
    uint64_t resolver; /* the address of that function's resolver, which bears its name */
};

/* False if the address is in no entry. The header of a PLT is not one. */
bool plt_find(const struct elf_file *elf, uint64_t address, struct plt_target *target);

/* The address in this same file that a slot of the GOT always holds, or 0. */
uint64_t got_find_own_target(const struct elf_file *elf, uint64_t slot);
