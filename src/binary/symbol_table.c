#include "binary/symbol_table.h"

#include "base/memory.h"
#include "base/stop.h"
#include "binary/demangle.h"

enum {
    TABLE_BYTES_MAX = 256 << 20,
    BATCH = 2048,
    QUICK_SYMBOLS_MAX = 1 << 15,
    ALIASES_MAX = 32,
    USUAL_LENGTH = 256,
};

/* A range's value is the offset of the name, with this bit for a symbol that is not local. */
#define EXPORTED (UINT64_C(1) << 32)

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
    /* A function without a size is known to hold its first byte and no more. */
    return ranges_add(&table->functions, symbol.st_value, MAX(symbol.st_size, UINT64_C(1)),
                      symbol.st_name | (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? 0 : EXPORTED));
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
    enum section_name strings = table->section == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR;
    const char *best = NULL;
    uint64_t best_rank = 0;
    size_t count = MIN((size_t)(last - table->functions.items) + 1, (size_t)ALIASES_MAX);
    for (size_t back = 0; back < count && (last - back)->start == last->start; back++) {
        const struct range *alias = last - back;
        const char *name = range_holds(alias, address)
                               ? read_name(table->elf, strings, (uint32_t)alias->value, arena)
                               : NULL;
        uint64_t rank = name ? alias_rank(name, alias->value & EXPORTED) : 0;
        if (name && (!best || rank < best_rank || (rank == best_rank && strcmp(name, best) > 0))) {
            best = name;
            best_rank = rank;
        }
    }
    return best;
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
