/*
 * Folded code: one copy of some instructions that stands for several functions.
 *
 * lld, gold and mold fold functions with --icf, and point all their symbols at the copy. gcc folds
 * at -O2 (-fipa-icf): a static function becomes an alias, and an exported one becomes a jump to
 * the copy. LLVM merges Rust's functions likewise. Nothing in the file says that this has happened,
 * and a programmer's aliases (malloc, __libc_malloc) look much the same, so it has to be inferred.
 * These are the tests that the naming of frames and the placing of probes have in common.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "binary/elf_file.h"

bool folding_linker_may_fold(const struct elf_file *elf);

/* Where a function that is nothing but a jump goes, or 0. */
uint64_t folding_jump_target(const struct elf_file *code, uint64_t address, uint64_t size);

static inline bool symbol_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

/* Whether two names of one address differ only as aliases do: "open", "__libc_open64". */
bool folding_names_are_aliases(const char *left, const char *right);

/*
 * Whether one of several symbols at an address stands for a function of its own, as far as symbols
 * can tell. DWARF may know better.
 */
bool folding_symbol_is_own(const char *symbol, bool is_exported, bool linker_may_fold);

/* Sorts the names, and gives "a|b|c". A very long list ends in "|+N". NULL without memory. */
const char *folding_join_names(const char **names, size_t count, struct arena *arena);
