#include "binary/symbol_table.h"

#include "base/memory.h"
#include "base/stop.h"
#include "binary/demangle.h"
#include "binary/folding.h"

enum {
    TABLE_BYTES_MAX = 256 << 20,
    BATCH = 2048,
    QUICK_SYMBOLS_MAX = 1 << 15,
    ALIASES_MAX = 32,
    LISTED_MAX = 4096,
    USUAL_LENGTH = 256,
};

/* A range's value is the offset of the name, with this bit for a symbol that is not local. */
#define EXPORTED (UINT64_C(1) << 32)
#define SIZELESS (UINT64_C(1) << 33)

static size_t symbol_size(const struct elf_file *elf)
{
    return elf->layout.is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static Elf64_Sym symbol_at(const struct elf_file *elf, const void *symbols, size_t index)
{
    if (elf->layout.is_64_bit)
        return ((const Elf64_Sym *)symbols)[index];
    const Elf32_Sym *narrow = (const Elf32_Sym *)symbols + index;
    return (Elf64_Sym){narrow->st_name,  narrow->st_info,  narrow->st_other,
                       narrow->st_shndx, narrow->st_value, narrow->st_size};
}

static bool add_symbol(struct symbol_table *table, Elf64_Sym symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || !symbol.st_name ||
        !(is_function || (type == STT_NOTYPE && symbol.st_size)))
        return true;
    if (is_function && table->elf->layout.machine == EM_ARM)
        symbol.st_value &= ~UINT64_C(1); /* which marks Thumb code */
    /* A function without a size is known to hold its first byte and no more. */
    return ranges_add(&table->functions, symbol.st_value, MAX(symbol.st_size, UINT64_C(1)),
                      symbol.st_name | (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? 0 : EXPORTED) |
                          (symbol.st_size ? 0 : SIZELESS));
}

static void load(struct symbol_table *table)
{
    const struct elf_file *elf = table->elf;
    const struct section *section = &elf->layout.sections[table->section];
    size_t each = symbol_size(elf),
           total = MIN(section->size, (uint64_t)memory_fit(TABLE_BYTES_MAX)) / each;
    AUTO_FREE void *symbols = malloc(BATCH * each);
    bool going = symbols && !section->compressed;
    for (size_t first = 0; going && first < total; first += BATCH) {
        size_t count = MIN(total - first, (size_t)BATCH);
        going = (total <= QUICK_SYMBOLS_MAX || !stop_is_overdue()) &&
                file_read(elf->file, section->offset + first * each, symbols, count * each);
        for (size_t i = 0; going && i < count; i++)
            going = add_symbol(table, symbol_at(elf, symbols, i));
    }
    ranges_sort(&table->functions);
    table->loaded = true;
}

void symbol_table_deinit(struct symbol_table *table)
{
    ranges_deinit(&table->functions);
    ranges_deinit(&table->jumps);
}

static const char *read_name(const struct elf_file *elf, enum section_name strings, uint32_t offset,
                             struct arena *arena)
{
    const struct section *section = &elf->layout.sections[strings];
    char text[SYMBOL_LENGTH_MAX];
    for (size_t wanted = USUAL_LENGTH; offset < section->size; wanted = sizeof text) {
        size_t size = MIN(section->size - offset, wanted);
        if (!file_read(elf->file, section->offset + offset, text, size) || !text[0])
            break;
        if (memchr(text, 0, size) || size == sizeof text)
            return arena_copy(arena, text, strnlen(text, size));
        if (size < wanted)
            break;
    }
    return NULL;
}

static enum section_name strings_of(const struct symbol_table *table)
{
    return table->section == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR;
}

/* Lower is better: malloc before __libc_malloc, and free before cfree@GLIBC_2.2.5. */
static uint64_t alias_rank(const char *name, bool exported)
{
    const char *version = strchr(name, '@');
    bool obsolete = version && version[1] != '@';
    return (uint64_t)!exported << 48 | (uint64_t)strspn(name, "_") << 32 |
           (uint64_t)obsolete << 16 | strcspn(name, "@");
}

const char *symbol_table_find(struct symbol_table *table, uint64_t address, struct arena *arena)
{
    if (!elf_has(table->elf, table->section))
        return NULL;
    if (!table->loaded)
        load(table);
    const struct range *last = ranges_find(&table->functions, address);
    if (!last)
        return NULL;
    const char *best = NULL;
    uint64_t best_rank = 0;
    size_t count = MIN((size_t)(last - table->functions.items) + 1, (size_t)ALIASES_MAX);
    for (size_t back = 0; back < count && (last - back)->start == last->start; back++) {
        const struct range *alias = last - back;
        const char *name = range_holds(alias, address) ? read_name(table->elf, strings_of(table),
                                                                   (uint32_t)alias->value, arena)
                                                       : NULL;
        uint64_t rank = name ? alias_rank(name, alias->value & EXPORTED) : 0;
        if (name && (!best || rank < best_rank || (rank == best_rank && strcmp(name, best) > 0))) {
            best = name;
            best_rank = rank;
        }
    }
    return best;
}

uint64_t symbol_table_find_start(const struct symbol_table *table, uint64_t address)
{
    return ranges_find(&table->functions, address)->start;
}

static void list_symbol(const struct symbol_table *table, const struct range *symbol,
                        symbol_list *list, struct arena *arena)
{
    const char *name = read_name(table->elf, strings_of(table), (uint32_t)symbol->value, arena);
    if (name)
        (void)ARRAY_PUSH(list,
                         (struct listed_symbol){name, symbol->start, symbol->value & EXPORTED});
}

void symbol_table_list(struct symbol_table *table, uint64_t start, symbol_list *list,
                       struct arena *arena)
{
    const struct range *symbols = table->functions.items;
    uint64_t best_rank = UINT64_MAX, largest = 0;
    size_t end = ranges_rank(&table->functions, start);
    for (size_t i = end; i-- && symbols[i].start == start;)
        largest = MAX(largest, symbols[i].size);
    for (size_t i = end; i-- && symbols[i].start == start && list->count < LISTED_MAX;)
        /* A function that cannot be reached has no size, and the address of the next. */
        if (symbols[i].size == largest && !(symbols[i].value & SIZELESS))
            list_symbol(table, &symbols[i], list, arena);
    for (size_t i = 0; i < list->count; i++) {
        struct listed_symbol symbol = list->items[i];
        uint64_t rank = alias_rank(symbol.name, symbol.is_exported);
        if (rank < best_rank) {
            best_rank = rank;
            list->items[i] = list->items[0];
            list->items[0] = symbol;
        }
    }
}

void symbol_table_list_jumps(struct symbol_table *table, const struct elf_file *code,
                             uint64_t start, symbol_list *list, struct arena *arena)
{
    for (size_t i = 0; !table->has_jumps && i < table->functions.count && !stop_is_overdue(); i++) {
        const struct range *symbol = &table->functions.items[i];
        uint64_t target = folding_jump_target(code, symbol->start, symbol->size);
        if (target)
            ranges_add(&table->jumps, target, 1, i);
    }
    if (!table->has_jumps)
        ranges_sort(&table->jumps);
    table->has_jumps = true;
    for (size_t i = ranges_rank(&table->jumps, start);
         i-- && table->jumps.items[i].start == start && list->count < LISTED_MAX;)
        list_symbol(table, &table->functions.items[table->jumps.items[i].value], list, arena);
}

const char *dynamic_symbol_name(const struct elf_file *elf, uint32_t index, struct arena *arena)
{
    const struct section *section = &elf->layout.sections[SECTION_DYNSYM];
    uint32_t name; /* the first member in both classes */
    if (index >= section->size / symbol_size(elf) ||
        !file_read(elf->file, section->offset + index * symbol_size(elf), &name, sizeof name))
        return NULL;
    return read_name(elf, SECTION_DYNSTR, name, arena);
}
