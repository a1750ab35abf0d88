/* The functions and variables of every symbol table that a program has. */
#include "binary/compression.h"
#include "binary/go_table.h"
#include "probe/dwarf/program.h"

enum {
    TABLE_BYTES_MAX = 1 << 30,
    ALIASES_MAX = 64,
};

static bool add_table(struct probed_program *program, const struct elf_file *elf,
                      enum section_name table)
{
    size_t size, string_bytes;
    AUTO_FREE Elf64_Sym *symbols = section_load(elf, table, TABLE_BYTES_MAX, &size);
    if (!symbols || !elf->layout.is_64_bit)
        return true;
    char *strings = section_load(elf, table == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR,
                                 TABLE_BYTES_MAX, &string_bytes);
    if (!ARRAY_PUSH(&program->string_tables, strings)) {
        free(strings);
        return false;
    }
    for (const Elf64_Sym *next = symbols; next < symbols + size / sizeof *symbols; next++) {
        if (next->st_name >= string_bytes || next->st_shndx == SHN_UNDEF ||
            next->st_shndx == SHN_ABS)
            continue;
        char *name = strings + next->st_name;
        name[strcspn(name, "@")] = 0;
        struct program_symbol symbol = {name, next->st_value, next->st_size,
                                        ELF64_ST_TYPE(next->st_info),
                                        ELF64_ST_BIND(next->st_info) != STB_LOCAL};
        if (!strncmp(name, "__per_cpu_", strlen("__per_cpu_")))
            symbol.type = STT_OBJECT; /* the bounds of the kernel's section have no type */
        if (*name &&
            (symbol_is_function(&symbol) || symbol.type == STT_OBJECT || symbol.type == STT_TLS) &&
            !ARRAY_PUSH(&program->symbols, symbol))
            return false;
    }
    return true;
}

/* A stripped Go program still names its functions. */
static bool add_go_functions(struct probed_program *program, const struct elf_file *elf)
{
    struct go_table table;
    go_table_find(elf, &table);
    for (uint32_t i = 0; i < table.function_count; i++) {
        struct go_function function;
        char name[GO_NAME_SIZE];
        if (!go_function_numbered(&table, elf, i, &function) ||
            !go_function_name(&table, elf, &function, name))
            continue;
        struct program_symbol symbol = {arena_copy_text(&program->arena, name), function.entry,
                                        function.end - function.entry, STT_FUNC, true};
        if (!symbol.name || !ARRAY_PUSH(&program->symbols, symbol))
            return false;
    }
    return true;
}

/* Of aliases, the one that callers would use comes first: malloc before __libc_malloc. */
static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct program_symbol *left = left_pointer, *right = right_pointer;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    if (left->is_exported != right->is_exported)
        return right->is_exported - left->is_exported;
    int order = (int)strspn(left->name, "_") - (int)strspn(right->name, "_");
    order = order ? order : (int)strlen(left->name) - (int)strlen(right->name);
    return order ? order : strcmp(left->name, right->name);
}

bool program_load_symbols(struct probed_program *program)
{
    const struct elf_file *code = &program->binary.elf;
    const struct elf_file *full = elf_has(code, SECTION_SYMTAB) ? code : &program->debug;
    CLEANUP(elf_file_deinit) struct elf_file mini = {0};
    if (!elf_has(full, SECTION_SYMTAB) && elf_file_init(&mini, mini_debug_info_open(code)))
        full = &mini;
    if (!add_table(program, full, SECTION_SYMTAB) || !add_table(program, code, SECTION_DYNSYM))
        return false;
    if (!elf_has(full, SECTION_SYMTAB) && !add_go_functions(program, code))
        return false;
    if (program->symbols.count)
        qsort(program->symbols.items, program->symbols.count, sizeof(struct program_symbol),
              compare_symbols);
    return true;
}

const struct program_symbol *program_function_at(const struct probed_program *program,
                                                 uint64_t address)
{
    const struct program_symbol *symbols = program->symbols.items, *best = NULL;
    size_t low = COUNT_WHILE(program->symbols.count, i, symbols[i].address <= address);
    for (size_t back = 1; back <= MIN(low, (size_t)ALIASES_MAX); back++) {
        const struct program_symbol *symbol = &symbols[low - back];
        if (best && symbol->address != best->address)
            break;
        if (symbol_is_function(symbol) &&
            address - symbol->address < MAX(symbol->size, UINT64_C(1)))
            best = symbol;
    }
    return best;
}

/* Of several static variables of one name, none is the answer. */
const struct program_symbol *program_find_object(const struct probed_program *program,
                                                 const char *name)
{
    const struct program_symbol *found = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < program->symbols.count; i++) {
        const struct program_symbol *symbol = &program->symbols.items[i];
        if (symbol->type != STT_OBJECT || strcmp(symbol->name, name) != 0)
            continue;
        if (symbol->is_exported)
            return symbol;
        is_ambiguous |= found && found->address != symbol->address;
        found = symbol;
    }
    return is_ambiguous ? NULL : found;
}
