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
    bool has_jumps;
    struct ranges jumps; /* from their targets to indexes of `functions` */
};

void symbol_table_deinit(struct symbol_table *table);

/* The symbol whose size covers the address, or NULL. Of several, the one its callers would use. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address, struct arena *arena);

/* The next three are for a table in which symbol_table_find has found the address. */
uint64_t symbol_table_find_start(const struct symbol_table *table, uint64_t address);

struct listed_symbol {
    const char *name;
    uint64_t address;
    bool is_exported;
};
typedef ARRAY(struct listed_symbol) symbol_list;

/* Appends the symbols that start at an address; first the one that callers would use. */
void symbol_table_list(struct symbol_table *table, uint64_t start, symbol_list *list,
                       struct arena *arena);

/* Appends the functions that do nothing but jump to it. */
void symbol_table_list_jumps(struct symbol_table *table, const struct elf_file *code,
                             uint64_t start, symbol_list *list, struct arena *arena);

/* The name of an entry of .dynsym, or NULL. */
const char *dynamic_symbol_name(const struct elf_file *elf, uint32_t index, struct arena *arena);
