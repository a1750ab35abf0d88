/* The functions of one ELF symbol table. Their names stay in the file until they are asked for. */
#pragma once

#include "base/arena.h"
#include "binary/elf_file.h"
#include "binary/ranges.h"

/* Zero but for the first two members is a table that is yet to be loaded. */
struct symbol_table {
    const struct elf_file *elf;
    enum section_name section; /* SECTION_SYMTAB or SECTION_DYNSYM */
    bool loaded;
    struct ranges functions;
};

void symbol_table_deinit(struct symbol_table *table);

/* The symbol whose size covers the address, or NULL. Of several, the one its callers would use. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address, struct arena *arena);

/* The name of an entry of .dynsym, or NULL. */
const char *dynamic_symbol_name(const struct elf_file *elf, uint32_t index, struct arena *arena);
