/* What a 64-bit ELF file tells the dynamic loader. */
#pragma once

#include "binary/elf_file.h"

/* Zero is that of a static program. */
struct dynamic_section {
    Elf64_Dyn *entries;
    size_t entry_count;
    char *strings;
    size_t string_bytes;
};

/* Damage leaves it empty. */
void dynamic_load(struct dynamic_section *dynamic, const struct elf_file *elf);
void dynamic_deinit(struct dynamic_section *dynamic);

/* "" for an offset that is out of bounds. */
const char *dynamic_string(const struct dynamic_section *dynamic, uint64_t offset);

/* The first entry with the tag, or its text; NULL if there is none. */
const Elf64_Dyn *dynamic_find(const struct dynamic_section *dynamic, int64_t tag);
const char *dynamic_text(const struct dynamic_section *dynamic, int64_t tag);

/* Whether it is a program, position-independent or not, rather than a library. */
bool elf_is_program(const struct elf_file *elf);

/*
 * The address of the word that the loader fills with the real address of the variable at `value`,
 * which a program may have copied; or, for thread-local storage at that offset, with its distance
 * from the thread pointer. 0 if there is no such word.
 */
uint64_t elf_find_relocated_word(const struct elf_file *elf, uint64_t value, bool is_thread_local,
                                 uint64_t *symbol_value);
